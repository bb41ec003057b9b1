"""Places where a plan runs. A backend starts, observes and stops; it knows no framework."""

from oarlock.backends.base import Backend
from oarlock.config import Config


def open_backend(name: str, config: Config) -> Backend:
    """Import and open a backend. That creates nothing and contacts nothing."""
    assert name == "local"
    from oarlock.backends.local.backend import LocalBackend

    return LocalBackend(config)
