"""Read the errors in a log, say what kind each is, and choose the one that the failure began with.

The modules are imported on first use, since most commands show a stored failure and read no log.
"""

from typing import TYPE_CHECKING

from oarlock.core.lazy import lazy_submodules

if TYPE_CHECKING:
    from oarlock.core.failures import root, table
else:
    __getattr__ = lazy_submodules(__name__, ("root", "table"))

__all__ = ["root", "table"]
