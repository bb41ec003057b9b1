"""Define a pipeline as its author describes it."""

from oarlock.job.model import Job
from oarlock.job.schedule import Schedule
from oarlock.job.types import Model


class Step(Model, frozen=True):
    """A step is a job, a sweep or an evaluation. It starts once the steps that it `needs` have succeeded."""

    job: Job
    needs: list[str] = []


class Pipeline(Model, frozen=True, kw_only=True):
    """A pipeline is a small graph of steps, by name. With a `schedule`, it becomes a cron."""

    name: str | None = None
    namespace: str | None = None
    steps: dict[str, Step]
    schedule: Schedule | None = None
    suspend: bool = False
    """Whether its cron is created suspended."""
