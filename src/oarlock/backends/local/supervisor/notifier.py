"""Hand the end of a job with `--notify` to a process of its own, so that no command waits for the webhook."""

import json
import os
import sys
from contextlib import ExitStack, suppress

from oarlock.backends.local.machine.detach import detach
from oarlock.backends.local.state.folder import MARKER, JobFolder, open_private
from oarlock.backends.local.state.plan_file import read_environment, read_plan
from oarlock.core.errors import BackendError
from oarlock.job.model import Job
from oarlock.job.status import JobStatus


def announce(folder: JobFolder, status: JobStatus) -> None:
    """Start the notification, if the job has one. Whoever has stored the job's end calls this, with its lock held."""
    with suppress(OSError, BackendError):  # A job whose folder is damaged must still end.
        if (job := read_plan(folder).job).notify:
            with os.fdopen(open_private(folder.notification), "ab") as log, ExitStack() as opened:
                lead, descriptors = folder.log(status.attempt, status.lead.name), []
                with suppress(OSError):  # No replica may have started.
                    descriptors.append(opened.enter_context(lead.open("rb")).fileno())
                command = [sys.executable, "-P", "-m", "oarlock.backends.local.notify", *map(str, descriptors)]
                try:
                    detach(command, log, _environment(folder, job, status), descriptors)
                except OSError as error:
                    log.write(f"The notification was not sent: {error.strerror}.\n".encode())


def _environment(folder: JobFolder, job: Job, status: JobStatus) -> dict[str, str]:
    """The submitter's variables say which proxy to use and which authorities to trust."""
    ending = {
        "name": status.name,
        "uid": status.uid,
        "kind": status.kind,
        "state": status.state,
        "message": status.reason,
        "cause": status.failure.cause if status.failure else None,
        "attempt": status.attempt,
        "duration": status.duration,
        "cron": status.cron,
    }
    order = json.dumps({"url": job.notify, "patterns": job.metric_patterns, "ending": ending})
    inherited = {name: value for name, value in read_environment(folder).items() if name != MARKER}
    return inherited | {"OARLOCK_NOTIFICATION": order}
