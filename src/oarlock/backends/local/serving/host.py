"""Start, change and delete local services, for a command."""

import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from oarlock.backends.local import control, submission
from oarlock.backends.local.connections import LocalConnections
from oarlock.backends.local.contents import Contents
from oarlock.backends.local.jobs import LocalJobs
from oarlock.backends.local.logs.stream import LocalLogs
from oarlock.backends.local.machine import LOOPBACK
from oarlock.backends.local.machine.checks import check_plan
from oarlock.backends.local.serving import checks
from oarlock.backends.local.serving.folder import (
    SPLIT,
    Record,
    Revision,
    ServiceFolder,
    desired_replicas,
    replica_jobs,
    service_folders,
)
from oarlock.backends.local.serving.status import instance_name, status_of, url_of
from oarlock.backends.local.state.folder import JobFolder, as_backend_errors, write_private
from oarlock.backends.local.state.plan_file import read_environment, write_plan
from oarlock.backends.local.supervisor import leftovers
from oarlock.backends.protocols import Connection, LogQuery, Original, Place, StoredService
from oarlock.config import Config
from oarlock.core.errors import BackendError, InvalidJobError, JobExistsError, ServiceNotFoundError
from oarlock.core.text import Notify
from oarlock.job.plan import Plan
from oarlock.job.serving import Service
from oarlock.job.serving_plan import PORT_VARIABLE, ServicePlan, serving_labels
from oarlock.job.serving_status import NOTEBOOK, Endpoint, ServiceStatus
from oarlock.job.status import JobStatus, LogLine
from oarlock.runtime.models.files import draft_in

_RUNNER_SECONDS = 30


class LocalServices:
    def __init__(self, config: Config, jobs: LocalJobs) -> None:
        self._config, self._jobs, self._store = config, jobs, jobs.store

    def work_folder(self, notebook: str, claim: str | None) -> tuple[str, None]:
        return str(self._store.root / "notebooks" / notebook), None

    @as_backend_errors()
    def remove_work_folder(self, notebook: str, place: Place) -> None:
        JobFolder(self._store.root / "notebooks" / notebook).remove()

    def preview(self, plan: ServicePlan, notify: Notify) -> list[dict[str, Any]]:
        checks.check_service(plan, notify)
        return submission.preview(self._store, self._config, _replica_plan(plan), notify)

    @as_backend_errors()
    def start(
        self, plan: ServicePlan, notify: Notify, *, replacing: Sequence[ServiceStatus], like: Original | None
    ) -> None:
        checks.check_service(plan, notify)
        write = self._checked_revision(plan, notify, like, like and self._jobs.find(like.name))
        gone = {each.uid: each for each in replacing}
        others = [record for _, record in service_folders(self._store) if record.uid not in gone]
        freed = {endpoint.port for each in replacing for endpoint in each.endpoints}
        record = Record(
            uid=os.urandom(16).hex(),
            name=plan.name,
            version=plan.version,
            kind=plan.kind,
            created_at=time.time(),
            replicas=plan.replicas,
            endpoints=checks.choose_endpoints(plan, others, freed, notify),
            has_proxy=plan.follows_port,
        )
        with self._creating(record) as draft:
            write(draft, record.revision)
            for each in replacing:
                self._delete(self._folder(each))

    @as_backend_errors()
    def all(self, name: str | None = None, *, everywhere: bool = False) -> list[ServiceStatus]:
        self._jobs.recover()
        found = list(service_folders(self._store, name))
        splits = {record.name: record for _, record in found if record.kind == SPLIT}
        statuses = []
        for folder, record in found:
            jobs = replica_jobs(self._store, record)
            with suppress(FileNotFoundError):  # It may just have been deleted.
                if (
                    record.kind == SPLIT
                    or desired_replicas(record, folder.state())
                    or not all(job.state.finished for job in jobs)
                ):
                    self._revive(folder, record)
                split = None if record.kind == NOTEBOOK else splits.get(record.name)
                statuses.append(None if record.kind == SPLIT else status_of(folder, record, jobs, split))
        return [status for status in statuses if status]

    @as_backend_errors()
    def stored(self, status: ServiceStatus) -> StoredService:
        with self._editing(status) as (folder, record):
            settings, revision = folder.settings(record.revision), folder.revision(record.revision)
            assert settings
            files = {file.name: file.read_bytes() for file in (revision.path / "files").iterdir() if file.is_file()}
            environment = read_environment(revision)
        service = replace(settings.service, replicas=record.replicas)
        return StoredService(service, files, {name: environment[name] for name in settings.secrets})

    @as_backend_errors()
    def update(self, status: ServiceStatus, plan: ServicePlan, notify: Notify, fresh: frozenset[str]) -> None:
        checks.check_service(plan, notify)
        with self._editing(status) as (folder, record):
            if plan.follows_port != record.has_proxy:
                problem = f"cannot begin or cease to use ${PORT_VARIABLE} in an update. Start it again, with --replace."
                raise InvalidJobError(("job", "command"), problem)
            if not record.has_proxy:
                notify(f"Its command does not use ${PORT_VARIABLE}, so the old replica ends before the new one starts.")
            code = plan.replica.job.code
            like = Original(status.name, code=bool(code) and code not in fresh, output=False, fresh=fresh)
            write = self._checked_revision(plan, notify, like, folder.revision(record.revision))
            write(folder, record.revision + 1)
            self._save(folder, replace(record, revision=record.revision + 1, replicas=plan.replicas))

    def edit(self, status: ServiceStatus, changes: Service, flags: Mapping[str, object]) -> None:
        raise BackendError(f"{status.title} has lost its files. Delete it, and start it again.")

    @as_backend_errors()
    def scale(self, status: ServiceStatus, replicas: int) -> None:
        with self._editing(status) as (folder, record):
            checks.check_replicas(replicas, follows_port=record.has_proxy)
            self._save(folder, replace(record, replicas=replicas))

    @as_backend_errors()
    def split(self, versions: Sequence[tuple[ServiceStatus, int]], notify: Notify) -> str:
        first, weights = versions[0][0], {status.version: weight for status, weight in versions}
        folder = ServiceFolder.of(self._store, first.name, "", SPLIT)
        if record := folder.record():
            with folder.editing():
                self._save(folder, replace(folder.record() or record, weights=weights))
            return url_of(record)
        taken = {endpoint.port: each for _, each in service_folders(self._store) for endpoint in each.endpoints}
        endpoint = Endpoint(first.endpoints[0].name, checks.free_port(taken))
        record = Record(
            uid=os.urandom(16).hex(), name=first.name, kind=SPLIT, created_at=time.time(), endpoints=[endpoint]
        )
        with self._creating(replace(record, weights=weights)):
            return url_of(record)

    def logs(self, status: ServiceStatus, instance: str, query: LogQuery) -> Iterator[LogLine]:
        job, replica = self._instance(status, instance)
        lines = LocalLogs(self._jobs.find, self._jobs.watch_folder).read(job.name, query._replace(replicas=[replica]))
        return (replace(line, replica=instance) for line in lines)

    def attach(self, status: ServiceStatus, instance: str, command: Sequence[str], container: str | None) -> int:
        job, replica = self._instance(status, instance)
        return LocalConnections(self._jobs).attach(job.name, replica, command, container)

    def connector(self, status: ServiceStatus) -> Callable[[], Connection]:
        return partial(socket.create_connection, (LOOPBACK, status.endpoints[0].port))

    @as_backend_errors()
    def delete(self, status: ServiceStatus) -> None:
        self._delete(self._folder(status))
        left = [record.kind for _, record in service_folders(self._store, status.name) if record.kind != NOTEBOOK]
        if left == [SPLIT]:
            self._delete(ServiceFolder.of(self._store, status.name, "", SPLIT))

    def _checked_revision(
        self, plan: ServicePlan, notify: Notify, like: Original | None, old: JobFolder | None
    ) -> Callable[[ServiceFolder, int], None]:
        """Run the checks of a job, and return the function that writes the revision."""
        replica = _replica_plan(plan)
        contents = Contents(replica.job, self._store.root, notify, like if like and like.code else None, old)
        submitter = submission.environment_like(like, old) | plan.secrets
        environment = check_plan(replica, contents.code, submitter, self._config, notify)
        settings = Revision(
            service=plan.service,
            labels=serving_labels(plan),
            readiness=plan.probes.get("readinessProbe", {}),
            max_unavailable=plan.max_unavailable,
            runs_once=plan.runs_once,
            secrets=list(plan.secrets),
        )

        def write(folder: ServiceFolder, number: int) -> None:
            revision = folder.revision(number)
            revision.remove()  # An update may have been interrupted.
            (revision.path / "files").mkdir(parents=True)
            write_plan(revision, replica, environment)
            contents.write(revision, environment)
            for name, content in plan.files.items():
                write_private(revision.path / "files" / name, content)
            folder.save_settings(number, settings)

        return write

    @contextmanager
    def _creating(self, record: Record) -> Iterator[ServiceFolder]:
        """Give a folder to fill, which then becomes the service in one step."""
        self._store.prepare()
        folder = ServiceFolder.of(self._store, record.name, record.version, record.kind)
        with draft_in(folder.path.parent) as path:
            (draft := ServiceFolder(path / "service")).path.mkdir(mode=0o700)
            draft.save(record)
            yield draft
            try:
                draft.path.rename(folder.path)
            except OSError:
                if not folder.path.exists():
                    raise
                raise JobExistsError(f"{record.title} has just been started by another command.") from None
        self._await_runner(folder, record)

    @contextmanager
    def _editing(self, status: ServiceStatus) -> Iterator[tuple[ServiceFolder, Record]]:
        folder = self._folder(status)
        with folder.editing():
            if not (record := folder.record()) or record.uid != status.uid or record.is_deleted:
                raise ServiceNotFoundError(f"{status.title} has just been deleted.")
            yield folder, record

    def _save(self, folder: ServiceFolder, record: Record) -> None:
        folder.save(record := replace(record, generation=record.generation + 1))
        self._await_runner(folder, record)

    def _await_runner(self, folder: ServiceFolder, record: Record) -> None:
        """Return once a runner has seen the record. The last one may be about to exit."""
        began = time.monotonic()
        while folder.state().generation < record.generation:
            if time.monotonic() - began > _RUNNER_SECONDS:
                raise BackendError(f"The runner of {record.title} does not answer. See {folder.supervisor_log}.")
            self._revive(folder, record)
            folder.send("wake")
            time.sleep(0.02)

    def _revive(self, folder: ServiceFolder, record: Record) -> None:
        if not record.is_deleted and (lock := folder.try_lock()):
            with lock:
                folder.save(replace(folder.state(), ready=[], generation=0))  # Nothing listens until the new one does.
                leftovers.spawn_service_runner(self._store, folder, lock)

    def _delete(self, folder: ServiceFolder) -> None:
        with suppress(FileNotFoundError), folder.editing():
            if not (record := folder.record()):
                return
            with suppress(OSError):  # Deleting is how a full disk gets room.
                folder.save(replace(record, is_deleted=True))
            if not (folder.record() or record).is_deleted:
                (folder.path / "service.json").unlink()
            while not (lock := folder.try_lock()):
                folder.send("wake")
                time.sleep(0.02)
            with lock:
                for job in replica_jobs(self._store, record):
                    self._store.find(job.name).send("stop")  # They end side by side.
                for job in replica_jobs(self._store, record):
                    control.delete(self._store, self._store.find(job.name))
                folder.remove()

    def _folder(self, status: ServiceStatus) -> ServiceFolder:
        return ServiceFolder.of(self._store, status.name, status.version, status.kind)

    @as_backend_errors()
    def _instance(self, status: ServiceStatus, instance: str) -> tuple[JobStatus, str]:
        for job in replica_jobs(self._store, record) if (record := self._folder(status).record()) else ():
            for replica in (each for each in job.replicas if instance_name(job, each) == instance):
                return job, replica.name
        raise ServiceNotFoundError(f"{instance} of {status.title} is gone.")


def _replica_plan(plan: ServicePlan) -> Plan:
    """A service has a pull policy by default, which is not worth a notice."""
    job = plan.replica.job
    return replace(
        plan.replica, job=replace(job, pod=replace(job.pod, image_pull_policy=plan.service.job.pod.image_pull_policy))
    )
