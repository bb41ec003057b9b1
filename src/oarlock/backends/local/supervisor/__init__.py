"""The process that runs one job, and what happens when that process is lost.

Every command checks for lost jobs and few find any, so `leftovers` is imported on first use. So is `notifier`, which
few jobs need.
"""

from typing import TYPE_CHECKING

from oarlock.core.lazy import lazy_submodules

__all__ = ["leftovers", "notifier"]

if TYPE_CHECKING:
    from oarlock.backends.local.supervisor import leftovers, notifier
else:
    __getattr__ = lazy_submodules(__name__, __all__)
