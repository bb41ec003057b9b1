"""Plan a service for a client: find its model, give it its secrets, and apply an update to what is stored."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from oarlock.backends.protocols import StoredService
from oarlock.client.scope import Scope
from oarlock.client.submission import with_version
from oarlock.core.errors import InvalidJobError, JobNotFoundError
from oarlock.core.text import quote
from oarlock.frameworks.servers import model
from oarlock.frameworks.servers.planning import checked_service, make_service_plan
from oarlock.job.model import Job
from oarlock.job.paths import anchor_path, anchor_paths
from oarlock.job.reading import read_as
from oarlock.job.serving import Service
from oarlock.job.serving_plan import ServicePlan
from oarlock.runtime.model_server import TOKEN_VARIABLE

_FIXED = ("restful_port", "port", "metrics_port", "expose_service")


class ServicePlanner(NamedTuple):
    scope: Scope
    is_dry_run: bool = False

    def plan(self, service: Service, extra: Job | None = None, kept: StoredService | None = None) -> ServicePlan:
        """`extra` stands in for the service's job, with what is added to it anew for each update."""
        service = checked_service(anchored(service))
        job, path = anchor_paths(extra, Path()) if extra else service.job, service.model_path
        if service.model:
            service, job, path = self._with_model(service, job)
        if path:
            name, _, version = (service.model or "").partition(":")
            variables = {"MODEL_PATH": path, "MODEL_NAME": name, "MODEL_VERSION": version}
            job = replace(job, env={key: value for key, value in variables.items() if value} | job.env)
        job, secrets = self._with_token(service, job, kept.secrets if kept else {})
        plan = make_service_plan(service, self._with_arena_settings(job), path, kept.files if kept else {})
        for notice in plan.notices:
            self.scope.notify(notice)
        return replace(plan, secrets=secrets)

    def _with_model(self, service: Service, job: Job) -> tuple[Service, Job, str]:
        """The service keeps the version that an alias names now, so that a replica's restart changes nothing."""
        if self.is_dry_run:
            self.scope.notify(f"A dry run does not look up {service.model}, so the service lacks its path and claim.")
            return service, replace(job, image=job.image or "IMAGE") if self.scope.on != "local" else job, "MODEL"
        try:
            job, version, path = with_version(job, str(service.model), self.scope.backend, self.scope.notify)
        except JobNotFoundError as error:
            is_path = Path(str(service.model)).exists()
            raise InvalidJobError(
                ("model",), f"{error} For a file, use --model-path." if is_path else str(error)
            ) from None
        own = replace(service.job, image=job.image, pod=job.pod)
        return replace(service, model=version.reference, job=own), job, path

    def _with_token(self, service: Service, job: Job, kept: Mapping[str, str]) -> tuple[Job, dict[str, str]]:
        """A machine has no Secrets, so there the name is that of a variable, such as API_TOKEN for api-token."""
        if not (given := service.server.token_secret):
            return job, dict(kept)
        if self.scope.on != "local":
            reference = given if "/" in given else f"{given}/token"
            return replace(job, secret_env=job.secret_env | {TOKEN_VARIABLE: reference}), {}
        variable = given.partition("/")[0].upper().replace("-", "_").replace(".", "_")
        if not (token := os.environ.get(given) or os.environ.get(variable) or kept.get(TOKEN_VARIABLE)):
            problem = f"names a cluster's Secret. Locally, export the token as {quote(variable)} instead."
            raise InvalidJobError(("server", "token_secret"), problem)
        return job, {TOKEN_VARIABLE: token}

    def _with_arena_settings(self, job: Job) -> Job:
        settings = self.scope.planner().arena
        secrets = job.pod.image_pull_secrets or (list(settings.image_pull_secrets) if settings else [])
        return replace(job, pod=replace(job.pod, image_pull_secrets=secrets))


def anchored(service: Service) -> Service:
    """Check each field, and make the paths on this machine absolute."""
    service = read_as(Service, service)
    handler = service.server.handler and anchor_path(service.server.handler, Path())
    return replace(service, job=anchor_paths(service.job, Path()), server=replace(service.server, handler=handler))


def with_changes(stored: StoredService, changes: Service) -> tuple[StoredService, frozenset[str]]:
    """Return what is stored with the changes, and the files and variables that they name, which are to be read anew."""
    old, job = stored.service, changes.job
    for field in (each for each in _FIXED if getattr(changes, each) not in (None, getattr(old, each))):
        if old.kind != "kserve":
            raise InvalidJobError((field,), "cannot be changed by an update. Start the service again, with --replace.")
    data = msgspec.to_builtins(old)
    if changes.model or changes.model_path:
        data.pop("model", None), data.pop("model_path", None)
    if job.command is not None:
        data.get("job", {}).pop("args", None)
    given = msgspec.to_builtins(replace(changes, name=None, version=None, kind=None))
    if changes.worker:  # With none, it gives only settings for those that there are.
        given["worker"]["replicas"] = changes.worker.replicas or (old.worker.replicas if old.worker else 0)
    files = {name: each for name, each in stored.files.items() if name != model.HANDLER or not changes.server.handler}
    fresh = [job.code, job.requirements, *job.pass_env, *(mount.file for mount in job.mounts)]
    return StoredService(read_as(Service, merged(data, given)), files, stored.secrets), frozenset(filter(None, fresh))


def merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Merge mappings key by key. As in Arena, mounts and tolerations are added to those that there are."""
    result = dict(old)
    for key, value in new.items():
        if isinstance(value, dict):
            value = merged(old.get(key, {}), value)
        elif key == "mounts":
            paths = {each.get("path") for each in value} - {None}
            value = [
                *(each for each in old.get(key, ()) if each.get("path") not in paths and each not in value),
                *value,
            ]
        elif key in ("tolerations", "pass_env") and isinstance(value, list):
            value = [*(each for each in old.get(key, ()) if each not in value), *value]
        result[key] = value
    return result
