"""A plan with the decisions that all of its objects share."""

import os
import time
from pathlib import PurePosixPath

from msgspec.structs import replace

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Object
from oarlock.backends.kubernetes.common.record import Layout, RoleLayout
from oarlock.formats.kubeflow import RESOURCES
from oarlock.job.plan import Plan, RolePlan
from oarlock.job.values import whole_seconds
from oarlock.rules.lifecycle import limit

WORK = "/oarlock/work"


class Blueprint:
    def __init__(self, plan: Plan, helper_image: str) -> None:
        job = plan.job
        self.plan, self.job, self.helper_image = plan, job, helper_image
        self.id = f"{plan.name}-{os.urandom(3).hex()[:5]}"
        self.driver_reason = None if job.via == "operator" else self._why_a_driver()
        self.via = "operator" if job.via == "operator" else "driver" if self.driver_reason else "indexed"
        self.layout = Layout(
            id=self.id,
            kind=job.kind,
            via=self.via,
            roles=[
                RoleLayout(role.name, role.replicas, role.resources.gpus or 0, role.serves, role.restart_policy)
                for role in plan.roles
            ],
            container=RESOURCES[job.kind].container,
            created=round(time.time(), 3),
            elastic=plan.quorum is not None,
            grace=whole_seconds(job.run.grace_period),
            running_timeout=job.run.running_timeout if limit(job.run.running_timeout) else None,
            starting_timeout=job.run.starting_timeout if limit(job.run.starting_timeout) else None,
            ttl=whole_seconds(job.run.ttl_after_finished) or None,
            storage=job.storage,
            priority=job.placement.priority,
        )

    def metadata(self, name: str, part: str | None = None) -> Object:
        labels = {"app.kubernetes.io/managed-by": "oarlock", record.JOB: self.plan.name, record.ID: self.id}
        return {"name": name, "labels": labels | ({record.PART: part} if part else {})}

    def user_env(self, role: RolePlan) -> dict[str, str]:
        """The job's own variables, less those that the framework's replace."""
        own = self.job.env | self.job.roles[role.name].env
        return {name: value for name, value in own.items() if role.env[name] == value}

    @property
    def folder(self) -> str:
        """Where the command runs."""
        given = PurePosixPath(self.job.working_dir or "")
        if self.job.code:
            return WORK if given.is_absolute() else str(WORK / given)
        return str((WORK if self.job.pod.run_as_user else "/root") / given)

    @property
    def may_be_missing(self) -> int:
        """How many replicas the job can start without."""
        quorum = self.plan.quorum
        return sum(role.replicas - quorum.minimum for role in self.plan.roles if quorum and role.name == quorum.role)

    def _why_a_driver(self) -> str | None:
        plan, run = self.plan, self.job.run
        first = plan.roles[0]
        reasons = {
            "--via driver": self.job.via == "driver",
            "roles whose pods differ": any(self._pod_of(role) != self._pod_of(first) for role in plan.roles),
            "--retry": run.retry,
            "--starting-timeout": limit(run.starting_timeout),
            "--role-sequence": self.job.placement.role_sequence,
            "--clean-task-policy All": run.clean_task_policy == "All",
            "the restart policy Always": first.restart_policy == "Always",
            "replicas that may be lost": plan.quorum,
            "servers that decide success": first.serves and len(plan.roles) > 1,
            "its rule for success": plan.success.needs == "all" and first.replicas > 1 and len(plan.roles) > 1,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    def _pod_of(self, role: RolePlan) -> object:
        """All that goes into a role's pod template."""
        return replace(
            role, name="", replicas=0, env={}, one_host_env={}, operator_env=[], serves=False
        ), self.user_env(role)


def without_blanks(value: Object) -> Object:
    """Leave out the fields that are None, or empty lists and mappings."""

    def prune(item: object) -> object:
        if isinstance(item, list):
            return [prune(each) for each in item]
        if not isinstance(item, dict):
            return item
        pruned = ((key, prune(each)) for key, each in item.items())
        return {key: each for key, each in pruned if each not in (None, [], {}) or key == "emptyDir"}

    result = prune(value)
    assert isinstance(result, dict)
    return result
