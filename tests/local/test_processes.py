"""No process outlives its job, no line is lost, and no stranger is signalled."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from oarlock import Cause, Resources, State
from tests.support import FOREVER, PATIENCE, eventually, is_alive, oarlock, oarlock_json

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's adoption of orphans and its /proc")

# A child, a daemon in its own session, one that also drops its environment, and one that ignores SIGTERM.
BROOD = """
sleep 600 & echo "pid $!"
daemon='import os, time; os.fork() and os._exit(0); os.setsid(); print("pid", os.getpid(), flush=True); time.sleep(600)'
python -c "$daemon"
env -i "$(command -v python)" -c "$daemon"
(trap '' TERM; exec sleep 600) & echo "pid $!"
"""


def brood_of(local, name="job"):
    pids = eventually(lambda: len(found := [x for x in local.lines(name=name) if x.startswith("pid")]) == 4 and found)
    return [psutil.Process(int(line.split()[1])) for line in pids]


def supervisor_of(local):
    return psutil.Process(local.until_up().lead.pid).parent()


def record_of(local):
    return Path(local.client.get("job").output_dir).with_name("processes.json")


@linux_only
@pytest.mark.parametrize("verb", ["stop", "suspend", "delete"])
def test_ending_a_job_ends_every_process_that_it_started(local, verb):
    job = local.submit(BROOD + FOREVER, run={"grace_period": "0.5s"})
    processes = [*brood_of(local), supervisor := supervisor_of(local)]
    getattr(job, verb)()
    assert not any(map(is_alive, processes[:-1]))
    eventually(lambda: not is_alive(supervisor))


@linux_only
def test_a_job_that_succeeds_leaves_no_process_either(local):
    job = local.submit(BROOD + "until [ -e go ]; do sleep 0.05; done", run={"grace_period": "0.5s"})
    processes = brood_of(local)
    Path("go").touch()
    job.wait(timeout=PATIENCE)
    assert not any(map(is_alive, processes))


def test_stopping_loses_no_line_even_from_a_child_that_outlives_its_shell(local):
    program = """
import itertools, signal, time
stopped = []
signal.signal(signal.SIGTERM, lambda *_: stopped.append(True))
print("up")
for number in itertools.takewhile(lambda _: not stopped, itertools.count()):
    print(number)
    time.sleep(0.0005)
time.sleep(1.5)
print("x" * 300_000)
print("last was", number)
"""
    Path("talk.py").write_text(program)
    job = local.submit("python talk.py; echo unreachable")
    local.until_line("100")
    job.stop()
    _, *numbers, long, last = local.lines()
    assert numbers == [str(number) for number in range(int(last.split()[-1]) + 1)]
    assert len(long) == 300_000


def test_output_that_trails_the_command_is_kept(local):
    local.run("exec > >(sleep 0.2; cat); echo through a pipe", shell="bash")
    assert local.lines() == ["through a pipe"]


def test_stop_can_cut_the_grace_period_short(local):
    job = local.submit(f"trap '' TERM; {FOREVER}", run={"grace_period": "1h"})
    local.until_up()
    assert job.stop(grace=0).lead.signal == "SIGKILL"


def test_replicas_do_not_inherit_signals_that_the_submitter_ignored(local):
    def ignore():
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)

    oarlock("submit", "jax", "--name=job", "--grace-period=1h", FOREVER, preexec_fn=ignore)
    local.until_up()
    assert local.client.stop("job").lead.signal == "SIGTERM"


def test_the_memory_limit_counts_child_processes(local):
    hog = "python -c \"import time; held = b'x' * 60 * 2**20; time.sleep(600)\""
    failure = local.run(f"{hog} & {hog} & {hog} & wait", resources=Resources(memory="150Mi")).failure
    assert failure.cause is Cause.OUT_OF_MEMORY
    assert "limit is 150Mi" in failure.message


@linux_only
def test_the_memory_limit_counts_pages_shared_by_forks_once(local):
    program = "import os, time; held = b'x' * 100 * 2**20; os.fork(); os.fork(); time.sleep(1.5)"
    assert local.run(["python", "-c", program], resources=Resources(memory="250Mi")).state is State.SUCCEEDED


@linux_only
def test_a_killed_supervisor_means_a_failed_job_and_the_next_command_ends_the_leftovers(local):
    local.submit(BROOD + FOREVER, run={"retry": 3})
    processes, record = brood_of(local), record_of(local)
    supervisor = supervisor_of(local)
    eventually(lambda: all(str(each.pid) in json.loads(record.read_text())["started"] for each in processes))
    supervisor.kill()
    eventually(lambda: not is_alive(supervisor))
    assert all(map(is_alive, processes))
    (job,) = oarlock_json("list")
    assert (job["status"], job["failure"]["cause"]) == ("FAILED", "SupervisorLost")
    assert "supervisor was killed" in job["reason"]
    assert not any(map(is_alive, processes))


def test_a_wait_notices_that_the_supervisor_has_died(local):
    job = local.submit(FOREVER)
    doomed = [supervisor_of(local)]
    status = job.wait(timeout=PATIENCE, check=False, progress=lambda _: doomed and doomed.pop().kill())
    assert status.failure.cause is Cause.SUPERVISOR_LOST


def test_a_supervisor_told_to_end_stops_its_replicas_first(local):
    job = local.submit("trap 'echo saved; exit' TERM; echo up; sleep 600 & wait")
    supervisor_of(local).terminate()
    assert "SIGTERM" in job.wait(timeout=PATIENCE, check=False).reason
    assert local.lines()[-1] == "saved"


@pytest.mark.parametrize("restarted", [False, True])
def test_a_reused_process_id_gets_no_signal(local, restarted):
    """The fault is injected into the job's record: it names a stranger's id, or another boot."""
    local.submit(FOREVER)
    supervisor, record = supervisor_of(local), record_of(local)
    supervisor.kill()
    eventually(lambda: not is_alive(supervisor))
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as stranger:
        try:
            started = psutil.Process(stranger.pid).create_time() - (
                psutil.boot_time() if sys.platform == "linux" else 0
            )
            known = json.loads(record.read_text())
            known["started"] = {stranger.pid: round(started if restarted else started - 1, 2)}
            record.write_text(json.dumps(known | {"boot": "an earlier boot"} if restarted else known))
            status = local.client.get("job")
            assert status.state is State.FAILED
            assert ("the machine restarted" in status.reason) == restarted
            assert stranger.poll() is None
        finally:
            stranger.kill()


def test_the_supervisor_is_no_child_of_the_submitter(local):
    local.submit(FOREVER)
    supervisor = supervisor_of(local)
    assert supervisor.ppid() != os.getpid()
    assert os.getsid(supervisor.pid) != os.getsid(0)
