"""Check a pipeline's register step, and work out what it is to do."""

import os
import re
from collections.abc import Mapping

from msgspec.structs import replace

from oarlock.backends.output import checked_path
from oarlock.client.models.registries import MLFLOW_VARIABLE
from oarlock.core.errors import InvalidInputError, InvalidJobError
from oarlock.core.text import quote
from oarlock.job.evaluation import Evaluation
from oarlock.job.model import Job
from oarlock.job.pipeline import WORK_FIELDS, Register, Step
from oarlock.job.reading import read_as
from oarlock.job.status import MODEL_NAME
from oarlock.runtime.models.register import Order


def order_of(steps: Mapping[str, Step], name: str, needed: set[str], *, is_local: bool) -> Order:
    """The order's job is still the name of a step, and it has no output folder yet."""
    step = steps[name]
    for field in (field for field in WORK_FIELDS if _has_work(step.job, field)):
        raise InvalidJobError((field,), "is not for a step that registers a model. Make it a step of its own.")
    if not is_local and os.environ.get(MLFLOW_VARIABLE):
        problem = f"cannot reach MLflow from a cluster. Unset {MLFLOW_VARIABLE}, or use 'model create' afterwards."
        raise InvalidJobError(("register",), problem)
    gates = [each for need in dict.fromkeys(step.needs) if (each := steps[need].job.evaluation)]
    wanted = read_as(Register, _completed(read_as(Register, step.register, ("register",)), gates), ("register",))
    for field in (field for field in ("model_name", "model_job", "model_path") if not getattr(wanted, field)):
        raise InvalidJobError(
            ("register", field), "is missing. Give it, or have the step need one evaluation that has it."
        )
    if (source := str(wanted.model_job)) not in needed:
        raise InvalidJobError(("register", "model_job"), f"names {quote(source)}, which is no step that {name} needs.")
    try:
        path = checked_path(str(wanted.model_path))
    except InvalidInputError as error:
        raise InvalidJobError(("register", "model_path"), str(error)) from None
    job = steps[source].job
    return Order(
        str(wanted.model_name), source, "", path, wanted.alias, job.image, job.storage, step.job.pod.run_as_user
    )


def job_for(given: Job, order: Order) -> Job:
    """Keep only those of the settings that all steps share which say where a job runs, and what it may reach."""
    labels = given.labels | {MODEL_NAME: order.name}
    kept = {field: getattr(given, field) for field in ("env", "annotations", "pod", "notify")}
    return Job(kind="job", labels=labels, placement=replace(given.placement, gang=False, role_sequence=[]), **kept)


def _has_work(job: Job, field: str) -> bool:
    """Flags for the whole pipeline give every step its one worker."""
    if field == "roles":
        return any(role.command or role.args for role in job.roles.values())
    return getattr(job, field) not in (None, "job" if field == "kind" else None)


def _completed(register: Register, gates: list[Evaluation]) -> Register:
    if len(gates) != 1:
        return register
    job, path = gates[0].model_job, gates[0].model_path
    if within := re.fullmatch(r"\{\{ *([-\w]+)\.output *\}\}/*(.*)", path or ""):
        job, path = within[1], within[2] or "."
    if register.model_job not in (None, job):
        job = path = None
    return replace(
        register,
        model_name=register.model_name or gates[0].model_name,
        model_job=register.model_job or job,
        model_path=register.model_path or path,
    )
