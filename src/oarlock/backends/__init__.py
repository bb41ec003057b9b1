"""Places where a plan runs. A backend starts, observes and stops; it knows no framework."""

from oarlock.backends.base import Backend, Cluster
from oarlock.config import Config


def open_backend(name: str, config: Config, cluster: Cluster, kind: str | None) -> Backend:
    """Import and open a backend. That creates nothing and contacts nothing.

    With a `kind`, a name finds only a job of that kind.
    """
    if name == "kubernetes":
        from oarlock.backends.kubernetes.backend import KubernetesBackend

        return KubernetesBackend(config, cluster, kind)
    from oarlock.backends.local.backend import LocalBackend

    return LocalBackend(config, kind)
