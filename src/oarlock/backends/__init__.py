"""The places where a plan runs. A backend starts, observes and stops, and knows no framework."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oarlock.backends.protocols import Backend, Cluster
    from oarlock.config import Config
    from oarlock.core.text import Notify


def open_backend(name: str, config: Config, cluster: Cluster, kind: str | None, notify: Notify) -> Backend:
    """Open a backend, which creates and contacts nothing. With a `kind`, names find only jobs of that kind.

    `notify` gets what the backend has to say along the way, such as a cluster's warnings.
    """
    if name == "kubernetes":
        from oarlock.backends.kubernetes.backend import KubernetesBackend

        return KubernetesBackend(config, cluster, kind, notify)
    from oarlock.backends.local.backend import LocalBackend

    return LocalBackend(config, kind)
