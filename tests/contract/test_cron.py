"""Crons, on real ticks. A cluster's come once a minute, so one test watches several crons at once."""

import time
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from oarlock import JobExistsError, JobNotFoundError, JobStateError, Schedule, State
from tests.schedules import NEVER, tick_of
from tests.support import FOREVER, eventually, oarlock, oarlock_json, write_files


def schedule(site, name, command, cron=None, run=None, fields=None, **settings):
    run = {"grace_period": "1s", **(run or {})}
    return site.submit(
        command, name=name, schedule=Schedule(cron=cron or site.schedule, **settings), run=run, **fields or {}
    )


@pytest.mark.timeout(600)
def test_the_policies_the_deadline_the_history_limit_and_suspension(site):
    crons, every = site.client.crons, site.period / 20
    for policy in ("Allow", "Forbid", "Replace"):
        peers = {"master": 1, "worker": 1} if policy == "Allow" else {}
        command = f'echo "$OARLOCK_JOB $MASTER_ADDR:$MASTER_PORT"; {FOREVER}'
        schedule(site, policy.lower(), command, concurrency_policy=policy, fields=peers)
    schedule(site, "limited", "echo $OARLOCK_JOB", history_limit=1)
    schedule(site, "paused", "true", run={"suspend": True})
    last = (time.time() + 3) // site.period * site.period + site.period
    deadline = datetime.fromtimestamp(last + site.period - 1, UTC).isoformat()
    schedule(site, "ending", "true", deadline=deadline, time_zone="Asia/Kathmandu")

    first = eventually(lambda: [run for run in site.runs("limited") if run.state.finished], every)[0]
    assert site.lines(name=first.name) == [first.name]
    assert (site.runs("paused"), crons.get("paused").next_runs) == ((), ())
    resumed = time.time()
    crons.resume("paused")

    one, two = eventually(lambda: runs[:2] if len(runs := site.runs("allow")) > 1 else None, every)
    crons.suspend("allow")
    addresses = [
        {site.until_line(f"{run.name} ", each.name, run.name).split()[1] for each in run.replicas} for run in (one, two)
    ]
    assert [len(each) for each in addresses] == [1, 1] and addresses[0] != addresses[1]
    assert {site.until_up(run.name).cron for run in (one, two)} == {"allow"}

    assert "Forbid" in eventually(lambda: crons.get("forbid").note, every)
    assert len(site.runs("forbid")) == 1

    replaced, _ = eventually(lambda: runs[:2] if len(runs := site.runs("replace")) > 1 else None, every)
    crons.suspend("replace")
    assert "policy is Replace" in site.until_state(State.STOPPED, replaced.name).reason
    assert "up" in site.lines(name=replaced.name)

    eventually(lambda: site.runs("limited")[-1].name != first.name, every)
    crons.suspend("limited")
    (kept,) = eventually(lambda: runs if len(runs := site.runs("limited")) == 1 else None, every)
    assert kept.state is State.SUCCEEDED and tick_of(kept) > tick_of(first)

    assert tick_of(eventually(lambda: site.runs("paused"), every)[0]) > resumed
    eventually(lambda: time.time() > last + site.period + site.settling)
    ended = crons.get("ending")
    assert (ended.expired, ended.next_runs, tick_of(ended.runs[0]), ended.last_scheduled_at) == (True, (), last, last)
    with pytest.raises(JobStateError, match="passed its deadline"):
        crons.run("ending")
    for cron in crons.list():
        assert all(tick_of(newer) - tick_of(older) >= site.period for newer, older in pairwise(cron.runs))


def test_a_run_that_is_asked_for_is_an_ordinary_job_of_the_code_as_it_was(site):
    write_files(".", {"code/a.sh": "echo first; echo ValueError: bad; exit 3"})
    line = [
        "cron",
        "jax",
        "--name=job",
        "--code=code",
        *site.flags,
        "--history-limit=1",
        "--schedule",
        NEVER,
        "sh a.sh",
    ]
    assert "job is suspended" in oarlock(*line, "--suspend").stderr
    write_files(".", {"code/a.sh": "echo second"})
    run = oarlock_json("cron", "run", "job", "--wait", code=1)["name"]
    assert site.lines(name=run)[0] == "first"
    assert "ValueError: bad" in site.client.why(run).summary
    assert [(each["name"], each["cron"]) for each in oarlock_json("list")] == [(run, "job")]
    assert site.client.job(run).schedule is None
    assert "is a cron, not a job" in oarlock("logs", "job", code=1).stderr

    assert "--replace" in oarlock(*line, code=1).stderr
    assert "job is suspended" in oarlock(*line, "--replace").stderr
    assert [each["status"] for each in oarlock_json("cron", "get", "job")["cronHistory"]] == ["Failed"]
    assert oarlock("cron", "run", "job", "--follow").stdout == "second\n"
    eventually(lambda: [each.state for each in site.runs()] == [State.SUCCEEDED])
    assert site.client.crons.job("job").schedule == Schedule(cron=NEVER, history_limit=1)
    oarlock("cron", "delete", "job")
    assert site.client.list() == site.client.crons.list() == []
    assert site.has_nothing_of_crons()


def test_a_cron_and_a_job_may_share_a_name_and_the_longest(site):
    name = "a" * 49
    handle = schedule(site, name, FOREVER, NEVER, concurrency_policy="Forbid")
    site.submit("true", name=name, run={"suspend": True}).delete()
    run = site.client.crons.run(name)
    with pytest.raises(JobStateError, match=f"Forbid, and {run.name} has not finished"):
        site.client.crons.run(name)
    with pytest.raises(JobExistsError):
        schedule(site, name, "true", NEVER)
    with pytest.raises(JobStateError, match="is a cron"):
        handle.wait()
    site.until_up(run.name)
    handle.delete()
    assert site.client.list() == []
    with pytest.raises(JobNotFoundError, match="has no cron named"):
        site.client.crons.suspend(name)
