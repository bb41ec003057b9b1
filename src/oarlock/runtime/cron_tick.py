"""The pod that a cron's CronJob starts: `python -m oarlock.runtime.cron_tick CRON [RUN]`.

The CronJob only wakes this pod. `Cron.step` decides whether a run is due, as it does on a user's own machine. Given a
run, the pod starts nothing, and only keeps the history within its limit once that run has finished.
"""

import os
import signal
import sys
import time
from pathlib import Path

from oarlock.core.cron import run_name
from oarlock.core.errors import BackendError
from oarlock.core.groups import StartChild
from oarlock.runtime.groups import advance
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.cron_runs import CronRuns, cron_of
from oarlock.runtime.kubernetes.in_cluster import InCluster
from oarlock.runtime.kubernetes.objects import CRON_JOBS, JOBS, Object, annotations_of, labels_of, timestamp
from oarlock.runtime.kubernetes.watch import Watch
from oarlock.runtime.workflows.cluster.cron_runs import runs_of

_SCHEDULED = "batch.kubernetes.io/cronjob-scheduled-timestamp"


def start_due_run(api: Api, cron_job: Object, runs: CronRuns, scheduled_at: float) -> str | None:
    """Return the run that was started, if any. The controller's clock gave `scheduled_at`, and may be ahead of ours."""
    cron = cron_of(cron_job)
    if cron.last_tick:  # The pod before this one may have died between recording its run and releasing it.
        runs.children()
        runs.release(run_name(cron.name, int(cron.last_tick)))
    if cron.has_expired(max(time.time(), scheduled_at)):
        api.patch(cron_job, {"spec": {"suspend": True}})
    step = advance(runs, clock=lambda: max(time.time(), scheduled_at))
    return next((each.name for each in step.actions if isinstance(each, StartChild)), None) if step else None


def keep_history_limit(api: Api, runs: CronRuns, run: str, created: float) -> None:
    """Stay until the run has finished, if that will make one too many."""
    watch = Watch(api, {runs.kind: runs.selector})
    while True:
        is_running = any(child.name == run and not child.finished for child in runs.children())
        step = advance(
            runs, clock=lambda: created
        )  # No tick is due by this clock, since later ones have their own pods.
        if not (is_running and step and step.awaits_children):
            return
        watch.wait(300)
        time.sleep(0.5)


def main(name: str, run: str | None = None) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    api = Api(access := InCluster(), access.namespace)
    cron_job, own_job = api.get(CRON_JOBS, name), api.get(JOBS, os.environ["OARLOCK_ROOT"])
    if not cron_job or not own_job or labels_of(cron_job)[keys.CRON_ID] != labels_of(own_job)[keys.CRON_ID]:
        return
    api.patch(own_job, {"spec": {"activeDeadlineSeconds": None}})  # It was there in case this pod never started.
    runs = runs_of(api, cron_job, {file.name: file.read_bytes() for file in Path().glob(f"{keys.RUN_KEY}*")})
    if run := run or start_due_run(api, cron_job, runs, timestamp(annotations_of(own_job).get(_SCHEDULED)) or 0):
        keep_history_limit(api, runs, run, cron_of(cron_job).created)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (BackendError, KeyError) as error:  # An unknown time zone is a KeyError.
        raise SystemExit(str(error)) from None
