"""A supervisor or scheduler of release 0.1.0 may import this after an upgrade. See docs/development.md."""

from oarlock.backends.local.machine import LOOPBACK

__all__ = ["LOOPBACK"]
