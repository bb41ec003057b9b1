"""Define what Arena's kinds whose launcher reaches its workers with ssh have in common. They are MPI jobs at heart."""

from collections.abc import Iterator
from typing import ClassVar

from msgspec.structs import replace

from oarlock.frameworks.base import KindFlag, Wiring
from oarlock.frameworks.mpi import MPI
from oarlock.job.model import Job, Role, RunPolicy
from oarlock.job.options import Flag, parse_pair
from oarlock.job.plan import RolePlan
from oarlock.job.schema import JsonObject

OPERATOR_FLAGS = (
    KindFlag(
        Flag("--job-restart-policy", "Never|OnFailure"),
        ("roles", "launcher", "restart_policy"),
        "Whether a launcher that fails is started again, while its workers stay. Default: Never.",
    ),
    KindFlag(
        Flag("--job-backoff-limit", "N"), ("run", "backoff_limit"), "The most restarts, of all replicas. Default: 6."
    ),
    *(
        KindFlag(
            Flag(f"--{role}-annotation", "KEY=VALUE", parse_pair),
            ("roles", role, "template", "metadata", "annotations"),
            f"Annotations on {pods}.",
        )
        for role, pods in (("launcher", "the launcher's pod"), ("worker", "the workers' pods"))
    ),
)
"""The kinds that Arena gives to its et-operator have these."""


class SSHLaunched(MPI):
    """The command calls a program that starts ranks with ssh or pdsh. See scripts/wrap_launcher.py."""

    host_folders: ClassVar[dict[str, str]]
    """These are the folders in which Arena puts host files, each with the folder of mpi.sh that has the same."""
    options: ClassVar[tuple[str, ...]] = ("mpi", "remote_shell")

    def normalize(self, job: Job) -> Job:
        roles = {name: _with_jobs_template(role, job.template) for name, role in job.roles.items()}
        is_default = job.run.backoff_limit == RunPolicy().max_restarts  # Arena's scripts may write that out.
        run = replace(job.run, backoff_limit=None) if is_default else job.run
        return super().normalize(replace(job, roles=roles, run=run))

    def check(self, job: Job) -> Iterator[str]:
        yield from super().check(job)
        if job.via == "operator":
            yield (
                f"The operator runs a {self.kind} as an MPIJob. The image then needs an SSH server, and the command "
                f"must give {self.program} its hosts, with --hostfile /etc/mpi/hostfile."
            )
        if job.remote_shell and job.remote_shell.secret:
            yield "--ssh-secret has no effect: the launcher reaches its workers with a key that is made for the job."
        if job.remote_shell and job.remote_shell.spot_instance:
            yield (
                "--spot-instance has no effect. An etjob outlasts lost workers anyway, and replaces them with "
                "--worker-restart-policy OnFailure."
            )

    def wire(self, job: Job, role: str) -> Wiring:
        wiring = super().wire(job, role)
        own = {"OARLOCK_MPI_WRAPS": self.program, "OARLOCK_MPI_WORKERS": str(len(self.hosts(job)))}
        return wiring._replace(operator={**wiring.operator, **own}) if role == "launcher" else wiring

    def adjust_role(self, job: Job, role: RolePlan) -> RolePlan:
        role = super().adjust_role(job, role)
        return replace(role, scripts=[*role.scripts, "wrap_launcher.py"], scratch_views=self.host_folders)


def _with_jobs_template(role: Role, shared: JsonObject | None) -> Role:
    """Add a role's annotations to the job's pod template, which a template of the role's own would replace."""
    own = role.template or {}
    if not shared or own.keys() != {"metadata"} or own["metadata"].keys() != {"annotations"}:
        return role
    metadata = shared.get("metadata", {})
    annotations = metadata.get("annotations", {}) | own["metadata"]["annotations"]
    return replace(role, template=shared | {"metadata": metadata | {"annotations": annotations}})
