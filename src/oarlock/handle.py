"""What `Client.submit` returns."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from oarlock.core.errors import JobStateError
from oarlock.job.status import CronStatus, Event, JobStatus, LogLine

if TYPE_CHECKING:
    from oarlock.client import Client
    from oarlock.diagnosis import Diagnosis
    from oarlock.metrics import Metric

Duration = float | str | timedelta
"""Seconds, or text such as "90s"."""


class JobHandle:
    """A submitted job. Each verb is the client's, with the name filled in. That of a cron can only `delete`."""

    def __init__(self, client: "Client", submitted: JobStatus | CronStatus) -> None:
        self.client, self.name, self._is_cron = client, submitted.name, isinstance(submitted, CronStatus)
        self.submitted = submitted
        """Its status as it was made."""

    def __repr__(self) -> str:
        return f"<JobHandle {self.name} on {self.client.location}>"

    def get(self) -> JobStatus:
        return self.client.get(self._job)

    def wait(
        self,
        *,
        timeout: Duration | None = None,
        check: bool = True,
        progress: Callable[[JobStatus], None] | None = None,
    ) -> JobStatus:
        return self.client.wait(self._job, timeout=timeout, check=check, progress=progress)

    def logs(
        self,
        replica: str | None = None,
        *,
        all: bool = False,
        follow: bool = False,
        tail: int | None = None,
        since: datetime | Duration | None = None,
        attempt: int | None = None,
        container: str | None = None,
    ) -> Iterator[LogLine]:
        return self.client.logs(
            self._job, replica, all=all, follow=follow, tail=tail, since=since, attempt=attempt, container=container
        )

    def why(self, *, silence: Duration = 60) -> "Diagnosis":
        return self.client.why(self._job, silence=silence)

    def metrics(self, replica: str | None = None) -> dict[str, "Metric"]:
        return self.client.metrics(self._job, replica)

    def events(self) -> list[Event]:
        return self.client.events(self._job)

    def tensorboard(self, *, port: int = 0) -> AbstractContextManager[str]:
        return self.client.tensorboard(self._job, port=port)

    def attach(self, replica: str | None = None, command: Sequence[str] = (), *, container: str | None = None) -> int:
        return self.client.attach(self._job, replica, command, container=container)

    def cp(self, path: str = ".", destination: str | os.PathLike[str] = ".") -> Path:
        return self.client.cp(self._job, path, destination)

    def stop(self, *, grace: Duration | None = None) -> JobStatus:
        return self.client.stop(self._job, grace=grace)

    def suspend(self) -> JobStatus:
        return self.client.suspend(self._job)

    def resume(self) -> JobStatus:
        return self.client.resume(self._job)

    def rerun(self, *, new_name: str | None = None, replace: bool = False) -> "JobHandle":
        return self.client.rerun(self._job, new_name=new_name, replace=replace)

    def delete(self) -> None:
        (self.client.crons if self._is_cron else self.client).delete(self.name)

    @property
    def _job(self) -> str:
        if self._is_cron:
            raise JobStateError(f"{self.name} is a cron, not a job. Its verbs are in the client's `crons`.")
        return self.name
