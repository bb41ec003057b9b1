"""Find the cluster of a kubeconfig, log in to it, and open streams to its pods.

Most kubeconfigs need no proxy, plugin or OIDC issuer, so those modules are imported on first use.
"""

from typing import TYPE_CHECKING

from oarlock.core.lazy import lazy_submodules

__all__ = ["exec_plugin", "no_proxy", "oidc", "oidc_issuer", "proxy"]

if TYPE_CHECKING:
    from oarlock.backends.kubernetes.connection import exec_plugin, no_proxy, oidc, oidc_issuer, proxy
else:
    __getattr__ = lazy_submodules(__name__, __all__)
