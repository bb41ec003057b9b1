"""Say which replicas of a job that goes on have been restarted, and what ended them last."""

from collections.abc import Iterator
from dataclasses import replace

from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.state import ObservedState
from oarlock.core.blame import blame
from oarlock.core.states import State
from oarlock.core.text import pluralize
from oarlock.runtime.kubernetes.pods import run_before_restart
from oarlock.runtime.kubernetes.records import PodRun
from oarlock.runtime.kubernetes.saved_logs import last_lines_of

_MAX_NAMED = 3


def crashes(objects: JobObjects, observed: ObservedState) -> Iterator[str]:
    restarted = sorted((run for run in observed.latest if run.restarts), key=lambda run: -run.restarts)
    for run in restarted[:_MAX_NAMED] if not observed.verdict else ():
        last = _last_failure(objects, observed, run)
        if not last and run.role == objects.layout.scaled_role:  # It was scaled away, and has come back.
            continue
        how = f" The last time, {_describe(last)}" if last else ""
        yield f"{run.name} has been restarted {pluralize(run.restarts, 'time')}.{how}"


def _last_failure(objects: JobObjects, observed: ObservedState, run: PodRun) -> PodRun | None:
    pod = objects.pods_by_name().get(run.pod)
    own = (each for each in observed.runs if (each.name, each.attempt) == (run.name, run.attempt))
    ended = [*own, *filter(None, [run_before_restart(pod, objects.layout, run) if pod else None])]
    failed = [each for each in ended if each.state is State.FAILED and each.ended_at]
    return max(failed, key=lambda each: each.ended_at or 0, default=None)


def _describe(run: PodRun) -> str:
    return blame([replace(run, restarts=0)], lambda _: last_lines_of(run, {})).message
