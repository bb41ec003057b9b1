"""--notify, against a real HTTP server. tests/unit/test_notification.py has the tables of cases."""

import json
from pathlib import Path

import psutil
import pytest

from oarlock import Cause, Schedule, State, Sync
from tests.cluster.support import IMAGE, ClusterSite
from tests.support import FOREVER, PATIENCE, eventually, oarlock
from tests.webhook import SECRET, SILENCE, Webhook

NODE_ADDRESS = "10.250.0.1"  # Cluster tests run on the first node's network.
SENT = "The notification was sent."


@pytest.fixture
def hook(site):
    with Webhook(NODE_ADDRESS if isinstance(site, ClusterSite) else "127.0.0.1") as server:
        yield server


def report(site, name="job"):
    """Wait until the sender has finished, and return what it says."""
    (event,) = eventually(lambda: [each for each in site.client.events(name) if each.reason == "Notification"])
    assert event.warning == (event.message != SENT)
    return event.message


def check_agrees(body, status):
    cause = status.failure.cause if status.failure else None
    expected = {"name": status.name, "uid": status.uid, "kind": status.kind, "namespace": status.namespace}
    expected |= {"state": status.state, "cause": cause, "message": status.reason, "attempt": status.attempt}
    assert {key: body[key] for key in expected} == expected
    assert body["duration"] == pytest.approx(status.duration, abs=0.01)


def test_a_success_is_posted_with_the_leads_last_metrics_and_the_url_is_shown_nowhere(site, hook):
    lead = "echo step=1 loss=0.5; echo step=2 loss=0.25; echo 'it costs 7 coins'"
    flags = ("--name=job", "--workers=2", "--notify", hook.url, r"--metric-pattern=costs (?P<price>\d+)", *site.flags)
    submitted = oarlock("submit", "pytorchjob", *flags, f"if [ $RANK = 0 ]; then {lead}; else echo step=3 loss=9; fi")
    body = hook.first()  # No client is attached meanwhile.
    check_agrees(body, status := site.client.get("job"))
    assert (status.state, body["metrics"]) == (State.SUCCEEDED, {"loss": 0.25, "price": 7})
    assert "succeeded" in body["text"] and "loss=0.25" in body["text"]
    assert (report(site), [post.path for post in hook.posts]) == (SENT, [f"/{SECRET}"])

    shown = [submitted, *(oarlock(*line.split()) for line in ("get job -e -o json", "list -o json", "why job"))]
    texts = [done.stdout + done.stderr for done in shown]
    if isinstance(site, ClusterSite):
        texts += [json.dumps(site.objects("jobs,pods,configmaps,services")), site.kubectl("logs", "job/job")]
        assert SENT in texts[-1]
    assert SECRET not in "".join(texts)
    assert site.client.job("job").notify == hook.url


def test_a_failure_is_posted_after_the_last_attempt_alone(site, hook):
    command = "echo epoch=1 loss=$OARLOCK_ATTEMPT; echo 'ModuleNotFoundError: No module named <!here>'; exit 1"
    status = site.run(command, kind="job", notify=hook.url, run={"retry": 1})
    check_agrees(body := hook.first(), status)
    assert (body["cause"], body["attempt"], body["metrics"]) == (Cause.MISSING_MODULE, 2, {"loss": 2})
    assert "&lt;!here&gt;" in body["text"]
    assert (report(site), len(hook.posts)) == (SENT, 1)


def test_a_failure_before_any_replica_starts_is_posted(site, hook):
    if isinstance(site, ClusterSite):
        step = {"name": "first", "image": IMAGE, "imagePullPolicy": "IfNotPresent", "command": ["false"]}
        fields = {"template": {"spec": {"initContainers": [step]}}}
    else:
        fields = {"sync": Sync(source=str(Path.cwd()))}  # It is no repository.
    status = site.run("true", kind="job", notify=hook.url, **fields)
    check_agrees(body := hook.first(), status)
    assert (body["state"], body["cause"], body["metrics"]) == ("FAILED", Cause.SETUP, {})


def test_a_stop_is_posted_and_a_suspension_is_not(site, hook):
    job = site.submit(f"echo epoch=1 loss=$OARLOCK_ATTEMPT; {FOREVER}", kind="job", notify=hook.url)
    site.until_up()
    job.suspend()
    job.resume()
    site.until_up()
    status = job.stop()
    check_agrees(body := hook.first(), status)
    assert (body["state"], body["attempt"], body["metrics"]) == ("STOPPED", 2, {"loss": 2})
    assert report(site) == SENT
    job.stop()
    job.delete()
    assert len(hook.posts) == 1


def test_deleting_a_running_job_is_posted_as_a_stop_even_if_the_server_never_answers(site, hook):
    hook.answers = [SILENCE]
    job = site.submit(FOREVER, kind="job", notify=hook.url)
    site.until_up()
    job.delete()
    assert (hook.first()["state"], site.client.list()) == ("STOPPED", [])


def test_a_server_that_keeps_failing_changes_nothing_and_is_reported(site, hook):
    hook.answers = [503]
    status = site.run("true", kind="job", notify=hook.url)
    assert report(site) == "The notification failed after 4 attempts to send it: the server answered 503."
    after = site.client.get("job")
    assert (after.state, after.ended_at, len(hook.posts)) == (State.SUCCEEDED, status.ended_at, 4)


def test_each_run_of_a_cron_is_posted_under_its_own_name(site, hook):
    site.submit("true", kind="job", notify=hook.url, schedule=Schedule(cron="@yearly"))
    run = site.client.crons.run("job")
    check_agrees(body := hook.first(), site.client.wait(run.name, timeout=PATIENCE))
    assert (body["cron"], report(site, run.name)) == ("job", SENT)
    if isinstance(site, ClusterSite):
        assert SECRET not in json.dumps(site.objects("cronjobs,configmaps", "oarlock/cron"))


@pytest.mark.local_only
def test_stopping_a_suspended_job_is_posted(site, hook):
    status = site.submit("true", kind="job", notify=hook.url, run={"suspend": True}).stop()
    check_agrees(hook.first(), status)
    assert (status.state, report(site)) == (State.STOPPED, SENT)


@pytest.mark.local_only
def test_the_command_that_finds_a_supervisor_lost_posts_that(site, hook):
    job = site.submit(FOREVER, kind="job", notify=hook.url)
    psutil.Process(site.until_up().lead.pid).parent().kill()
    status = job.wait(timeout=PATIENCE, check=False)
    check_agrees(body := hook.first(), status)
    assert (body["cause"], report(site), len(hook.posts)) == (Cause.SUPERVISOR_LOST, SENT, 1)
