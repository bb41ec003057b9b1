"""This machine as a place to run: its processes, ports, GPUs and files, and the commands that a plan becomes.

Most jobs have no service and many have no snapshot, so a submission imports those modules on first use.
"""

from typing import TYPE_CHECKING

from oarlock.core.lazy import lazy_submodules

__all__ = ["LOOPBACK", "services", "snapshot"]

LOOPBACK = "127.0.0.1"

if TYPE_CHECKING:
    from oarlock.backends.local.machine import services, snapshot
else:
    __getattr__ = lazy_submodules(__name__, ["services", "snapshot"])
