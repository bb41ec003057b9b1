"""Keep the history of a job that has no driver. Nothing else can, so the first client that sees its end records it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.state import ObservedState
from oarlock.core.blame import Blame
from oarlock.core.records import encode
from oarlock.core.states import Cause, Disruption, State
from oarlock.job.status import JobStatus
from oarlock.runtime.kubernetes import history, keys, saved_results, saved_software
from oarlock.runtime.kubernetes.api import Api, ApiError, in_parallel, optional
from oarlock.runtime.kubernetes.objects import EVENTS, NODES, Object, annotations_of, created_at, name_of, timestamp
from oarlock.runtime.kubernetes.pods import is_stranded, read_disruption, remove_pod, without_stack_report
from oarlock.runtime.kubernetes.records import AttemptBlame, PodRun, Progress, progress_of
from oarlock.runtime.kubernetes.saved_logs import save_logs

_MAX_POD_PREFIX = 58  # Kubernetes adds five characters to this much of a pod's name.
_QUOTED_EXIT = r"(?s)Error pod (\S+) container \S+ exitCode: ([1-9][0-9]{0,2}) terminated message: (.*)"
_MAYBE_EVICTED = "or it was evicted, which only its pod could have told"


def record(api: Api, objects: JobObjects, observed: ObservedState, status: JobStatus, ends: dict[str, bytes]) -> None:
    """Store what has ended of a job that is decided. `ends` has the logs that were read in order to explain it."""

    def with_news(before: Progress) -> Progress:
        progress = replace(before, ended_runs=history.with_runs(before.ended_runs, observed.runs))
        if status.state.finished:
            progress.outcomes = history.outcomes_of(observed.latest, objects.layout)
        if (failure := status.failure) and failure.replica and failure.attempt not in observed.blames:
            blame = Blame(*(getattr(failure, field) for field in Blame._fields))
            progress.blames = history.with_blame(progress.blames, AttemptBlame(failure.attempt, blame))
        return progress

    with suppress(ApiError):  # A user who may only look still gets the status.
        if history.update(api, objects.root, with_news):
            if status.state.finished:  # A pod on a lost node would keep its Job from its TTL, and its queue's quota.
                in_parallel(lambda pod: remove_pod(api, pod), list(filter(is_stranded, objects.pods)))
            save_logs(api, objects.layout, ends if status.failure else {})
            if status.state.finished:
                lead = objects.pods_by_name().get(observed.latest[0].pod)
                saved_software.keep(api, objects.layout, lead, is_final=True)
            if objects.layout.evaluation and status.state.finished:
                saved_results.keep(api, objects.layout, observed.latest[0].pod)


def with_recalled_culprit(api: Api, objects: JobObjects, observed: ObservedState) -> JobObjects:
    """Add to a failed job's history what events say of a pod that is gone. Events last for about an hour."""
    if culprit := observed.vanished_culprit:
        runs = list(islice(_as_events_tell(api, culprit, _events_of_pod(api, objects, culprit)), 1))
    else:
        runs = _as_the_operator_saw(api, objects, observed)
    progress = progress_of(objects.root)
    progress.ended_runs = history.with_runs(progress.ended_runs, runs)
    annotations = annotations_of(objects.root) | {keys.PROGRESS: encode(progress)}
    return objects._replace(root=objects.root | {"metadata": objects.root["metadata"] | {"annotations": annotations}})


def _as_the_operator_saw(api: Api, objects: JobObjects, observed: ObservedState) -> list[PodRun]:
    """At its backoff limit, the training operator deletes all pods. Its events quote the containers that had failed."""
    root, by_pod = objects.root, {f"{objects.name}-{run.name}": run for run in observed.latest}
    events = optional(lambda: api.list(EVENTS, fields=f"involvedObject.uid={root['metadata']['uid']}"))
    runs, began = {}, timestamp(root["status"].get("startTime")) or 0
    for event in sorted(events, key=_time_of):
        if (
            (quoted := re.fullmatch(_QUOTED_EXIT, event["message"]))
            and quoted[1] in by_pod
            and _time_of(event) >= began
        ):
            run = by_pod[pod := quoted[1]]
            blank = PodRun(run.role, run.index, run.attempt, state=State.FAILED, serves=run.serves, pod=pod)
            runs[pod] = replace(blank, exit_code=int(quoted[2]), ended_at=_time_of(event))
            runs[pod].tail = without_stack_report(quoted[3])
            runs[pod].cause = Cause.OUT_OF_MEMORY if event["reason"] == "OOMKilled" else None
    return list(runs.values())


def _events_of_pod(api: Api, objects: JobObjects, run: PodRun) -> list[Object]:
    """Return the events of an Indexed Job's pod, whose name is known but for its last five characters."""
    position = [(role.name, index) for role, index in objects.layout.replicas()].index((run.role, run.index))
    suffix = f"-{position}-"
    pattern = re.escape(name_of(objects.root)[: _MAX_POD_PREFIX - len(suffix)] + suffix) + r"\w{5}"
    return [
        event
        for event in optional(lambda: api.list(EVENTS, fields="involvedObject.kind=Pod"))
        if re.fullmatch(pattern, event["involvedObject"]["name"]) and created_at(event) >= created_at(objects.root)
    ]


def _time_of(event: Object) -> float:
    return timestamp(event.get("lastTimestamp")) or created_at(event)


def _as_events_tell(api: Api, culprit: PodRun, events: list[Object]) -> Iterator[PodRun]:
    """Yield accounts of what took the pod away, the most exact first. There is none if it ended by itself."""
    scheduled = (re.search(r" to (\S+)$", event["message"]) for event in events if event["reason"] == "Scheduled")
    node = next((match[1] for match in scheduled if match), None)

    def run_of(event: Object) -> PodRun:
        return replace(culprit, pod=event["involvedObject"]["name"], node=node, ended_at=_time_of(event))

    for event in events:
        is_node_lost = event["reason"] == "TaintManagerEviction" and event["message"].startswith("Marking")
        if is_node_lost or event["reason"] in ("Preempted", "Evicted"):
            read_disruption(run := run_of(event), event)
            yield run
        elif event["reason"] == "DeadlineExceeded":
            yield replace(run_of(event), cause=Cause.RUNNING_TIMEOUT)
    for event in events:
        if event["reason"] == "Killing" and event["involvedObject"].get("fieldPath", "").startswith("spec.containers"):
            # An eviction through the API leaves no event. But a drain leaves its node cordoned.
            if any(
                each and each["spec"].get("unschedulable") for each in optional(lambda: [api.get(NODES, str(node))])
            ):
                yield replace(run_of(event), cause=Cause.EVICTED, disruption=Disruption.DRAIN)
            yield replace(run_of(event), cause=Cause.DELETED, detail=_MAYBE_EVICTED)
