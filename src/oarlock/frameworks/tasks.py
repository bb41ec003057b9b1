"""Share the rules of the kinds whose roles the user names, and whose programs find each other by themselves."""

from collections.abc import Iterable
from typing import ClassVar

import msgspec
from msgspec.structs import replace

from oarlock.core.errors import InvalidJobError
from oarlock.core.policy import Success
from oarlock.core.text import join_words
from oarlock.frameworks.base import Framework
from oarlock.job.model import Job
from oarlock.job.plan import RolePlan
from oarlock.job.schema import JsonObject

_MAX_LABEL_LENGTH = 63


class Tasks(Framework):
    roles: ClassVar[tuple[str, ...]] = ()
    has_free_roles = True
    has_arena_variables = False

    def replicas_for_workers(self, job: Job, workers: int) -> dict[str, int]:
        named = [name for name in job.roles if len(job.roles) == 1 or name in ("worker", "workers")]
        if job.roles and not named:
            problem = f"does not say which of {join_words(job.roles, most=6)} is meant. Change the file instead."
            raise InvalidJobError(("roles", "worker", "replicas"), problem)
        return {named[0] if named else self.worker_role: workers}

    def check(self, job: Job) -> Iterable[str]:
        if not deciding_roles(job):
            problem = "leaves no role that decides the job's success. Let one finish by itself."
            raise InvalidJobError(("roles", next(iter(job.roles)), "serves"), problem)
        return ()

    def success(self, job: Job) -> Success:
        lead = next(iter(job.roles))
        return Success(lead) if deciding_roles(job) == [lead] else Success("", job.succeeds_with or "all")


def deciding_roles(job: Job) -> list[str]:
    return [name for name, role in job.roles.items() if not role.serves]


def text_of(job: Job) -> str:
    """Return all that the job's roles run and set, as one text to search."""
    return msgspec.json.encode([job.roles, job.env]).decode()


def as_under_its_operator(role: RolePlan, marks: dict[str, str], varying: dict[str, str]) -> RolePlan:
    """Give a role's pods their operator's labels and annotations, which programs read through the downward API.

    The marks in `varying` differ between a role's pods, so references to each go to that label of Oarlock's own.
    """
    text = msgspec.json.encode(role.template).decode()
    for mark, own in varying.items():
        for holder in ("labels", "annotations"):
            text = text.replace(f"metadata.{holder}['{mark}']", f"metadata.labels['{own}']")
    template: JsonObject = msgspec.json.decode(text)
    metadata = template.setdefault("metadata", {})
    labels = {key: value for key, value in marks.items() if len(value) <= _MAX_LABEL_LENGTH}
    metadata["labels"] = metadata.get("labels", {}) | labels
    metadata["annotations"] = metadata.get("annotations", {}) | marks
    return replace(role, template=template)
