"""A supervisor or scheduler of release 0.1.0 may import this after an upgrade. See docs/development.md."""

from oarlock.backends.local.machine.process_tree import kill_leftovers as end_leftovers
from oarlock.backends.local.state.folder import MARKER

__all__ = ["MARKER", "end_leftovers"]
