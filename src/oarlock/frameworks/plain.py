"""A plain job has one replica, which runs a script that belongs to no framework."""

from collections.abc import Iterable

from oarlock.core.errors import InvalidJobError
from oarlock.frameworks.base import Framework, Resource, Wiring, replicas
from oarlock.job.model import Job


class Plain(Framework):
    kind = "job"
    title = "Plain"
    aliases = ()
    roles = single_roles = ("worker",)
    resource = Resource("", "", "job", None, 0)
    has_arena_variables = False

    @property
    def plural(self) -> str:
        return "plain jobs"

    def normalize(self, job: Job) -> Job:
        if (count := replicas(job)) != 1:
            problem = (
                f"{count} is not allowed: the kind job has exactly one replica. "
                "Use 1, or a framework's kind, such as pytorchjob, for replicas that work together."
            )
            raise InvalidJobError(("roles", "worker", "replicas"), problem)
        return job

    def check(self, job: Job) -> Iterable[str]:
        if job.roles["worker"].port:
            yield "A plain job has no peers, so its port is not used."

    def wire(self, job: Job, role: str) -> Wiring:
        return Wiring({}, {"PYTHONUNBUFFERED": "1"})
