"""Have a client register a model when no user's command is there to do so."""

import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from oarlock.backends.local.state.store import Store
from oarlock.core.states import State
from oarlock.job.status import JobStatus


def registering_command(state: Path) -> list[str]:
    return [sys.executable, "-P", "-m", "oarlock.client.register_model", str(state.parent)]


def register_model(store: Store, status: JobStatus, submitter: Mapping[str, str]) -> None:
    """The supervisor still holds the job's lock, so neither a TTL nor a cron's history limit deletes the job first."""
    if status.state is State.SUCCEEDED and status.unregistered_model:
        with suppress(OSError):  # Then the next client that reads the models does it.
            subprocess.run([*registering_command(store.root), "collect", status.name], env=submitter)
