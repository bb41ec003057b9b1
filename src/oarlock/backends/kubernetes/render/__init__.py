"""Turn a plan into the Kubernetes objects that run it. Nothing here contacts a cluster.

A run mode both renders jobs and reads them back, and `list` and `get` need only the latter. So the modes reach these
modules as attributes of this package, which imports each one on first use.
"""

from typing import TYPE_CHECKING

from oarlock.core.lazy import lazy_submodules

__all__ = [
    "accounts",
    "batch_job",
    "checks",
    "container_env",
    "custom_resource",
    "gang",
    "helpers",
    "placement",
    "pods",
    "runtime_files",
]

if TYPE_CHECKING:
    from oarlock.backends.kubernetes.render import (
        accounts,
        batch_job,
        checks,
        container_env,
        custom_resource,
        gang,
        helpers,
        placement,
        pods,
        runtime_files,
    )
else:
    __getattr__ = lazy_submodules(__name__, __all__)
