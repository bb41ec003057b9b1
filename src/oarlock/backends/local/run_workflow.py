"""The runner of one sweep or pipeline: `python -m oarlock.backends.local.run_workflow STATE ID`.

It inherits the lock on the workflow's folder. The first process only starts the second again if that one is killed. If
both are, the next command finds the lock free.
"""

import os
import signal
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import oarlock.backends.local.loaded_early  # noqa: F401
from oarlock.backends.local.state.store import Store
from oarlock.backends.local.state.workflow_table import WorkflowTable
from oarlock.backends.local.workflows.site import LocalSite
from oarlock.core.reasons import Code, Reason
from oarlock.runtime.workflows.runner import Runner
from oarlock.runtime.workflows.studies import Studies


def run(store: Store, key: str, error: Reason | None) -> None:
    if workflow := WorkflowTable(store).with_id(key):
        if workflow.needs_optuna and not find_spec("optuna"):
            error = Reason(Code.NO_OPTUNA)
        Runner(LocalSite(store, workflow, obeys_quit=True), Studies(), error).run()


def main(state: str, key: str) -> None:
    # A shell makes its background commands ignore these signals, and the children would inherit that.
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    crash = None
    while pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if code == 0 or (code > 0 and crash):
            return
        if code > 0:  # It would only crash again, so the next one stops the children and fails the workflow.
            crash = Reason.of(Code.RUNNER_CRASHED, log=str(Store(Path(state)).workflow_folder(key).supervisor_log))
        time.sleep(0.1)
    run(Store(Path(state)), key, crash)


if __name__ == "__main__":
    main(*sys.argv[1:])
