"""A plan with the decisions that all of its objects share."""

import os
import posixpath
import time

from msgspec import to_builtins
from msgspec.structs import replace

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import Object
from oarlock.backends.kubernetes.common.record import Layout, RoleLayout
from oarlock.backends.kubernetes.objects.declared import needs_own_pods
from oarlock.core.values import timeout_seconds, whole_seconds
from oarlock.formats.kubeflow.resources import RESOURCES
from oarlock.formats.pod_writer import container_resources, working_folder
from oarlock.job.model import Resources
from oarlock.job.plan import Plan, RolePlan
from oarlock.job.template import containers

RUN, STORAGE = "/oarlock/run", "/oarlock/storage"
_ARENAS_LOGDIR = "/training_logs"


class Blueprint:
    def __init__(self, plan: Plan, helper_image: str, served: str | None) -> None:
        """`served` is the API version in which the cluster has the job's custom resource, if that is known."""
        job, self.served = plan.job, served
        plan = plan.for_operator() if job.via == "operator" else plan
        self.plan, self.job, self.helper_image = plan, job, helper_image
        self.id = f"{plan.name}-{os.urandom(3).hex()[:5]}"
        self.driver_reason = None if job.via == "operator" else self._why_a_driver()
        self.via = "operator" if job.via == "operator" else "driver" if self.driver_reason else "indexed"
        self.layout = Layout(
            id=self.id,
            kind=job.kind,
            via=self.via,
            roles=[
                RoleLayout(
                    role.name,
                    role.replicas,
                    role.resources.gpus or 0,
                    role.serves,
                    role.restart_policy,
                    role.has_command,
                )
                for role in plan.roles
            ],
            container=RESOURCES[job.kind].container,
            created=round(time.time(), 3),
            elastic=plan.quorum is not None,
            grace=max(whole_seconds(job.run.grace_period), *(_own_grace(role) for role in plan.roles)),
            running_timeout=job.run.running_timeout if timeout_seconds(job.run.running_timeout) else None,
            starting_timeout=plan.starting_timeout if timeout_seconds(plan.starting_timeout) else None,
            ttl=whole_seconds(job.run.ttl_after_finished) or None,
            storage=job.storage,
            priority=job.placement.priority,
            tensorboard=job.tensorboard.enabled,
            evaluation=to_builtins(job.evaluation.shown()) if job.evaluation else None,
        )

    def metadata(self, name: str, part: str | None = None) -> Object:
        labels = {"app.kubernetes.io/managed-by": "oarlock", record.JOB: self.plan.name, record.ID: self.id}
        return {"name": name, "labels": labels | ({record.PART: part} if part else {})}

    @property
    def replicas(self) -> dict[str, str]:
        """Selects their pods."""
        return {record.ID: self.id, record.PART: "replica"}

    @property
    def has_services(self) -> bool:
        return self.via != "operator" and self.plan.size > 1

    @property
    def is_ready_late(self) -> bool:
        """Whether a pod may not be ready while it waits for its peers."""
        return any(
            not role.has_command
            or "readinessGates" in role.template.get("spec", ())
            or any(probe in each for each in containers(role.template) for probe in ("readinessProbe", "startupProbe"))
            for role in self.plan.roles
        )

    def scratch(self, role: RolePlan) -> str:
        return role.scratch or f"{RUN}/scratch"

    def own_variables(self, role: RolePlan) -> dict[str, str]:
        """Those of Oarlock's that all of the role's replicas share."""
        return {"OARLOCK_JOB": self.plan.name, "OARLOCK_OUTPUT_DIR": self._output, "OARLOCK_LOGDIR": self.logdir(role)}

    def logdir(self, role: RolePlan) -> str:
        board = self.job.tensorboard
        if not board.enabled:
            return f"{self._output}/tensorboard"
        logdir = board.logdir or _ARENAS_LOGDIR
        return (
            logdir
            if "://" in logdir
            else posixpath.normpath(posixpath.join(working_folder(self.job, role) or "", logdir))
        )

    def host(self, role: str, index: int | None) -> str:
        """Without an index, the replica's own. It may hold variables, as a shell writes them."""
        number = "${OARLOCK_INDEX}" if index is None else str(index)
        if self.via == "operator":
            return f"{self.plan.name}-{role}-{number}"
        if self.via == "driver":
            return f"a${{OARLOCK_ATTEMPT}}-{role}-{number}.{self.id}"
        ordinal = "${JOB_COMPLETION_INDEX}" if index is None else self.plan.first_ordinal(role) + index
        return f"${{OARLOCK_ROOT}}-{ordinal}.{self.id}"

    @property
    def _output(self) -> str:
        return f"{STORAGE if self.job.storage else RUN}/output"

    def _why_a_driver(self) -> str | None:
        plan, run = self.plan, self.job.run
        first = plan.roles[0]
        reasons = {
            "--via driver": self.job.via == "driver",
            "roles whose pods differ": any(self._pod_of(role) != self._pod_of(first) for role in plan.roles),
            "--retry": run.retry,
            "--starting-timeout": timeout_seconds(run.starting_timeout),
            "--role-sequence": self.job.placement.role_sequence,
            "--clean-task-policy All": plan.clean_policy == "All",
            "the restart policy Always": first.restart_policy == "Always",
            "replicas that may be lost": plan.quorum,
            "servers that decide success": first.serves and len(plan.roles) > 1,
            "its rule for success": plan.success.needs == "all" and first.replicas > 1 and len(plan.roles) > 1,
            "variables that one pod template cannot declare": needs_own_pods(plan),
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    def _pod_of(self, role: RolePlan) -> object:
        """All that goes into a role's pod template."""
        pod = replace(role, name="", replicas=0, env={}, one_host_env={}, operator_env=[], serves=False, joins=None)
        if role.scripts and not role.argv:  # Its script does not look at the arguments.
            pod = replace(pod, argv=self.plan.roles[0].argv, arguments=self.plan.roles[0].arguments)
        return replace(pod, resources=Resources()), container_resources(role), self.plan.own_env(role)


def _own_grace(role: RolePlan) -> int:
    return int(role.template.get("spec", {}).get("terminationGracePeriodSeconds", 0))
