"""Find the objects of jobs, and work out from them what state each job is in.

`custom_resources` loads every framework and many clusters have no operator, so it is imported on first use.
"""

from typing import TYPE_CHECKING

from oarlock.core.lazy import lazy_submodules

__all__ = ["custom_resources"]

if TYPE_CHECKING:
    from oarlock.backends.kubernetes.observe import custom_resources
else:
    __getattr__ = lazy_submodules(__name__, __all__)
