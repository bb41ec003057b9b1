"""Start, reach and stop notebooks. This is `Client.notebooks`."""

import builtins
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec.structs import replace

from oarlock.backends.protocols import Original, Place, StoredService
from oarlock.client.serving.base import Hosted
from oarlock.client.serving.planning import ServicePlanner, anchored, merged, with_changes
from oarlock.client.submission import with_mount
from oarlock.core.errors import InvalidJobError, JobNotFoundError, JobStateError
from oarlock.core.states import State
from oarlock.core.values import name_with_suffix
from oarlock.frameworks.servers import notebook
from oarlock.job.model import Job, Resources, Role
from oarlock.job.serving import Service
from oarlock.job.serving_plan import ServicePlan
from oarlock.job.serving_status import NOTEBOOK, ServiceStatus

_INHERITED = (
    "image",
    "shell",
    "working_dir",
    "env",
    "pass_env",
    "secret_env",
    "env_from_secrets",
    "code",
    "requirements",
    "sync",
    "mounts",
    "storage",
    "pod",
    "conventions",
)


class Notebooks(Hosted):
    """A notebook is a JupyterLab that asks for a token, in a work folder that outlives it."""

    _noun, _command = "notebook", "notebook"

    def start(self, service: Service = Service(), *, replace: bool = False) -> ServiceStatus:  # noqa: B008 (it is frozen)
        """Start a notebook and return at once. A stopped one of that name starts again, with any changes given."""
        service = _named(service)
        stopped = [each for each in self._named(str(service.name)) if each.state is State.STOPPED and not replace]
        if stopped and (stored := self._host.stored(stopped[0])):
            if service.notebook.like not in (None, stored.service.notebook.like):
                raise InvalidJobError(
                    ("notebook", "like"), "cannot change when a notebook starts again. Add --replace."
                )
            kept, fresh = with_changes(stored, service)
            self._host.update(stopped[0], self._plan(kept.service, kept), self._scope.notify, fresh)
            return self._again(stopped[0])
        service, like = self._like_job(service)
        return self._start(self._plan(service), replaces=replace, like=like)

    def dry_run(self, service: Service = Service()) -> builtins.list[dict[str, Any]]:  # noqa: B008
        """Return what `start` would start, as plain data. Nothing is created."""
        service, like = self._like_job(_named(service))
        if like and like.code:
            self._scope.notify(f"A dry run leaves out the snapshot of {like.name}.")
            service = replace(service, job=replace(service.job, code=None, requirements=None))
        return self._host.preview(self._plan(service, is_dry_run=True), self._scope.notify)

    @contextmanager
    def connect(self, name: str, *, port: int = 0) -> Iterator[str]:
        """Wait until it answers, and give a loopback link, with its token, for the length of a `with`."""
        status = self._ready(self.get(name))
        stored = self._stored(status)
        with self._forwarded(status.url, self._host.connector(status), port) as url:
            yield f"{url}lab?token={stored.secrets[notebook.TOKEN_VARIABLE]}"

    def stop(self, name: str) -> ServiceStatus:
        """End its kernels, and free what it holds. Its work folder and its settings stay."""
        self._host.scale(self.get(name), 0)
        return self.wait(name)

    def delete(self, name: str, *, purge: bool = False) -> ServiceStatus:
        """Stop it, remove it, and return its last status. Its work folder goes only with `purge`."""
        status = self.get(name)
        job = self._stored(status).service.job if purge else None
        self._host.delete(status)
        if job:
            self._host.remove_work_folder(name, Place(job.storage, job.pod.run_as_user))
        return status

    def _attached(self, command: Sequence[str]) -> Sequence[str]:
        run = 'exec "$@"' if command else 'exec "${SHELL:-$(command -v bash || echo sh)}"'
        return ["sh", "-c", f'cd "${{{notebook.WORK_VARIABLE}:-.}}" && {run}', "sh", *command]

    def _is_own(self, status: ServiceStatus) -> bool:
        return status.kind == NOTEBOOK

    def _stored(self, status: ServiceStatus) -> StoredService:
        if not (stored := self._host.stored(status)):
            raise JobStateError(f"{status.name} was not started by Oarlock, so its settings are not known.")
        return stored

    def _like_job(self, service: Service) -> tuple[Service, Original | None]:
        """Give the notebook the settings of that job's lead, under its own. It takes none of the job's resources."""
        if not (name := service.notebook.like):
            return service, None
        backend, own = self._scope.backend, service.job
        try:
            job, status = backend.submitter.submitted(name, self._scope.notify), backend.jobs.get(name)
        except JobNotFoundError as error:
            raise InvalidJobError(("notebook", "like"), str(error)) from None
        lead = job.roles.get(status.lead.role, Role())
        job = replace(job, image=lead.image or job.image, env=job.env | lead.env)
        placement = {"selector": lead.selector or job.placement.selector, "tolerations": job.placement.tolerations}
        inherited = {field: getattr(job, field) for field in _INHERITED} | {"placement": placement}
        data = merged(msgspec.to_builtins(inherited), msgspec.to_builtins(own))
        new = anchored(replace(service, job=data)).job
        if status.output_dir:
            path, mount = backend.files.share_output(name)
            new = with_mount(replace(new, env=new.env | {notebook.OUTPUT_VARIABLE: path}), mount)
        else:
            self._scope.notify(f"{name} had no --storage, so its output is gone.")
        if _has_gpus(job.resources, lead.resources) and own.resources.gpus is None:
            self._scope.notify(f"The notebook has no GPU, though {name} had. --gpus N gives it some.")
        fresh = frozenset(filter(None, [own.requirements, *own.pass_env, *(mount.file for mount in own.mounts)]))
        return replace(service, job=new), Original(
            name, code=bool(job.code and not own.code), output=False, fresh=fresh
        )

    def _plan(self, service: Service, kept: StoredService | None = None, *, is_dry_run: bool = False) -> ServicePlan:
        job, notify = service.job, self._scope.notify
        if self._scope.on != "local" and not is_dry_run:
            job = replace(job, storage=self._scope.backend.models.place(Place(job.storage), notify).claim)
        service = replace(service, job=job, replicas=None)
        path, mount = self._host.work_folder(str(service.name), job.storage)
        for each in (each for each in job.mounts if mount and each.path == mount.path and each != mount):
            raise InvalidJobError(("job", "storage"), f"must be {each.claim}, the claim that the notebook reads too.")
        extra: Job = with_mount(replace(job, env=job.env | {notebook.WORK_VARIABLE: path}), mount)
        plan = ServicePlanner(self._scope, is_dry_run).plan(service, extra, kept)
        if mount and mount not in plan.replica.job.mounts and not service.subpaths:
            raise InvalidJobError(("job", "storage"), f"must be the claim that {service.model} is on. Name that one.")
        return replace(plan, secrets={notebook.TOKEN_VARIABLE: secrets.token_hex(24)} | plan.secrets)


def _named(service: Service) -> Service:
    service = anchored(service)
    if service.version:
        raise InvalidJobError(("version",), "is not for a notebook. Leave it out.")
    like = service.notebook.like
    return replace(
        service, kind=NOTEBOOK, name=service.name or (name_with_suffix(like, "-notebook") if like else NOTEBOOK)
    )


def _has_gpus(*resources: Resources) -> bool:
    return any(each.gpus for each in resources)
