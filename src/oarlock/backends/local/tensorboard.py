"""A supervisor or scheduler of release 0.1.0 may import this after an upgrade. See docs/development.md."""

from oarlock.backends.local.machine.process_tree import kill_leftovers
from oarlock.backends.local.state.folder import JobFolder


def start(folder: JobFolder, url: str) -> None:
    """Do nothing: the caller has just spawned one of today's supervisors, which starts the job's services."""


def stop(folder: JobFolder) -> None:
    kill_leftovers(None, folder.key)
