"""This package makes jobs from flags, and from the builders, whose methods are those flags.

The name below is imported on first use, so that a job given by flags alone does not load the file readers.
"""

from typing import TYPE_CHECKING

from oarlock.core.lazy import lazy_exports

if TYPE_CHECKING:
    from oarlock.builders.job_files import read_entries as read_entries
else:
    __getattr__ = lazy_exports(__name__, {"oarlock.builders.job_files": "read_entries"})
