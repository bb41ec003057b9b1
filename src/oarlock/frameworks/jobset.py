"""A JobSet sets no variable of any framework. Its replicas have fixed addresses, and labels that say who they are."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from oarlock.core.errors import InvalidJobError
from oarlock.frameworks.base import Resource, Wiring
from oarlock.frameworks.tasks import Tasks, as_under_its_operator
from oarlock.job import sets
from oarlock.job.model import Job, Role
from oarlock.job.plan import Index, RolePlan
from oarlock.runtime.kubernetes import keys

LABEL = "jobset.sigs.k8s.io/"
_VARYING_MARKS = {keys.COMPLETION_INDEX: keys.OPERATOR_INDEX, f"{LABEL}restart-attempt": keys.EARLIER_ATTEMPTS}
_MAX_JOBS = 100  # Each is a role, and a driver holds a pod template for each role.


class ChildJob(NamedTuple):
    """One of the Jobs of a replicated job."""

    replicated_job: str
    position: int


class JobSet(Tasks):
    kind = "jobset"
    title = "JobSet"
    aliases: ClassVar[tuple[str, ...]] = ("js",)
    resource = Resource("JobSet", "replicatedJobs", "main", None, 0, has_plain_pods=True)
    options: ClassVar[tuple[str, ...]] = ("jobset", "succeeds_with")

    def normalize(self, job: Job) -> Job:
        """Make a role of each Job. The operator makes those copies itself."""
        copies = {name: count for name, count in settings(job).copies.items() if name in job.roles}
        if job.via == "operator" or not copies:
            return job
        if (total := sum(copies.values())) > _MAX_JOBS:
            problem = f"makes {total:,} Jobs, and Oarlock runs {_MAX_JOBS}. Raise parallelism, or use --via operator."
            raise InvalidJobError(("jobset", "copies", max(copies, key=copies.__getitem__)), problem)

        def names(role: str) -> list[str]:
            return [f"{role}-{at}" for at in range(copies[role])] if role in copies else [role]

        roles: dict[str, Role] = {}
        for written, role in job.roles.items():
            after = {name: state for other, state in role.after.items() for name in names(other)}
            for name in names(written):
                if name in roles:
                    raise InvalidJobError(("roles", written), f"and another both make the role {name}. Rename one.")
                roles[name] = replace(role, after=after)
        return replace(job, roles=roles)

    def check(self, job: Job) -> Iterable[str]:
        if job.via != "operator" and any(role.port for role in job.roles.values()):
            yield "A JobSet's programs choose their own ports, so a role's port is not used."
        yield from super().check(job)

    def domain(self, job: Job) -> str | None:
        return None if job.via == "operator" else settings(job).subdomain or job.name

    def wire(self, job: Job, role: str) -> Wiring:
        return Wiring({"JOB_COMPLETION_INDEX": (Index(),)}, {"PYTHONUNBUFFERED": "1"})

    def adjust_role(self, job: Job, role: RolePlan) -> RolePlan:
        if not (domain := self.domain(job)):
            return role
        own, (name, position) = settings(job), child_job(job, role.name)
        # A reader moves the roles that others wait for to the end, so that they are not the lead.
        awaited = {other for each in job.roles.values() for other, state in each.after.items() if state == "Complete"}
        global_index = sorted(job.roles, key=lambda each: each not in awaited).index(role.name)
        marks = {
            "jobset-name": job.name,
            "replicatedjob-name": name,
            "replicatedjob-replicas": own.copies.get(name, 1),
            "job-index": position,
            "job-global-index": global_index,
            "global-replicas": len(job.roles),
            "coordinator": own.coordinator and f"{job.name}-{own.coordinator}.{domain}",
        }
        given = {LABEL + key: str(value) for key, value in marks.items() if value is not None}
        marked = as_under_its_operator(role, given, _VARYING_MARKS)
        return replace(marked, host=f"{name}-{position}")


def settings(job: Job) -> sets.JobSet:
    return job.jobset or sets.JobSet()


def child_job(job: Job, role: str) -> ChildJob:
    name, _, position = role.rpartition("-")
    is_copy = position.isdigit() and int(position) < settings(job).copies.get(name, 0)
    return ChildJob(name, int(position)) if is_copy else ChildJob(role, 0)
