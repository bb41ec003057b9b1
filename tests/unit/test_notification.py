"""What a notification says, how it is delivered, and when a driver sends it."""

import socket
import ssl
import subprocess
import sys
from contextlib import suppress

import pytest

from oarlock import Cause, Job, Placement, Role, RunPolicy, State
from oarlock.backends.kubernetes import modes
from oarlock.core.notification import Ending, document, last_metrics
from oarlock.core.text import MASKED_URL
from oarlock.runtime.driver.notifier import Notifier
from oarlock.runtime.kubernetes.objects import name_of
from oarlock.runtime.webhook import Delivery, metrics_in
from tests.support import PATIENCE, need_program
from tests.unit.memory_cluster import Killed, MemoryCluster
from tests.webhook import HANG_UP, SECRET, SILENCE, Webhook

URL = "https://127.0.0.1:9/hunter2"


@pytest.fixture
def hook():
    with Webhook() as server:
        yield server


def said(message="", metrics=None, **fields):
    return document(Ending("a", "1", "job", **{"state": State.FAILED, **fields}, message=message), metrics or {}, URL)


def test_the_text_says_all_that_matters():
    body = said("worker-0 died", {"loss": 0.5}, cause=Cause.ERROR, duration=200, namespace="team")
    assert body["text"] == "Job a in team failed after 3m20s (Error).\n`worker-0 died`\nLast metrics: `loss=0.5`"
    assert said(state=State.SUCCEEDED)["text"] == "Job a succeeded."


@pytest.mark.parametrize(
    ("logged", "shown"),
    [
        ("<!channel> & <@U1>", "&lt;!channel&gt; &amp; &lt;@\u200bU1&gt;"),
        ("@everyone, says me@host", "@\u200beveryone, says me@host"),
        ("` [a](b) `", "' [a](b) '"),
        ("a\n\x1b[31mb", "a b"),
        (f"cannot reach {URL}", "cannot reach ***"),
        ("HF_TOKEN=abc", "HF_TOKEN=***"),
    ],
)
def test_text_from_a_log_stays_text(logged, shown):
    assert said(logged)["text"] == f"Job a failed.\n`{shown}`"


def test_the_text_escapes_and_limits_the_metrics_and_the_document_has_all():
    body = said(metrics={"<!here>": float("nan")} | {f"m{at}": at for at in range(10)})
    assert body["text"].endswith("`&lt;!here&gt;=NaN, m0=0, m1=1, m2=2, m3=3, m4=4, m5=5, m6=6` and 3 more")
    assert (len(body["metrics"]), body["metrics"]["<!here>"]) == (11, "NaN")


@pytest.mark.parametrize(
    ("lines", "patterns", "metrics"),
    [
        ([b"step=1 loss=3 acc=0.1\n", b"step=2 loss=2\r\n", b"\xff done"], [], {"loss": 2, "acc": 0.1}),
        ([b"batch_size=32\n", b"step=1 loss=3\n"], [], {"loss": 3}),
        ([b"step=1 loss=3\rstep=2 loss=1\r"], [], {"loss": 1}),
        ([b"it costs 4\n", b"it costs 5\n"], [r"costs (?P<price>\d)"], {"price": 5}),
        ([], [], {}),
    ],
)
def test_the_last_metrics(lines, patterns, metrics):
    assert last_metrics(lines, patterns) == metrics


def test_a_pattern_that_never_finishes_costs_only_the_metrics(monkeypatch):
    monkeypatch.setattr("oarlock.runtime.webhook._METRICS_CPU_SECONDS", 0.05)
    assert metrics_in([b"step=1 loss=1", b"a" * 100], ["(?P<x>(a+)+)b"]) == {}


def deliver(url, timeout=PATIENCE):
    delivery = Delivery(url, {"text": "é"}, pauses=(0, 0), timeout=timeout)
    assert delivery.wait(PATIENCE)
    assert SECRET not in delivery.report and "127.0.0.1" not in delivery.report
    return delivery.report


@pytest.mark.parametrize(
    ("answers", "posts", "report"),
    [
        ([204], 1, "was sent"),
        ([500, 429, 200], 3, "was sent"),
        ([HANG_UP, 200], 2, "was sent"),
        ([503], 3, "failed after 3 attempts to send it: the server answered 503"),
        ([404], 1, "failed after 1 attempt to send it: the server answered 404"),
        ([302], 1, "a redirect, which is not followed"),
    ],
)
def test_only_a_failure_that_may_pass_is_tried_again(hook, answers, posts, report):
    hook.answers = answers
    assert report in deliver(hook.url)
    assert [(post.headers["Content-Type"], post.body) for post in hook.posts] == [
        ("application/json", {"text": "é"})
    ] * posts


def test_a_server_that_takes_the_request_and_is_silent_gets_no_second(hook):
    hook.answers = [SILENCE]
    assert "after 1 attempt to send it: the server took it" in deliver(hook.url, timeout=1)


def test_a_closed_port_is_tried_again():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        report = deliver(f"http://127.0.0.1:{closed.getsockname()[1]}/{SECRET}")
    assert report.endswith("after 3 attempts to send it: the connection failed (Connection refused).")


def test_the_url_of_a_dry_run_is_not_contacted(hook, monkeypatch):
    monkeypatch.setenv("https_proxy", hook.url)  # Even a mistake then stays on this machine.
    assert deliver(MASKED_URL).startswith("No notification was sent")


def test_a_login_in_the_url_becomes_a_header(hook):
    deliver(hook.url.replace("//", "//me:p%40@") + "?a=b#c")
    assert [(post.path, post.headers["Authorization"]) for post in hook.posts] == [(f"/{SECRET}?a=b", "Basic bWU6cEA=")]


def test_the_proxy_variable_is_honoured(hook, monkeypatch):
    monkeypatch.setenv("http_proxy", hook.url)
    deliver("http://127.0.0.1:9/a")
    assert [post.path for post in hook.posts] == ["http://127.0.0.1:9/a"]


def test_https_needs_a_trusted_certificate(monkeypatch):
    need_program("openssl")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1 -keyout key -out crt"
    subprocess.run(["openssl", *request.split()], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("crt", "key")
    with Webhook(tls=tls) as hook:
        assert "certificate is not trusted" in deliver(hook.url)
        monkeypatch.setenv("SSL_CERT_FILE", "crt")
        assert ("was sent" in deliver(hook.url), len(hook.posts)) == (True, 1)


class NotifyingCluster(MemoryCluster):
    def __init__(self, url, run=None, **fields):
        self.url, roles = url, {"master": Role(), "worker": Role()}
        fields |= {"roles": roles, "run": RunPolicy(**run or {}), "notify": url}
        super().__init__(Job(name="job", kind="pytorchjob", command="true", image="image", **fields))

    def replace_driver(self):
        super().replace_driver()
        self.driver.notifier = Notifier(self, self.url, [])

    def run(self, steps=6):
        status = super().run(steps)
        self.driver.notifier.finish(lambda: False)
        return status


def succeed(cluster):
    for replica in ("worker-0", "master-0"):
        cluster.exit(cluster.pod(replica), 0)


def lose_a_peer(cluster):
    cluster.exit(cluster.pod("master-0"), 0)
    cluster.run()
    cluster.exit(cluster.pod("worker-0"), 3)


def stop(cluster):
    objects = cluster.job_objects()
    cluster.patch(cluster.root, modes.mode_of(objects).stop_patch(objects))


@pytest.mark.parametrize(
    ("fields", "event", "state"),
    [
        ({"run": {"clean_task_policy": "All"}}, succeed, "SUCCEEDED"),
        ({}, lose_a_peer, "SUCCEEDED"),
        ({}, lambda cluster: cluster.exit(cluster.pod("master-0"), 0), "SUCCEEDED"),
        ({}, lambda cluster: cluster.exit(cluster.pod("worker-0"), 3), "FAILED"),
        ({}, lambda cluster: cluster.remove(cluster.pod("worker-0")), "FAILED"),
        ({"run": {"running_timeout": "1m"}}, lambda cluster: None, "FAILED"),
        ({}, stop, "STOPPED"),
    ],
)
def test_a_driver_says_what_the_status_says(hook, fields, event, state):
    cluster = NotifyingCluster(hook.url, **fields)
    cluster.run()
    cluster.logs[name_of(cluster.pod("master-0"))] = ["step=1 loss=0.5"]
    event(cluster)
    cluster.run()
    cluster.now += 61
    check_one_post_that_agrees(hook, cluster.run(), state)
    assert hook.first()["metrics"] == {"loss": 0.5}


@pytest.mark.parametrize("refusal", [None, (422, "spec is invalid"), (403, "exceeded quota: small")])
def test_a_driver_tells_of_a_job_whose_pods_never_start(hook, refusal):
    cluster = NotifyingCluster(hook.url, {"starting_timeout": "1m"}, placement=Placement(selector={"no": "node"}))
    cluster.refusal = refusal
    cluster.run()
    cluster.now += 61
    check_one_post_that_agrees(hook, cluster.run(), "FAILED")


def check_one_post_that_agrees(hook, status, state):
    (body,) = (post.body for post in hook.posts)
    cause = status.failure.cause if status.failure else None
    assert (body["state"], body["cause"], body["message"]) == (state, cause, status.reason) and status.state == state
    assert body["duration"] == pytest.approx(status.duration, abs=0.01)


@pytest.mark.parametrize("write", range(4))
def test_a_driver_that_dies_before_it_sends_leaves_that_to_the_next_and_no_later_one_repeats_it(hook, write):
    cluster = NotifyingCluster(hook.url)
    cluster.run()
    succeed(cluster)
    cluster.writes_left = write
    with suppress(Killed):
        MemoryCluster.run(cluster)
        cluster.writes_left = None
        cluster.run()
    for _ in range(2):
        cluster.replace_driver()
        cluster.run()
    assert [post.body["state"] for post in hook.posts] == ["SUCCEEDED"]


def test_a_job_has_ended_while_its_driver_still_waits_for_the_server(hook):
    hook.answers = [SILENCE]
    cluster = NotifyingCluster(hook.url)
    cluster.run()
    succeed(cluster)
    cluster.driver.cache.list_all()
    assert cluster.driver.step() is State.SUCCEEDED
    assert (hook.first()["state"], cluster.status().state) == ("SUCCEEDED", State.SUCCEEDED)
    assert "conditions" not in cluster.root["status"]


@pytest.mark.parametrize("module", ["backends.local.supervisor.loop", "runtime.driver.__main__", "cli.commands.submit"])
def test_nothing_of_this_is_loaded_until_a_job_asks_for_it(module):
    program = f"import sys, oarlock.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert f"oarlock.{module}" in loaded
    assert [name for name in loaded if "notif" in name or "webhook" in name or name == "urllib.request"] == []
