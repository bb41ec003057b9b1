"""The pod that a cron's CronJob starts: it starts the run that is due, if one is, and keeps the history limit.

The CronJob is only an alarm clock. What is due is decided here, by the same rules as on a user's own machine. This runs
from a ConfigMap, on the standard library alone: `python -m oarlock.backends.kubernetes.tick CRON [RUN]`. Given a run,
it starts none.
"""

import os
import signal
import sys
import time
from pathlib import Path

from oarlock.backends.kubernetes.common import record
from oarlock.backends.kubernetes.common.api import CRON_JOBS, JOBS, Api, ApiError, Changes, Object
from oarlock.backends.kubernetes.common.firing import Runs, cron_of, save
from oarlock.backends.kubernetes.common.in_cluster import InCluster
from oarlock.backends.kubernetes.common.runs import moment
from oarlock.core.cron import run_name
from oarlock.core.errors import BackendError, JobStateError

_SCHEDULED = "batch.kubernetes.io/cronjob-scheduled-timestamp"


def fire(api: Api, alarm: Object, runs: Runs, rung: float) -> str | None:
    """Returns the run that it started. `rung` is the time by the controller's clock, which may be ahead of ours."""
    cron, now = cron_of(alarm), max(time.time(), rung)
    for run, root in runs.roots().items():  # The pod before this one may have got just so far.
        if cron.last_tick and run.name == run_name(cron.name, int(cron.last_tick)):
            runs.release(root)
    if cron.has_expired(now):
        api.patch(alarm, {"spec": {"suspend": True}})
    if (tick := cron.due(now)) is None:
        return None
    name = run_name(cron.name, tick)
    try:
        runs.make_way(name)
        fresh = api.get(CRON_JOBS, cron.name)  # Stopping a run takes time.
        if not fresh or cron_of(fresh).due(max(time.time(), rung)) != tick:
            return None
        root = runs.create(name)
    except (JobStateError, ApiError) as error:
        if isinstance(error, ApiError) and error.code >= 429:
            raise
        save(api, alarm, cron.after_skip(tick, str(error)))
        return None
    save(api, alarm, cron.after_run(tick))  # Before it can start, so that no later pod starts it again.
    runs.release(root)
    return name


def keep_limit(api: Api, runs: Runs, limit: int, name: str | None) -> None:
    """Stay until that run has finished, if that would make one too many."""
    changes = Changes(api, {runs.kind: runs.selector})
    while len(left := runs.prune()) > limit and any(run.name == name and not run.finished for run in left):
        changes.wait(300)
        time.sleep(0.5)


def main(name: str, run: str | None = None) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    api = Api(access := InCluster(), access.namespace)
    alarm, own = api.get(CRON_JOBS, name), api.get(JOBS, os.environ["OARLOCK_ROOT"])
    if not alarm or not own or record.labels(alarm)[record.CRON_ID] != record.labels(own)[record.CRON_ID]:
        return
    api.patch(own, {"spec": {"activeDeadlineSeconds": None}})  # It was there in case this pod never started.
    cron = cron_of(alarm)
    runs = Runs(api, cron, b"".join(file.read_bytes() for file in sorted(Path().glob(f"{record.RUN_KEY}*"))))
    run = run or fire(api, alarm, runs, moment(record.annotations(own).get(_SCHEDULED)) or 0)
    keep_limit(api, runs, cron.history_limit, run)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (BackendError, KeyError) as error:  # An unknown time zone is a KeyError.
        raise SystemExit(str(error)) from None
