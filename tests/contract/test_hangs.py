"""Stacks on demand, and the stall timeout."""

from oarlock import Cause, State
from tests.hanging import ODD_ONE, ODD_ONE_OUT
from tests.support import PATIENCE, eventually, oarlock, oarlock_json

HANG = ["python", "-c", ODD_ONE_OUT]


def test_stacks_name_the_odd_replica_and_the_job_goes_on(site):
    job = site.submit(HANG, master=1, worker=2)
    site.until_up()
    eventually(lambda: job.why(stacks=True).summary == f"{ODD_ONE}.")
    lines = oarlock("why", "job", "--stacks").stdout.splitlines()
    assert lines[0] == f"{ODD_ONE}."
    assert lines[lines.index("master-0 and worker-1:") + 1] == "  exchange (<string>:8)"
    odd, usual = oarlock_json("why", "job", "--stacks")["stacks"]
    assert (odd["processes"], odd["frames"][0]["function"], usual["count"]) == (["worker-0"], "fetch_batch", 2)
    assert [(each.state, each.restarts) for each in job.get().replicas] == [(State.RUNNING, 0)] * 3
    assert site.lines("worker-0") == ["up"]


def test_processes_that_give_no_stack_are_named_and_left_alone(site):
    fragile = "import signal, time; signal.signal(signal.SIGURG, lambda *_: print('hit')); print('up'); time.sleep(600)"
    roles = {
        "chief": f'python -Iu -c "{fragile}"',
        "worker": "echo up; sleep 600",
        "evaluator": "python -c \"import os; print('up'); os.execlp('sleep', 'sleep', '600')\"",
    }
    job = site.submit(kind="tfjob", **roles)
    site.until_up()
    why = eventually(lambda: "worker-0 and evaluator-0: no Python" in str(why := job.why(stacks=True)) and why)
    assert why.stacks == ()
    assert any("chief-0 (process " in each and "hook was not loaded" in each for each in why.details)
    assert [each.state for each in job.get().replicas] == [State.RUNNING] * 3
    assert site.lines("chief-0") == ["up"]


def test_the_hook_can_be_turned_off(site):
    command = 'echo "up $PYTHONPATH"; python -c "import time; time.sleep(600)"'
    job = site.submit(command, env={"OARLOCK_STACKS": "False", "PYTHONPATH": "/own"})
    site.until_up()
    assert site.lines() == ["up /own"]
    assert "OARLOCK_STACKS=0" in job.why(stacks=True).details[-1]


def test_a_stall_keeps_its_stacks_and_is_retried(site):
    job = site.submit(HANG, master=1, worker=2, run={"stall_timeout": f"{site.settling + 3}s", "retry": 1})
    status = job.wait(timeout=PATIENCE)
    (failure,) = status.failures
    assert (status.attempt, failure.cause, failure.replica) == (2, Cause.STALLED, "worker-0")
    assert failure.message.endswith(f": {ODD_ONE}")
    assert failure.last_lines == ("up",)
    assert [each.processes for each in job.why(stacks=True).stacks] == [("worker-0",), ("master-0", "worker-1")]


def test_one_progress_bar_keeps_a_job_from_stalling_until_it_stops(site):
    bar = "for each in $(seq 40); do printf '\\r%s' $each; sleep 0.3; done; echo; echo done; sleep 600"
    status = site.run(master="sleep 600", worker=bar, run={"stall_timeout": "5s"})
    assert (status.failure.cause, status.failure.message) == (Cause.STALLED, "no replica printed for 5s")
    assert "done" in site.lines("worker-0")
