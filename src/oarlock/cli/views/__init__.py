"""This package turns the client's results into text and data, and prints them.

The names below are imported on first use, because only some output formats need their libraries.
"""

from typing import TYPE_CHECKING

from oarlock.core.lazy import lazy_exports

if TYPE_CHECKING:
    from oarlock.cli.views.live import live_table as live_table
    from oarlock.cli.views.progress import detach_message as detach_message
    from oarlock.cli.views.serializers import show_csv as show_csv
    from oarlock.cli.views.serializers import to_json as to_json
    from oarlock.formats.document import to_yaml as to_yaml
    from oarlock.formats.jobfile import dump_job as dump_job
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "oarlock.cli.views.live": "live_table",
            "oarlock.cli.views.progress": "detach_message",
            "oarlock.cli.views.serializers": "show_csv to_json",
            "oarlock.formats.document": "to_yaml",
            "oarlock.formats.jobfile": "dump_job",
        },
    )
