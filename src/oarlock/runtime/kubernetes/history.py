"""Record on a job's root how its runs ended, so that removing their pods changes nothing that is said of the job.

Annotations hold 256 KiB in all. So every replica gets one letter, and only so many runs get a whole record.
"""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from oarlock.core.records import encode
from oarlock.core.states import State
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api, ApiError
from oarlock.runtime.kubernetes.objects import Object, annotate, annotations_of, kind_of, name_of
from oarlock.runtime.kubernetes.pods import POD_LOSSES, read_run
from oarlock.runtime.kubernetes.records import AttemptBlame, Layout, PodRun, Progress, layout_of, progress_of

MAX_RUNS = 200
_MAX_TAILS = _MAX_BLAMES = 10
_MAX_CASUALTIES = 1000
_MAX_RUNS_BYTES, _MAX_BLAMES_BYTES = 120_000, 50_000
_LETTERS = {State.SUCCEEDED: "S", State.FAILED: "F", State.STOPPED: "X"}
_STATES = {letter: state for state, letter in _LETTERS.items()}
_UNFINISHED = "-"


def has_ended(run: PodRun) -> bool:
    """Return whether the run's outcome is settled. That of a pod that is taken away is, before the pod has gone."""
    return bool(run.pod) and run.state.finished and (not run.live or run.cause in POD_LOSSES)


def with_runs(known: list[PodRun], runs: Iterable[PodRun]) -> list[PodRun]:
    """Add the runs that have ended. Where room is short, the latest attempt counts most, and in it the failures."""
    recorded = {run.pod for run in known}
    if not (new := [run for run in runs if run.pod not in recorded and has_ended(run)]):
        return known
    kept, room = [], _MAX_RUNS_BYTES
    for at, run in enumerate(sorted([*known, *new], key=lambda run: (-run.attempt, run.state is not State.FAILED))):
        tail = run.tail[-2000:] if at < _MAX_TAILS and run.state is State.FAILED else ""
        record = replace(run, live=False, held=False, tail=tail, detail=run.detail[:300])
        if at == MAX_RUNS or (room := room - len(encode(record))) < 0:
            break
        kept.append(record)
    return kept


def with_blame(known: list[AttemptBlame], new: AttemptBlame) -> list[AttemptBlame]:
    new = new._replace(blame=new.blame._replace(casualties=new.blame.casualties[:_MAX_CASUALTIES]))
    blames = [*(each for each in known if each.attempt != new.attempt), new][-_MAX_BLAMES:]
    while len(blames) > 1 and len(encode(blames)) > _MAX_BLAMES_BYTES:
        del blames[0]
    return blames


def outcomes_of(latest: Iterable[PodRun], layout: Layout) -> dict[str, str]:
    """Return a letter for each replica, given the current runs of those that have one."""
    letters = {role.name: [_UNFINISHED] * role.replicas for role in layout.roles}
    for run in latest:
        letters[run.role][run.index] = _LETTERS.get(run.state, _UNFINISHED)
    return {role: text for role, each in letters.items() if (text := "".join(each).rstrip(_UNFINISHED))}


def with_outcome(blank: PodRun, progress: Progress) -> PodRun:
    """Return what is known of a replica of the latest attempt that has neither a pod nor a whole record."""
    state = _STATES.get(progress.outcomes.get(blank.role, "")[blank.index : blank.index + 1])
    return replace(blank, state=state, exit_code=0 if state is State.SUCCEEDED else None) if state else blank


def with_recorded(runs: list[PodRun], ended_runs: list[PodRun]) -> list[PodRun]:
    """Add the runs of deleted pods. What was recorded wins, since a pod's last status forgets why it ended."""
    recorded = {run.pod: run for run in ended_runs}
    merged = [replace(recorded.pop(run.pod), live=run.live) if run.pod in recorded else run for run in runs]
    return [*recorded.values(), *merged]


def update(api: Api, root: Object, change: Callable[[Progress], Progress]) -> bool:
    """Store a client's change to the history, and return whether there was one.

    A job's controller writes the root often as the job ends, so after a conflict the change is made anew.
    """
    uid, now = root["metadata"]["uid"], root
    while now and now["metadata"]["uid"] == uid and (progress := change(progress_of(now))) != progress_of(now):
        try:
            return bool(api.patch(now, history_patch(now, progress)))
        except ApiError as error:
            if error.code != 409:
                raise
        now = api.get(kind_of(root), name_of(root)) or {}
    return False


def record_stopped(api: Api, root: Object, runs: list[tuple[PodRun, Object]]) -> None:
    """Store the runs of a job whose stop deletes its pods. Each comes with its pod as that was last seen."""
    ended = [_as_stopped(run, pod, layout_of(root)) for run, pod in runs]

    def with_these(progress: Progress) -> Progress:
        others = [run for run in progress.ended_runs if run.pod not in {each.pod for each in ended}]
        return replace(progress, ended_runs=with_runs(others, ended))

    if now := api.get(kind_of(root), name_of(root)):
        update(api, now, with_these)


def _as_stopped(run: PodRun, last_seen: Object, layout: Layout) -> PodRun:
    if run.state in (State.SUCCEEDED, State.FAILED):
        return replace(run, live=False)
    last = read_run(last_seen, layout, run)
    return replace(
        run, live=False, state=State.STOPPED, exit_code=last.exit_code, ended_at=last.ended_at or time.time()
    )


def history_patch(root: Object, progress: Progress) -> Object:
    """Return a client's patch that stores the history, and leaves the rest as the job's own driver wrote it."""
    stored = json.loads(annotations_of(root).get(keys.PROGRESS, "{}"))
    history = {"gone": progress.ended_runs, "outcomes": progress.outcomes, "blames": progress.blames}
    patch = annotate({keys.PROGRESS: encode(stored | {key: value for key, value in history.items() if value})})
    patch["metadata"]["resourceVersion"] = root["metadata"]["resourceVersion"]
    return patch
