"""Find the cluster of a kubeconfig, log in to it, and open streams to its pods.

Most kubeconfigs need neither a proxy nor a plugin, so those modules are imported on first use.
"""

from typing import TYPE_CHECKING

from oarlock.core.lazy import lazy_submodules

__all__ = ["exec_plugin", "proxy"]

if TYPE_CHECKING:
    from oarlock.backends.kubernetes.connection import exec_plugin, proxy
else:
    __getattr__ = lazy_submodules(__name__, __all__)
