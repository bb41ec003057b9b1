"""Failures, retries, restarts and deadlines, and what the status says of them."""

import pickle

import pytest

from oarlock import Cause, Elastic, JobFailedError, Resources, Role, State
from tests.failure_logs import buried
from tests.support import FOREVER, PATIENCE, eventually, local_row, states


def test_waiting_on_a_job_that_fails_at_once_raises_its_failure(site):
    """sdk#662"""
    with pytest.raises(JobFailedError, match=r"master-0 exited with code 1\n  oops") as caught:
        site.submit("echo oops; exit 1").wait(timeout=PATIENCE)
    assert pickle.loads(pickle.dumps(caught.value)).status.failure.exit_code == 1


def test_one_failed_worker_ends_the_master_and_both_logs_stay(site):
    """trainer#1579"""
    status = site.run(master=FOREVER, worker="sleep 2; echo broken; exit 1", run={"clean_task_policy": "All"})
    assert states(status) == {"master-0": "STOPPED", "worker-0": "FAILED"}
    assert (status.failure.replica, status.failure.last_lines) == ("worker-0", ("broken",))
    assert site.lines("worker-0") == ["broken"]
    assert site.lines("master-0") == ["up"]


PEERS = """
import os, socket, sys, time
port = int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    server = socket.create_server(("", port))
    peers = [server.accept()[0] for _ in range(2)]
    for peer in peers:
        peer.close()
    print("ValueError: the loss is NaN")
    time.sleep(float(sys.argv[1]))
    sys.exit(3)
while (peer := socket.socket()).connect_ex((os.environ["MASTER_ADDR"], port)):
    time.sleep(0.1)
peer.recv(1)
time.sleep(0.1)
raise ConnectionResetError(104, "Connection reset by peer")
"""


@pytest.mark.parametrize("exit_takes", ["0", local_row("0.5"), "600"])
def test_the_replica_that_failed_first_is_named_even_if_its_peers_exit_sooner(site, exit_takes):
    """jobset#466"""
    # Without a driver, Kubernetes deletes a replica that hangs, and its log can be read only until the pod has gone.
    via = "driver" if exit_takes == "600" else "jobs"
    failure = site.run(["python", "-c", PEERS, exit_takes], master=1, worker=2, via=via).failure
    assert (failure.replica, failure.cause) == ("master-0", Cause.ERROR)
    assert "the loss is NaN" in failure.message
    assert failure.last_lines == ("ValueError: the loss is NaN",)
    assert set(failure.casualties) <= {"worker-0", "worker-1"}
    assert failure.casualties or exit_takes == "0"


def test_out_of_memory_shows_in_the_list_and_the_log(site):
    """skypilot#4199"""
    hog = "import time; held = b'x' * 400 * 2**20; time.sleep(600)"
    failure = site.run(["python", "-c", hog], resources=Resources(memory="100Mi")).failure
    assert (failure.cause, failure.exit_code, failure.signal) == (Cause.OUT_OF_MEMORY, 137, "SIGKILL")
    assert "out of memory (exit code 137)" in site.client.list()[0].reason
    assert "out of memory (exit code 137)" in site.lines()[-1]
    assert "--memory" in site.client.why("job").hint


@pytest.mark.parametrize(
    ("command", "cause", "said"),
    [
        local_row("python -c 'import no_such_module'", Cause.MISSING_MODULE, "no_such_module"),
        local_row("python -m no_such_module", Cause.MISSING_MODULE, "no_such_module"),
        local_row("no-such-command --flag", Cause.MISSING_COMMAND, "no-such-command"),
        (["no-such-command", "--flag"], Cause.MISSING_COMMAND, "no-such-command"),
        local_row("python no_such_file.py", Cause.MISSING_FILE, "no_such_file.py"),
        local_row(
            "python -c 'import socket as s; a = s.create_server((\"127.0.0.1\", 0)); s.create_server(a.getsockname())'",
            Cause.PORT_IN_USE,
            "already in use",
        ),
        ("python -c 'import ctypes; ctypes.string_at(0)'", Cause.SIGNAL, "SIGSEGV"),
        local_row("python -c '1 / 0'", Cause.ERROR, "ZeroDivisionError"),
    ],
)
def test_why_knows_the_common_causes(site, command, cause, said):
    site.run(command)
    diagnosis = site.client.why("job")
    assert diagnosis.failure.cause is cause
    assert said in diagnosis.summary
    assert str(diagnosis).splitlines()[-1] == f"Try: {diagnosis.hint}"


def test_why_finds_an_error_that_other_ranks_have_pushed_far_back(site):
    program = "import sys; print(sys.argv[1]); sys.exit(1)"
    site.run(["python", "-c", program, buried("OSError: [Errno 28] No space left on device")])
    diagnosis = site.client.why("job")
    assert diagnosis.failure.cause is Cause.DISK_FULL
    assert "[rank1]: OSError: [Errno 28] No space left on device" in diagnosis.last_lines


def test_why_names_the_replicas_that_have_gone_silent(site):
    job = site.submit(master="echo up; while sleep 0.1; do echo step; done", worker="echo up; echo loading; sleep 600")
    site.until_up()
    assert job.why().silent == ()
    (silence,) = eventually(lambda: [each for each in job.why(silence=3).silent if each.replica == "worker-0"])
    assert silence.last_line == "loading"
    assert silence.since == pytest.approx(list(job.logs("worker-0"))[-1].time, abs=2)
    assert "worker-0 has been silent since" in str(job.why(silence=3))
    assert "master-0" not in str(job.why(silence=3))


def test_a_retry_starts_every_replica_afresh_with_the_same_output_folder(site):
    status = site.run(
        master='echo "attempt $OARLOCK_ATTEMPT"; until [ -e "$OARLOCK_OUTPUT_DIR/3" ]; do sleep 0.1; done',
        worker='sleep 1; cd "$OARLOCK_OUTPUT_DIR"; touch $OARLOCK_ATTEMPT; ls; [ $OARLOCK_ATTEMPT = 3 ]',
        run={"retry": 5},
    )
    assert (status.state, status.attempt, status.failure) == (State.SUCCEEDED, 3, None)
    assert [(each.attempt, each.replica) for each in status.failures] == [(1, "worker-0"), (2, "worker-0")]
    assert site.lines("worker-0") == ["1", "2", "3"]
    assert site.lines(attempt=1) == ["attempt 1"]


@pytest.mark.local_only
def test_retries_run_out(site):
    status = site.run("exit 1", run={"retry": 1})
    assert (status.state, status.attempt, status.failure.attempt) == (State.FAILED, 2, 2)


def test_a_replica_killed_from_outside_fails_the_attempt(site):
    job = site.submit(FOREVER, master=1, worker=1)
    site.until_up()
    site.kill("worker-0")
    failure = job.wait(timeout=PATIENCE, check=False).failure
    assert (failure.replica, failure.cause, failure.signal) == ("worker-0", Cause.SIGNAL, "SIGKILL")


def test_an_elastic_job_goes_on_while_it_has_its_minimum(site):
    job = site.submit(FOREVER, worker=3, elastic=Elastic(min_replicas=2, max_replicas=3))
    site.until_up()
    site.kill("worker-2")
    status = eventually(lambda: states(status := job.get())["worker-2"] == "FAILED" and status)
    assert (status.state, status.reason) == (State.RUNNING, "going on without worker-2")
    site.kill("worker-1")
    assert job.wait(timeout=PATIENCE, check=False).state is State.FAILED


def test_a_restart_policy_restarts_that_replica_alone(site):
    flaky = 'echo try >> "$OARLOCK_OUTPUT_DIR/tries"; [ $(wc -l < "$OARLOCK_OUTPUT_DIR/tries") = 3 ]'
    status = site.run(master=Role(command=flaky, restart_policy="OnFailure"), worker="echo once")
    assert (status.state, status.attempt) == (State.SUCCEEDED, 1)
    assert [replica.restarts for replica in status.replicas] == [2, 0]


@pytest.mark.parametrize(
    ("policy", "code", "restarts"),
    [
        local_row("OnFailure", 1, 2),
        local_row("Always", 0, 2),
        ("ExitCode", 137, 2),
        local_row("ExitCode", 1, 0),
        local_row("Never", 137, 0),
    ],
)
def test_every_restart_counts_toward_the_backoff_limit(site, policy, code, restarts):
    status = site.run(f"exit {code}", master=Role(restart_policy=policy), run={"backoff_limit": 2})
    assert (status.state, status.lead.restarts, status.failure.exit_code) == (State.FAILED, restarts, code)


def test_the_running_timeout_fires_with_nothing_to_prompt_it_and_is_not_retried(site):
    """trainer#3358"""
    status = site.run(FOREVER, run={"running_timeout": "3s", "retry": 3})
    assert (status.failure.cause, status.attempt) == (Cause.RUNNING_TIMEOUT, 1)
    assert status.duration >= 2
    assert status.failure.last_lines == ("up",)


def test_secrets_and_terminal_codes_in_a_log_stay_out_of_the_failure(site):
    command = r"""printf '\033]0;title\007\033[31mred\033[0m\n'; echo "env {'API_TOKEN': '$API_TOKEN'}"; exit 1"""
    status = site.run(command, env={"API_TOKEN": "hunter2"})
    assert status.failure.last_lines == ("red", "env {'API_TOKEN': ***}")
    assert "hunter2" not in repr(status)
