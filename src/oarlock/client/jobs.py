"""Submit and manage jobs through a `Client`, or through the `JobHandle` that it returns.

Waiting is written once, here, for every backend. The two classes share a module because each returns the other.
"""

from __future__ import annotations

import builtins
import copy
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oarlock import client
from oarlock.backends import open_backend
from oarlock.backends.protocols import Backend, Cluster, LogQuery, Original
from oarlock.client.durations import Duration, seconds_of
from oarlock.client.model_keeping import keep_models
from oarlock.client.scope import Scope
from oarlock.client.selection import (
    Labels,
    Selector,
    Texts,
    checked_name,
    finished_before,
    log_start,
    replica_name,
    require_uid,
)
from oarlock.config import Config, parse_backend
from oarlock.core.errors import (
    BackendError,
    InvalidInputError,
    JobExistsError,
    JobNotFoundError,
    JobStateError,
    ServiceError,
    WaitTimeoutError,
)
from oarlock.core.states import State
from oarlock.core.text import format_duration, log_notice, quote
from oarlock.job.status import Check, CronStatus, Event, JobFailedError, JobStatus, LogLine, User

if TYPE_CHECKING:
    from oarlock.core.measures import Better
    from oarlock.job.model import Job
    from oarlock.job.plan import Plan
    from oarlock.job.provenance import Provenance
    from oarlock.job.usage import Claim, JobUse, Node


class Client:
    """A client submits and manages jobs. It may be shared between threads, and jobs outlive it.

    `on` is "local" or "kubernetes". A `kubeconfig` or `context` implies the latter; else OARLOCK_ON decides,
    else the config file, else it is "local". With a `kind`, it sees only jobs of that kind. `home` stands in for
    OARLOCK_HOME. `notify` gets each notice; by default the "oarlock" logger does, as a warning.
    """

    def __init__(
        self,
        on: str | None = None,
        *,
        namespace: str | None = None,
        context: str | None = None,
        kubeconfig: str | os.PathLike[str] | None = None,
        kind: str | None = None,
        home: str | os.PathLike[str] | None = None,
        notify: Callable[[str], None] | None = None,
    ) -> None:
        self._config, self._notify, self._kind = Config(home), notify or log_notice, kind and client.parse_kind(kind)
        self._cluster = Cluster(os.fspath(kubeconfig) if kubeconfig else None, context, namespace)
        self._on = parse_backend(on) if on else "kubernetes" if kubeconfig or context else str(self._config.get("on"))
        if self._on == "local" and any(self._cluster):
            # Continuing would act on this machine's job of that name, when the user means one in a cluster.
            raise InvalidInputError("A namespace, context or kubeconfig needs a cluster. Add --on kubernetes.")
        self._arena = None if self._on == "local" else client.read_arena_settings()
        self._backend = self._open(namespace or (self._arena.namespace if self._arena else None))

    @property
    def location(self) -> str:
        """Describe in words where this client's jobs run."""
        return self._backend.location

    @property
    def crons(self) -> client.Crons:
        """Give access to the crons, which are jobs that were submitted with a schedule."""
        return client.Crons(self._backend, self._on, self._kind, self._notify)

    @property
    def evaluations(self) -> client.Evaluations:
        """Give access to the results of evaluations."""
        return client.Evaluations(self._backend, self._notify)

    @property
    def sweeps(self) -> client.Sweeps:
        """Give access to the sweeps, which run a job with many settings."""
        return client.Sweeps(self._scope)

    @property
    def pipelines(self) -> client.Pipelines:
        """Give access to the pipelines, which chain jobs."""
        return client.Pipelines(self._scope)

    @property
    def models(self) -> client.Models:
        """Give access to the model registry."""
        return client.Models(self._backend, self._notify)

    @property
    def services(self) -> client.Services:
        """Give access to the model servers."""
        return client.Services(self._scope)

    @property
    def notebooks(self) -> client.Notebooks:
        """Give access to the notebooks."""
        return client.Notebooks(self._scope)

    def submit(self, job: Job, *, replace: bool = False) -> JobHandle:
        """Check the job, start it and return at once. `replace` deletes a job of the same name.

        A job with a schedule becomes a cron instead. Replacing a cron keeps its runs.
        """
        scoped = self._for_namespace(job.namespace)
        plan = self._planner.plan(client.resolve_model_path(job, scoped._backend, self._notify))
        if plan.job.schedule:
            scoped.crons._create(plan.job, self._planner.plan_quietly, replace=replace)
            return JobHandle(scoped, scoped.crons.get(plan.name))
        return scoped._start(plan, replace=replace)

    def dry_run(self, job: Job) -> builtins.list[dict[str, Any]]:
        """Return what `submit` would start, as plain data. Nothing is created or contacted."""
        scoped = self._for_namespace(job.namespace)
        plan = self._planner.plan_dry_run(job)
        if plan.job.evaluation and (trainer := plan.job.evaluation.model_job):
            self._notify(f"A dry run does not look up {trainer}, so the model's path lacks that job's folder.")
        elif plan.job.evaluation and not plan.job.evaluation.model_path:
            self._notify("A dry run does not look up the model's version, so the job lacks its path.")
        if plan.job.schedule:
            return scoped.crons._preview(plan.job, self._planner.plan_quietly)
        return scoped._backend.submitter.preview(plan, self._notify)

    def training_runtime(
        self, name: str, kind: str = "ClusterTrainingRuntime", namespace: str | None = None
    ) -> dict[str, Any] | None:
        """Return a TrainingRuntime or ClusterTrainingRuntime, if there is a cluster and it shows one of that name."""
        submitter = self._for_namespace(namespace)._backend.submitter
        return submitter.training_runtime(kind, checked_name(name), self._notify)

    def list(
        self,
        *,
        kind: str | None = None,
        all_namespaces: bool = False,
        names: Texts | None = None,
        labels: Labels | None = None,
        status: Texts | None = None,
    ) -> builtins.list[JobStatus]:
        """List every job, or those that the arguments select, newest first."""
        selector = Selector.of(names, labels, status)
        kind = client.parse_kind(kind) if kind else self._kind
        jobs = selector.pick(self._backend.jobs.all(self._notify, everywhere=all_namespaces), self.get)
        return sorted((job for job in jobs if kind in (None, job.kind)), key=lambda job: job.created_at, reverse=True)

    def get(self, name: str) -> JobStatus:
        """Return the job's current status."""
        return self._backend.jobs.get(checked_name(name))

    def job(self, name: str) -> Job:
        """Return the job as it was submitted, with its defaults filled in."""
        return self._backend.submitter.submitted(checked_name(name), self._notify)

    def wait(
        self,
        name: str,
        *,
        timeout: Duration | None = None,
        check: bool = True,
        progress: Callable[[JobStatus], None] | None = None,
        uid: str | None = None,
    ) -> JobStatus:
        """Wait until the job has finished, calling `progress` with its status at least once a second.

        Raises `JobFailedError` unless it succeeded or `check` is false, and `WaitTimeoutError`.
        """
        timeout_seconds = None if timeout is None else seconds_of("timeout", timeout)
        began = time.monotonic()
        for status in self._backend.jobs.watch(checked_name(name)):
            require_uid(status, uid)
            if progress:
                progress(status)
            if status.state.finished:
                break
            if timeout_seconds is not None and time.monotonic() - began >= timeout_seconds:
                raise WaitTimeoutError(
                    f"Job {name} is still {status.state} after {format_duration(timeout_seconds)}. It is left as it is."
                )
        keep_models(self._backend, self._notify, [status], are_leaving=False)
        with suppress(JobNotFoundError):  # It now has the label of its model's version, unless its TTL has passed.
            status = self.get(name) if status.unregistered_model else status
        if check and status.state is not State.SUCCEEDED:
            raise JobFailedError(status)
        return status

    def logs(
        self,
        name: str,
        replica: str | None = None,
        *,
        all: bool = False,
        follow: bool = False,
        tail: int | None = None,
        since: datetime | Duration | None = None,
        attempt: int | None = None,
        container: str | None = None,
    ) -> Iterator[LogLine]:
        """Yield the output of the lead replica, of one such as "worker-1", or of `all` in the order of time.

        `follow` waits for replicas to start and goes on, through retries, until the job has finished. `tail`
        counts lines for each replica. `since` is a time, or how long ago. `attempt` is the latest by default.
        """
        start = log_start(tail, since)
        if all and replica:
            raise InvalidInputError(f"{quote(replica)} is one replica, but all were asked for too. Choose one.")
        status = self.get(name)
        latest = max(status.attempt, 1)
        if attempt is not None and not 1 <= attempt <= latest:
            raise InvalidInputError(f"attempt: {name} has no attempt {attempt}. Its latest is {latest}.")
        replicas = [each.name for each in status.replicas] if all else [replica_name(status, replica)]
        query = LogQuery(replicas, attempt or latest, follow, tail, start, container, takes_newcomers=all)
        return self._backend.logs.read(name, query)

    def metrics(
        self, name: str, replica: str | None = None, *, patterns: Sequence[str] = (), source: client.Source = "auto"
    ) -> dict[str, client.Metric]:
        """Return the metrics that the lead, or the given replica, has printed, and those in the job's loggers' files.

        They cover all attempts. `patterns` replace the job's metric patterns. `source` may be "log" or "files".
        """
        return self.metric_reader(name, replica, patterns=patterns, source=source).read()

    def metric_reader(
        self, name: str, replica: str | None = None, *, patterns: Sequence[str] = (), source: client.Source = "auto"
    ) -> client.MetricReader:
        """Return an object whose `read()` gives what `metrics` does, but reads only what is new since its last call."""
        patterns = [patterns] if isinstance(patterns, str) else patterns
        replica_of = partial(replica_name, requested=replica)
        return client.MetricReader(self._backend, checked_name(name), replica_of, patterns, source, self._notify)

    def rank(self, metric: str, names: Texts, *, better: Better | None = None) -> dict[str, client.Metric | None]:
        """Return that metric of each of the jobs, by the job's name, with the best job first.

        `better` is "higher" or "lower", and is needed if the metric's name does not tell. Jobs without it come last.
        """
        from oarlock.client.metrics import best_first  # noqa: PLC0415 (listing jobs must not load the metrics' reader)

        by_job = {name: self.metrics(name) for name in Selector.of(names or (), None, None).names}
        return best_first("metric", checked_name(metric, "metric"), by_job, better)

    def why(self, name: str, *, silence: Duration = 60, stacks: bool = False) -> client.Diagnosis:
        """Explain what the job waits for, why it failed, or which replicas have been silent for `silence`.

        With `stacks`, also say where each of its Python processes is, or was when the job hung. If no job has the name
        but a sweep or pipeline does, explain that one by the job that holds it up or has failed. The same goes
        for a model server or a notebook.
        """
        seconds = seconds_of("silence", silence)
        try:
            status, evidence = self._backend.jobs.explain(checked_name(name))
        except JobNotFoundError:
            if not (stored := client.find_workflow(self._backend, name)):
                if diagnosis := client.explain_services(self._backend, name):
                    return diagnosis
                raise
            return client.explain_workflow(self._scope, stored, name, partial(self.why, silence=silence, stacks=stacks))
        diagnosis = client.diagnose(status, partial(self._backend.logs.last_lines, name), seconds, evidence)
        diagnosis = client.with_missing_input(diagnosis, status, self._backend)
        if not stacks:
            return diagnosis
        return client.with_stacks(
            diagnosis, status, {} if status.state.finished else self._backend.connections.stacks(name)
        )

    def events(self, name: str) -> builtins.list[Event]:
        """List the events of the job and its replicas, oldest first. A cluster keeps them for about an hour."""
        return sorted(self._backend.jobs.events(checked_name(name)), key=lambda event: event.time)

    @contextmanager
    def tensorboard(self, name: str, *, port: int = 0) -> Iterator[str]:
        """Wait for the job's TensorBoard, and give a loopback URL that reaches it for the length of a `with`."""
        if not (own := self.get(name).tensorboard):
            raise JobStateError(f"Job {name} has no TensorBoard. Submit it with --tensorboard.")
        connect = self._backend.connections.to_service(name, "tensorboard")
        with nullcontext(own) if "://" in own and not port else client.forward_port(connect, port) as url:
            try:
                client.wait_for_server(connect, f"the TensorBoard of {name}", self._notify)
            except ServiceError as error:
                hint = " Check --tensorboard-image." if error.is_image_at_fault else ""
                raise BackendError(f"The job's TensorBoard {error.problem.rstrip('.')}.{hint}") from None
            yield url

    def attach(
        self, name: str, replica: str | None = None, command: Sequence[str] = (), *, container: str | None = None
    ) -> int:
        """Run a command, or a shell, with a running replica's variables and folder. Returns its exit code."""
        return self._backend.connections.attach(name, replica_name(self.get(name), replica), command, container)

    def doctor(self) -> builtins.list[Check]:
        """Check the backend, and say which features cannot work there."""
        return self._backend.capacity.checks()

    def whoami(self) -> User:
        """Return the user whom the cluster sees, or who runs the jobs on this machine."""
        return self._backend.capacity.user()

    def nodes(self) -> builtins.list[Node]:
        """List the cluster's nodes, or this machine, with the resources that each has and that are requested of it."""
        return self._backend.capacity.nodes()

    def top(
        self, name: str | None = None, replica: str | None = None, *, all_namespaces: bool = False
    ) -> builtins.list[JobUse]:
        """Measure the resources that all unfinished jobs use now, or one job, or one replica of it."""
        if name is None:
            return self._backend.capacity.use_of(
                [job for job in self.list(all_namespaces=all_namespaces) if not job.state.finished]
            )
        status = self.get(name)
        wanted = replica and replica_name(status, replica)
        status.replicas = tuple(each for each in status.replicas if wanted in (None, each.name))
        return self._backend.capacity.use_of([status])

    def claims(self, *, all_namespaces: bool = False) -> builtins.list[Claim]:
        """List the cluster's PersistentVolumeClaims, which jobs can mount."""
        return self._backend.capacity.claims(self._notify, everywhere=all_namespaces)

    def output_files(self, name: str) -> builtins.list[str]:
        """List the files in the job's output folder, without links and hidden folders."""
        return self._backend.files.list_output(checked_name(name))

    def cp(self, name: str, path: str = ".", destination: str | os.PathLike[str] = ".") -> Path:
        """Copy a file or folder out of the job's output folder, and return where it now is."""
        if os.fspath(destination).endswith("/") and Path(path).name:
            destination = Path(destination, Path(path).name) if not Path(destination).is_dir() else destination
        return self._backend.files.copy_output(checked_name(name), path, Path(destination))

    def stop(self, name: str, *, grace: Duration | None = None, uid: str | None = None) -> JobStatus:
        """End the job for good and wait until nothing of it runs. Its logs and output stay."""
        seconds = None if grace is None else seconds_of("grace", grace)
        if uid is not None:
            require_uid(self.get(name), uid)
        self._backend.control.stop(checked_name(name), seconds)
        return self.get(name)

    def suspend(self, name: str) -> JobStatus:
        """End the job's replicas and free what they hold, until `resume`."""
        self._backend.control.suspend(checked_name(name))
        return _require_unfinished(self.get(name), "suspended")

    def resume(self, name: str) -> JobStatus:
        """Start all replicas of a suspended job afresh, as a new attempt that costs no retry."""
        _require_unfinished(self.get(name), "resumed")
        self._backend.control.resume(name)
        return self.get(name)

    def scale(self, name: str, *, workers: int | None = None, by: int | None = None) -> JobStatus:
        """Give a running elastic job that many `workers`, or change their number `by` that many.

        Those with the highest indexes go first. This returns once they have ended, without waiting for new ones.
        """
        status = self.get(name)
        self._backend.control.scale(name, client.scaled_replicas(self.job(name), status, workers, by))
        return self.get(name)

    def rerun(
        self,
        name: str,
        *,
        new_name: str | None = None,
        replace: bool = False,
        changes: client.Changes | None = None,
        fresh: Sequence[str | os.PathLike[str]] = (),
        keep_output: bool = False,
    ) -> JobHandle:
        """Submit the job again, with the code snapshot, files and environment that it had.

        The new job is `NAME-2`, `NAME-3` and so on, unless it is given a name or `replace`s the old one. `changes` has
        fields as a job file does, or is the whole new `Job`. `fresh` names files, the code folder or passed variables
        to read anew. The output folder starts empty, or with `keep_output` as a copy of the old job's.
        """
        new_name, lost = new_name or (name if replace else None), list[str]()
        while True:
            job, original = self._prepare_rerun(name, new_name, changes, fresh, keep_output, lost)
            try:
                return self._start(self._planner.plan(job), replace=replace, like=original)
            except JobExistsError:  # If nobody asked for that name, another rerun has taken it meanwhile.
                if new_name:
                    raise
                lost.append(str(job.name))

    def dry_rerun(
        self,
        name: str,
        *,
        new_name: str | None = None,
        changes: client.Changes | None = None,
        fresh: Sequence[str | os.PathLike[str]] = (),
        keep_output: bool = False,
    ) -> builtins.list[dict[str, Any]]:
        """Return what `rerun` would start, as plain data. Nothing is created."""
        job, original = self._prepare_rerun(name, new_name, changes, fresh, keep_output)
        return self._backend.submitter.preview(self._planner.plan_dry_run(job), self._notify, like=original)

    def provenance(self, name: str) -> Provenance:
        """Return what the job ran: its command, commit and snapshot, its image, and its lead's Python packages."""
        return self._backend.records.provenance(checked_name(name))

    def diff(self, first: str, second: str) -> client.JobDiff:
        """Return what differs between two jobs: settings, commit, code, packages and last metrics."""
        first, second = checked_name(first, "first"), checked_name(second, "second")
        return client.diff_jobs(self._backend, first, second, self.metrics, self._notify)

    def delete(self, name: str, *, purge: bool = False, uid: str | None = None) -> None:
        """Stop the job, and remove it with its logs and output. Its folder on a claim goes only with `purge`."""
        self._delete(self._backend, checked_name(name), uid, purge=purge)

    def prune(
        self,
        older_than: Duration,
        *,
        all_namespaces: bool = False,
        dry_run: bool = False,
        names: Texts | None = None,
        labels: Labels | None = None,
        status: Texts | None = None,
        purge: bool = False,
    ) -> builtins.list[JobStatus]:
        """Delete the jobs that finished at least that long ago, and return them. It selects as `list` does."""
        seconds = seconds_of("older_than", older_than)
        jobs = self.list(all_namespaces=all_namespaces, names=names, labels=labels, status=status)
        old = finished_before(jobs, seconds)
        backends = {namespace: self._open(namespace) for namespace in {job.namespace for job in old}}
        for job in () if dry_run else old:
            with suppress(JobNotFoundError):
                self._delete(backends[job.namespace], job.name, job.uid, purge=purge)
        return old

    @property
    def _planner(self) -> client.Planner:
        return client.Planner(self._cluster.namespace, self._arena, self._notify)

    @property
    def _scope(self) -> Scope:
        def backend_for(namespace: str | None) -> Backend:
            return self._for_namespace(namespace)._backend

        return Scope(self._backend, self._on, self._notify, lambda: self._planner, backend_for, self.why)

    def _start(self, plan: Plan, *, replace: bool, like: Original | None = None) -> JobHandle:
        with suppress(JobNotFoundError):
            keep_models(self._backend, self._notify, [self.get(plan.name)] if replace else [])
        return JobHandle(self, self._backend.submitter.start(plan, self._notify, replace=replace, like=like))

    def _delete(self, backend: Backend, name: str, uid: str | None, *, purge: bool) -> None:
        keep_models(backend, self._notify, [require_uid(backend.jobs.get(name), uid)])
        backend.control.delete(name, purge=purge)

    def _open(self, namespace: str | None) -> Backend:
        return open_backend(
            self._on, self._config, self._cluster._replace(namespace=namespace), self._kind, self._notify
        )

    def _for_namespace(self, namespace: str | None) -> Client:
        """Return a client for the namespace that a job names, unless this client was given one of its own."""
        if not namespace or self._on == "local" or self._cluster.namespace:
            return self
        scoped = copy.copy(self)
        scoped._backend = self._open(namespace)
        return scoped

    def _prepare_rerun(
        self,
        name: str,
        new_name: str | None,
        changes: client.Changes | None,
        fresh: Sequence[str | os.PathLike[str]],
        keep_output: bool,
        taken: Sequence[str] = (),
    ) -> tuple[Job, Original]:
        if new_name is not None:
            checked_name(new_name, "new_name")
        old, status = self.job(name), self.get(name)
        new_name = new_name or client.next_name(name, {*taken, *(each.name for each in self.list())})
        job, original = client.prepare_rerun(old, status, new_name, changes, fresh, self._notify, keep=keep_output)
        return client.resolve_model_again(old, job, self._backend, self._notify), original


class JobHandle:
    """A handle stands for one submitted job. Each method calls the client's method with the job's name.

    The handle of a cron supports only `delete`.
    """

    def __init__(self, client: Client, submitted: JobStatus | CronStatus) -> None:
        self.client, self.name, self._is_cron = client, submitted.name, isinstance(submitted, CronStatus)
        self.submitted = submitted
        """This is the status at the time of submission."""

    def __repr__(self) -> str:
        return f"<JobHandle {self.name} on {self.client.location}>"

    def get(self) -> JobStatus:
        return self.client.get(self._job)

    def wait(
        self,
        *,
        timeout: Duration | None = None,
        check: bool = True,
        progress: Callable[[JobStatus], None] | None = None,
    ) -> JobStatus:
        return self.client.wait(self._job, timeout=timeout, check=check, progress=progress)

    def logs(
        self,
        replica: str | None = None,
        *,
        all: bool = False,
        follow: bool = False,
        tail: int | None = None,
        since: datetime | Duration | None = None,
        attempt: int | None = None,
        container: str | None = None,
    ) -> Iterator[LogLine]:
        return self.client.logs(
            self._job, replica, all=all, follow=follow, tail=tail, since=since, attempt=attempt, container=container
        )

    def why(self, *, silence: Duration = 60, stacks: bool = False) -> client.Diagnosis:
        return self.client.why(self._job, silence=silence, stacks=stacks)

    def metrics(
        self, replica: str | None = None, *, patterns: Sequence[str] = (), source: client.Source = "auto"
    ) -> dict[str, client.Metric]:
        return self.client.metrics(self._job, replica, patterns=patterns, source=source)

    def events(self) -> list[Event]:
        return self.client.events(self._job)

    def tensorboard(self, *, port: int = 0) -> AbstractContextManager[str]:
        return self.client.tensorboard(self._job, port=port)

    def attach(self, replica: str | None = None, command: Sequence[str] = (), *, container: str | None = None) -> int:
        return self.client.attach(self._job, replica, command, container=container)

    def cp(self, path: str = ".", destination: str | os.PathLike[str] = ".") -> Path:
        return self.client.cp(self._job, path, destination)

    def stop(self, *, grace: Duration | None = None) -> JobStatus:
        return self.client.stop(self._job, grace=grace)

    def suspend(self) -> JobStatus:
        return self.client.suspend(self._job)

    def resume(self) -> JobStatus:
        return self.client.resume(self._job)

    def scale(self, *, workers: int | None = None, by: int | None = None) -> JobStatus:
        return self.client.scale(self._job, workers=workers, by=by)

    def rerun(
        self,
        *,
        new_name: str | None = None,
        replace: bool = False,
        changes: client.Changes | None = None,
        fresh: Sequence[str | os.PathLike[str]] = (),
        keep_output: bool = False,
    ) -> JobHandle:
        return self.client.rerun(
            self._job, new_name=new_name, replace=replace, changes=changes, fresh=fresh, keep_output=keep_output
        )

    def provenance(self) -> Provenance:
        return self.client.provenance(self._job)

    def delete(self, *, purge: bool = False) -> None:
        if self._is_cron and not purge:
            self.client.crons.delete(self.name)
        else:
            self.client.delete(self._job, purge=purge)

    @property
    def _job(self) -> str:
        if self._is_cron:
            raise JobStateError(f"{self.name} is a cron, not a job. Manage it through the client's `crons`.")
        return self.name


def _require_unfinished(status: JobStatus, verb: str) -> JobStatus:
    if status.state.finished:
        name = status.name
        raise JobStateError(
            f"Job {name} is {status.state}, so it cannot be {verb}. To run it again: oarlock rerun {name}"
        )
    return status
