"""An evaluation has one replica, whose results are gathered when its command ends."""

import json
from collections.abc import Iterable

from msgspec.structs import replace

from oarlock.core.errors import InvalidJobError
from oarlock.core.text import quote
from oarlock.frameworks.base import Framework, Resource, Wiring
from oarlock.job.evaluation import Evaluation
from oarlock.job.model import Job
from oarlock.job.plan import RolePlan, Scratch, Template, Uid


class Evaluate(Framework):
    kind = "evaluatejob"
    title = "Evaluation"
    aliases = ("evaluate",)
    roles = single_roles = ("worker",)
    resource = Resource("", "", "evaluatejob", None, 0)
    options = ("evaluation",)

    def normalize(self, job: Job) -> Job:
        if not job.evaluation:
            raise InvalidJobError(("evaluation", "model_name"), "is missing. Say which model is evaluated.")
        if not job.evaluation.model_path and (job.evaluation.model_job or not job.evaluation.model_version):
            problem = "is missing. Say where the command finds the model, or give a registered one with --model."
            raise InvalidJobError(("evaluation", "model_path"), problem)
        # As in Arena, the image's own command may do the work.
        has_command = job.command is not None or any(role.command is not None for role in job.roles.values())
        return job if has_command or job.args is not None or not job.image else replace(job, args=[])

    def check(self, job: Job) -> Iterable[str]:
        evaluation = _evaluation(job)
        if job.run.clean_task_policy == "All":
            raise InvalidJobError(("run", "clean_task_policy"), "All would delete the pod with its results. Drop it.")
        if "://" in (path := evaluation.metrics_path or ""):
            problem = f"{quote(path)} is a URL, and results are read from files. Give a path."
            raise InvalidJobError(("evaluation", "metrics_path"), problem)
        if evaluation.require and job.roles["worker"].command is None:
            problem = "cannot fail an image's own command. Give that command."
            raise InvalidJobError(("evaluation", "require"), problem)
        return ()

    def wire(self, job: Job, role: str) -> Wiring:
        evaluation = _evaluation(job)
        variables: dict[str, Template | None] = {
            "MODEL_NAME": evaluation.model_name,
            "MODEL_VERSION": evaluation.model_version,
            "MODEL_PATH": evaluation.model_path,
            "DATASET_PATH": evaluation.dataset_path,
            "METRICS_PATH": evaluation.metrics_path,
            "JOB_ID": (Uid(),),
            "OARLOCK_RESULTS": (Scratch(), "/results"),
            "OARLOCK_REQUIRE": json.dumps(evaluation.require),
        }
        return Wiring({name: value for name, value in variables.items() if value}, {"PYTHONUNBUFFERED": "1"})

    def adjust_role(self, job: Job, role: RolePlan) -> RolePlan:
        return replace(role, scripts=["evaluate.sh"]) if role.has_command else role


def _evaluation(job: Job) -> Evaluation:
    assert job.evaluation
    return job.evaluation
