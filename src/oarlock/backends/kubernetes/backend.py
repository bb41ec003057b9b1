"""The Kubernetes backend as the client sees it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oarlock.backends.base import Cluster, Connection, Crons, LogQuery
from oarlock.backends.kubernetes import control, waiting
from oarlock.backends.kubernetes.access import open_api
from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import PODS, SECRETS, Api, ApiError, Changes, in_parallel, kind_of
from oarlock.backends.kubernetes.common.ending import MOST_KEPT_PODS
from oarlock.backends.kubernetes.common.runs import main_container
from oarlock.backends.kubernetes.course import Course, course_of
from oarlock.backends.kubernetes.inventory import Inventory, Sighting, pod_selector, stored_job
from oarlock.backends.kubernetes.logs import Follower, JobLogs, Observation
from oarlock.backends.kubernetes.status import short_tail, status_of
from oarlock.config import Config
from oarlock.core.errors import BackendError, InvalidInputError, JobNotFoundError, JobStateError
from oarlock.core.states import Cause, State
from oarlock.core.text import Notify, join_words, quote, spelling_hint
from oarlock.core.values import parse_namespace
from oarlock.formats.kubeflow import QUEUE_LABEL
from oarlock.job.model import Job, Mount
from oarlock.job.plan import Plan
from oarlock.job.status import Check, Event, JobStatus, LogLine

if TYPE_CHECKING:
    from oarlock.backends.kubernetes.storage import Reader
    from oarlock.job.usage import Claim, JobUse, Node

_RECHECK = 5  # Events, and the passing of time, change a status without changing a watched object.
_OUTAGE = 120
_SHARED = "/mnt/oarlock"


class KubernetesBackend:
    """Modules that only some commands need are imported there, to keep `list` and `get` quick."""

    def __init__(self, config: Config, cluster: Cluster, kind: str | None) -> None:
        self._config, self._cluster, self._kind = config, cluster, kind
        try:
            parse_namespace(cluster.namespace or "default")
        except InvalidInputError as error:
            raise InvalidInputError(f"namespace: {error} Check -n.") from None

    @cached_property
    def _api(self) -> Api:
        return open_api(self._cluster)

    @cached_property
    def _inventory(self) -> Inventory:
        return Inventory(self._api, self._kind)

    @property
    def location(self) -> str:
        return f"namespace {self._api.namespace} of {self._api.access.title}"

    @cached_property
    def crons(self) -> Crons:
        from oarlock.backends.kubernetes.crons import KubernetesCrons

        return KubernetesCrons(lambda: self._inventory, self._helper_image, self._cluster.namespace)

    def preview(self, plan: Plan, notify: Notify) -> list[dict[str, Any]]:
        from oarlock.backends.kubernetes import submission

        draft = submission.draft(plan, self._helper_image, None, notify)
        for account in draft.accounts():
            notify(account.notice())
        return submission.in_namespace(draft.objects, self._cluster.namespace)

    def start(self, plan: Plan, notify: Notify, *, replace: bool, like: str | None = None) -> JobStatus:
        from oarlock.backends.kubernetes import submission

        served = self._inventory.served(plan.job.kind) if plan.job.via == "operator" else None
        original = self._inventory.find(like) if like else None
        secrets = self._api.list(SECRETS, pod_selector(original)) if original and original.is_ours else None
        draft = submission.draft(plan, self._helper_image, served, notify, secrets)
        root = submission.submit(self._inventory, draft, notify, replace=replace)
        sighting = Sighting(plan.name, root, draft.blueprint.layout, [])
        return status_of(sighting, course_of(sighting), dict)

    def job(self, name: str, notify: Notify) -> Job:
        sighting = self._inventory.find(name)
        if sighting.is_ours:
            return self._job_of(sighting)
        from oarlock.formats.manifests import job_from_kubeflow

        return job_from_kubeflow(sighting.root, notify=notify)

    def get(self, name: str) -> JobStatus:
        return self._observe(name)[2]

    def all(self, notify: Notify, *, everywhere: bool = False) -> list[JobStatus]:
        warnings = cache(lambda: self._inventory.warnings(everywhere=everywhere))
        sightings = self._inventory.everything(notify, everywhere=everywhere)
        if not sightings and not everywhere:
            self._inventory.check_namespace()
        return [status_of(each, self._course(each), warnings) for each in sightings]

    def watch(self, name: str) -> Iterator[JobStatus]:
        return (status for _, _, status in self._watch(name))

    def logs(self, name: str, query: LogQuery) -> Iterator[LogLine]:
        sighting = self._inventory.find(name)
        course = course_of(sighting)
        _check_container(sighting, query.container)
        if query.follow and not (course.over and not any(run.live for run in course.runs)):
            yield from Follower(self._api, query, self._watch(name)).lines()
            return
        logs = JobLogs(self._api, sighting, course)
        for attempt in range(query.attempt, max(course.attempt if query.follow else 0, query.attempt) + 1):
            yield from logs.read(query._replace(attempt=attempt), lambda: self._open_reader(sighting))

    def copy_output(self, name: str, path: str, destination: Path) -> Path:
        from oarlock.backends.output import within

        sighting, path = self._with_output(name), within(path)
        with self._open_reader(sighting) as reader:
            return reader.copy(path, destination)

    def share_output(self, name: str) -> tuple[str, Mount | None]:
        layout = self._with_output(name).layout
        return f"{_SHARED}/{record.storage_folder(layout.id)}/output", Mount(claim=layout.storage, path=_SHARED)

    def results(self, name: str) -> bytes | None:
        from oarlock.backends.kubernetes.results import read_bundle

        return read_bundle(self._api, self._inventory.find(name))

    def stop(self, name: str, grace: float | None) -> None:
        sighting, _, status = self._observe(name)
        if not status.state.finished:
            control.stop(self._inventory, sighting, grace)

    def suspend(self, name: str) -> None:
        sighting, course, _ = self._observe(name)
        if not course.over:
            control.suspend(self._inventory, sighting)

    def resume(self, name: str) -> None:
        sighting, course, status = self._observe(name)
        if status.state is State.SUSPENDED:
            control.resume(self._inventory, sighting, course)

    def delete(self, name: str) -> None:
        control.delete(self._api, self._inventory.find(name))

    def attach(self, name: str, replica: str, command: Sequence[str], container: str | None) -> int:
        from oarlock.backends.kubernetes.remote import interact

        sighting = self._inventory.find(name)
        run = next(run for run in course_of(sighting).latest if run.name == replica)
        pod = next((pod for pod in sighting.pods if pod["metadata"]["name"] == run.pod), None)
        if pod is None or run.state != "RUNNING":
            raise JobStateError(f"{replica} of {name} is not running.")
        _check_container(sighting, container)
        main = main_container(pod, sighting.layout)
        words = list(command) or ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"]
        if sighting.is_ours and container in (None, main):
            words = ["sh", "-c", '. /oarlock/job/variables.sh && cd "$ok_folder" && exec "$@"', "sh", *words]
        return interact(self._api, str(run.pod), container or main, words)

    def events(self, name: str) -> list[Event]:
        from oarlock.backends.kubernetes.events import events_of

        return events_of(self._api, self._inventory.find(name))

    def tensorboard(self, name: str) -> Callable[[], Connection]:
        from oarlock.backends.kubernetes import board

        return partial(board.connect, self._api, self._inventory.find(name).layout.id)

    def explain(self, name: str) -> tuple[JobStatus, list[str]]:
        sighting, course, status = self._observe(name)
        return status, self._evidence(sighting, course)

    def examine(self) -> list[Check]:
        from oarlock.backends.kubernetes.doctor import examine

        return list(examine(self._inventory))

    def nodes(self) -> list["Node"]:
        from oarlock.backends.kubernetes import capacity

        return capacity.nodes(self._api)

    def use_of(self, jobs: Sequence[JobStatus]) -> list["JobUse"]:
        from oarlock.backends.kubernetes import capacity

        return capacity.use_of(self._api, jobs)

    def claims(self, notify: Notify, *, everywhere: bool) -> list["Claim"]:
        from oarlock.backends.kubernetes import capacity

        if not (found := capacity.claims(self._api, everywhere=everywhere)) and not everywhere:
            self._inventory.check_namespace()
        return found

    def _with_output(self, name: str) -> Sighting:
        if not (sighting := self._inventory.find(name)).layout.storage:
            raise JobStateError(
                f"Job {name} has no output folder that outlives its pods. Submit it with --storage CLAIM."
            )
        return sighting

    def _evidence(self, sighting: Sighting, course: Course) -> list[str]:
        if course.suspended and not course.result and QUEUE_LABEL in record.labels(sighting.root):
            return list(waiting.place_in_queue(self._api, sighting))
        if course.result is not State.FAILED:
            return list(waiting.room_on_nodes(self._api, sighting))
        if course.cause is Cause.REJECTED or not (
            lost := join_words(JobLogs(self._api, sighting, course).lost(), most=6)
        ):
            return []
        if sighting.layout.storage:
            return [f"The pods of {lost} were deleted. Their logs are on the claim: oarlock logs {sighting.name} --all"]
        return [f"Missing, deleted with their pods: the logs of {lost}. --storage or --via driver keeps them."]

    @property
    def _helper_image(self) -> str:
        return str(self._config.get("helper_image"))

    def _job_of(self, sighting: Sighting) -> Job:
        return stored_job(record.secret_data(self._api.get(SECRETS, sighting.layout.id)), f"Job {sighting.name}")

    def _open_reader(self, sighting: Sighting) -> AbstractContextManager["Reader"]:
        from oarlock.backends.kubernetes.storage import open_reader

        return open_reader(self._api, sighting, self._job_of(sighting), self._helper_image)

    def _course(self, sighting: Sighting) -> Course:
        course = course_of(sighting)
        if course.cause is Cause.SUPERVISOR_LOST and sighting.root["metadata"]["namespace"] == self._api.namespace:
            with suppress(ApiError):  # Someone who may only look still gets the status.
                control.end_leftovers(self._api, sighting, course)
        return course

    def _observe(self, name: str) -> Observation:
        sighting = self._inventory.find(name)
        course, tails = self._course(sighting), dict[str | None, list[str]]()
        if course.failed_attempts:  # Blame needs more of the logs than pods' statuses hold.
            logs = JobLogs(self._api, sighting, course)
            runs = [run for run in course.runs if run.attempt == course.failed_attempts[-1] and run.ended]
            runs = sorted(runs, key=lambda run: (run.state != "FAILED", run.ended or 0))[:MOST_KEPT_PODS]
            tails = dict(in_parallel(lambda run: (run.pod, logs.tail(run)), runs))
        warnings = cache(self._inventory.warnings)
        return (
            sighting,
            course,
            status_of(sighting, course, warnings, lambda run: tails.get(run.pod) or short_tail(run)),
        )

    def _watch(self, name: str) -> Iterator[Observation]:
        yield (observation := self._observe(name))
        sighting, uid = observation[0], observation[2].uid
        roots = f"{record.ID}={sighting.layout.id}" if sighting.is_ours else ""
        changes = Changes(self._api, {kind_of(sighting.root): roots, PODS: pod_selector(sighting)})
        looked = time.monotonic()
        try:
            while True:
                if changes.wait(0.9) or time.monotonic() - looked > _RECHECK:
                    began = time.monotonic()
                    if fresh := self._observe_again(name, uid, patient=began - looked < _OUTAGE):
                        observation, looked = fresh, began
                    time.sleep(0 if observation[2].state.finished else min(time.monotonic() - began, 0.5))
                yield observation
        finally:
            changes.close()

    def _observe_again(self, name: str, uid: str, *, patient: bool) -> Observation | None:
        """None where the API server is away, and may yet come back."""
        try:
            with suppress(JobNotFoundError):
                if (observation := self._observe(name))[2].uid == uid:
                    return observation
        except BackendError as error:
            if not patient or (isinstance(error, ApiError) and error.code < 429):
                raise
            return None
        raise JobNotFoundError(f"Job {name!r} was deleted.")


def _check_container(sighting: Sighting, container: str | None) -> None:
    specs = (pod["spec"] for pod in sighting.pods if record.labels(pod).get(record.PART, "replica") == "replica")
    names = {each["name"]: None for spec in specs for each in (*spec["containers"], *spec.get("initContainers", ()))}
    if container and container not in names:
        fix = spelling_hint(container, names) if names else "It has no pods now."
        raise InvalidInputError(f"container: {sighting.name} has none named {quote(container)}. {fix}")
