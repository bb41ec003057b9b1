"""This package turns the client's results into text and data, and prints them.

The names below are imported on first use, because only some kinds of result and some output formats need them.
"""

from typing import TYPE_CHECKING

from oarlock.core.lazy import lazy_exports

if TYPE_CHECKING:
    from oarlock.cli.views.crons import cron_data as cron_data
    from oarlock.cli.views.crons import next_run_text as next_run_text
    from oarlock.cli.views.evaluations import results_data as results_data
    from oarlock.cli.views.evaluations import values_text as values_text
    from oarlock.cli.views.live import live_table as live_table
    from oarlock.cli.views.live import live_text as live_text
    from oarlock.cli.views.progress import detach_message as detach_message
    from oarlock.cli.views.serializers import show_csv as show_csv
    from oarlock.cli.views.serializers import to_json as to_json
    from oarlock.formats.document import to_yaml as to_yaml
    from oarlock.formats.jobfile import dump_job as dump_job
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "oarlock.cli.views.crons": "cron_data next_run_text",
            "oarlock.cli.views.evaluations": "results_data values_text",
            "oarlock.cli.views.live": "live_table live_text",
            "oarlock.cli.views.progress": "detach_message",
            "oarlock.cli.views.serializers": "show_csv to_json",
            "oarlock.formats.document": "to_yaml",
            "oarlock.formats.jobfile": "dump_job",
        },
    )
