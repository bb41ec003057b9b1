"""Define a pipeline as its author describes it."""

from typing import Annotated

from oarlock.core.models import parse_alias, parse_model_name
from oarlock.job.model import Job
from oarlock.job.options import checked, option
from oarlock.job.schedule import Schedule
from oarlock.job.types import Model, NonEmpty

WORK_FIELDS = ("kind", "command", "args", "roles", "sweep", "evaluation")
"""These fields of a job say what a step does, so a step that registers a model has none of them."""


class Register(Model, frozen=True, kw_only=True):
    """This makes a version of a model. What it leaves out comes from the evaluation that its step needs."""

    model_name: Annotated[Annotated[str, checked(parse_model_name)] | None, option("The model's name.")] = None
    model_job: Annotated[NonEmpty | None, option("The step that saved the model.")] = None
    model_path: Annotated[NonEmpty | None, option("Where the model is in that step's output folder.")] = None
    alias: Annotated[Annotated[str, checked(parse_alias)] | None, option("An alias to move to the new version.")] = None


class Step(Model, frozen=True):
    """A step is a job, a sweep or an evaluation, or it registers a model.

    It starts once the steps that it `needs` have succeeded.
    """

    job: Job = Job(kind="job")
    needs: list[str] = []
    register: Register | None = None


class Pipeline(Model, frozen=True, kw_only=True):
    """A pipeline is a small graph of steps, by name. With a `schedule`, it becomes a cron."""

    name: str | None = None
    namespace: str | None = None
    steps: dict[str, Step]
    schedule: Schedule | None = None
    suspend: bool = False
    """Whether its cron is created suspended."""
