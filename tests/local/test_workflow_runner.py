"""A local workflow's runner, at the moments that a real kill would hit only by luck."""

import os
from contextlib import closing
from pathlib import Path

import pytest

from oarlock import State
from oarlock.backends.local.control import spawn_supervisor
from oarlock.backends.local.state.store import Store
from oarlock.backends.local.state.workflow_table import WorkflowTable
from oarlock.backends.local.workflows.site import LocalSite
from oarlock.runtime.workflows.runner import Runner
from oarlock.runtime.workflows.studies import Studies
from tests.support import write_files
from tests.workflows import run_sweep, start_sweep


def test_a_child_that_was_stored_and_had_no_supervisor_yet_runs_all_the_same(local, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr("oarlock.backends.local.supervisor.leftovers.spawn_workflow_runner", lambda *_: None)
        patched.setattr("oarlock.backends.local.submission.spawn_supervisor", die)
        start_sweep(local, "echo {{x}} >>ledger; echo loss=1", {"x": "1,2"})
        store = Store(Path(os.environ["OARLOCK_HOME"], "state"))
        site = LocalSite(store, WorkflowTable(store).find("job"), obeys_quit=True)
        with closing(site), pytest.raises(KeyboardInterrupt):
            Runner(site, Studies()).run()
        assert local.client.get("job-t1").state is State.FAILED
    assert [trial.state for trial in local.client.sweeps.wait("job").trials] == ["SUCCEEDED"] * 2
    assert Path("ledger").read_text() == "1\n2\n"


def test_a_trial_whose_job_is_made_again_is_scored_by_the_new_one(local, monkeypatch):
    held = []

    def hold_the_first(folder, lock):
        if held:
            return spawn_supervisor(folder, lock)
        return held.append(os.dup(lock.descriptor))

    def lose_the_supervisor():
        os.close(held[0])
        del site.wait

    monkeypatch.setattr("oarlock.backends.local.supervisor.leftovers.spawn_workflow_runner", lambda *_: None)
    monkeypatch.setattr("oarlock.backends.local.submission.spawn_supervisor", hold_the_first)
    start_sweep(local, "echo loss={{x}}", {"x": "7"})
    store = Store(Path(os.environ["OARLOCK_HOME"], "state"))
    with closing(site := LocalSite(store, WorkflowTable(store).find("job"), obeys_quit=True)):
        site.wait = lose_the_supervisor
        Runner(site, Studies()).run()
    assert local.client.sweeps.best("job").value == 7


def test_a_runner_that_crashes_fails_its_sweep_and_names_its_log(local, monkeypatch):
    monkeypatch.setenv(
        "PYTHONPATH", str(write_files("broken", {"optuna.py": "raise RuntimeError('broken')"}).absolute())
    )
    sweep = run_sweep(local, "echo loss={{x}}", {"x": "1..9"}, method="tpe")
    assert (sweep.state, sweep.reason_code) == (State.FAILED, "RunnerCrashed")
    assert "RuntimeError: broken" in Path(sweep.reason.rpartition("see ")[2]).read_text()
