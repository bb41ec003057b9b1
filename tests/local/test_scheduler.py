import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from oarlock import Client, Schedule, State
from tests.schedules import tick_of
from tests.support import eventually, is_alive, oarlock

EVERY_SECOND = Schedule(cron="* * * * * *", history_limit=1000)


def schedulers():
    state = f"{os.environ['OARLOCK_HOME']}/state"
    lines = ((each, each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline", "ppid"]))
    found = [each for each, line in lines if line[2:5] == ["-m", "oarlock.backends.local.scheduler", state]]
    pids = {each.pid for each in found}
    return [each for each in found if each.info["ppid"] not in pids]  # A child looks like it until it has exec'd.


def started():
    return Path("log").read_text().split() if Path("log").exists() else []


def test_one_starts_on_demand_and_exits_when_no_schedule_is_left(local):
    jobs = [local.job("true", name=f"job-{number}", schedule=Schedule(cron="@yearly")) for number in range(6)]
    with ThreadPoolExecutor() as pool:
        handles = list(pool.map(lambda job: Client().submit(job), jobs))
    (scheduler,) = eventually(schedulers)
    for handle in handles[1:]:
        handle.delete()
    assert is_alive(scheduler)
    local.client.crons.suspend("job-0")
    eventually(lambda: not schedulers())
    local.client.crons.resume("job-0")
    eventually(schedulers)
    shutil.rmtree(os.environ["OARLOCK_HOME"])
    local.client = Client()
    eventually(lambda: not schedulers())


def test_after_a_crash_the_next_command_revives_it_and_missed_ticks_are_one_run(local):
    local.submit("echo $OARLOCK_JOB >>log", schedule=EVERY_SECOND)
    eventually(started)
    (scheduler,) = schedulers()
    scheduler.kill()
    eventually(lambda: not is_alive(scheduler))
    killed = time.time()
    time.sleep(4)
    revived = time.time()
    oarlock("list")
    eventually(lambda: int(started()[-1].rpartition("-")[2]) > revived)
    assert sum(killed < tick_of(run) <= revived for run in local.runs()) <= 1


def test_no_tick_runs_twice_however_often_it_is_killed(local):
    local.submit("echo $OARLOCK_JOB >>log", schedule=Schedule(cron="* * * * * *", history_limit=0))
    for delay in (0.002, 0.005, 0.01, 0.02, 0.05):  # After a tick, so while it is starting a run.
        before = len(started())
        eventually(lambda before=before: local.client.crons.list() and len(started()) > before)
        scheduler = eventually(lambda: local.client.crons.list() and schedulers())[0]
        time.sleep(1 - time.time() % 1 + delay)
        scheduler.kill()
    assert len(set(started())) == len(started()) >= 5


def test_runs_get_the_environment_and_folder_that_the_cron_was_made_in(local, monkeypatch):
    monkeypatch.setenv("A", "then")
    local.submit("echo $A $PWD", schedule=Schedule(cron="@yearly"))
    here = Path.cwd()
    monkeypatch.setenv("A", "now")
    monkeypatch.chdir("/")
    name = local.client.crons.run("job").name
    local.client.wait(name)
    assert local.lines(name=name) == [f"then {here}"]


def test_a_run_that_cannot_start_is_noted_and_one_whose_folder_is_gone_fails(local):
    Path("folder").mkdir()
    local.submit("true", name="lost", working_dir="folder", schedule=Schedule(cron="@yearly"))
    Path("folder").rmdir()
    assert local.client.wait(local.client.crons.run("lost").name, check=False).state is State.FAILED
    local.submit("true", schedule=EVERY_SECOND, run={"suspend": True})
    next(Path(os.environ["OARLOCK_HOME"]).glob("state/crons/job.*/environ")).unlink()
    local.client.crons.resume("job")
    assert "environ: No such file" in eventually(lambda: local.client.crons.get("job").note)
