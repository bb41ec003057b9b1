"""Logs on a cluster: rotation, dropped connections, and pods that are gone."""

import base64
import json
import zlib

import pytest

from oarlock import Client, JobStateError, Mount
from oarlock.backends.kubernetes.connection.access import open_api
from oarlock.backends.kubernetes.logs.pod_log import parse_lines
from oarlock.backends.protocols import Cluster
from oarlock.runtime.kubernetes.keys import STOPPED
from oarlock.runtime.kubernetes.records import layout_of
from oarlock.runtime.kubernetes.saved_logs import LogEnd, save_logs, saved_logs
from tests.support import FOREVER, PATIENCE, eventually

pytestmark = pytest.mark.cluster

# The test cluster rotates a log at 1 MiB.
CHATTY = "for round in 1 2 3; do seq -f %0200g $((round * 6000 - 5999)) $((round * 6000)); sleep 4; done; echo end"
ALL_OF_IT = [*(f"{number:0200}" for number in range(1, 18001)), "end"]
COMPLAINT = b"unable to retrieve container logs"  # The kubelet sends that in place of a log, with status 200.


def test_a_rotated_log_is_reported_as_a_gap(cluster):
    cluster.run(CHATTY, storage=None)
    gap, *rest = cluster.lines()
    assert "lines are missing here" in gap
    assert rest == ALL_OF_IT[-len(rest) :]
    assert cluster.lines(tail=1) == ["end"]
    with pytest.raises(JobStateError, match="--storage"):
        cluster.client.cp("job")


def test_the_claim_has_the_whole_log_and_the_output_after_the_pods_are_gone(cluster):
    cluster.run(f'echo model > "$OARLOCK_OUTPUT_DIR/file"; {CHATTY}')
    assert cluster.lines() == ALL_OF_IT
    cluster.kubectl("delete", "pods", "--all")
    lines = list(cluster.client.logs("job"))
    assert [line.text for line in lines] == ALL_OF_IT
    assert lines[-1].time - lines[0].time > 8
    assert cluster.lines(tail=2) == ALL_OF_IT[-2:]
    assert cluster.client.cp("job", "file").read_text() == "model\n"
    eventually(lambda: not cluster.objects("pods"))


def test_a_log_that_went_while_no_driver_was_there_is_reported(cluster):
    job = cluster.submit(FOREVER, via="driver", storage=None)
    (replica,) = cluster.until_up().replicas
    cluster.kubectl("delete", "pods", "-l", "oarlock/part=driver")
    cluster.kubectl("delete", "pod", replica.pod, "--force")
    job.wait(timeout=PATIENCE, check=False)
    (line,) = cluster.lines()
    assert "went with its pod" in line


def test_a_log_that_went_after_the_verdict_while_no_driver_was_there_is_reported(cluster):
    go, mounts = cluster.volume / "go", [Mount(host_path=str(cluster.volume))]
    master, worker = f"echo up; until [ -e {go} ]; do sleep 0.2; done; exit 3", f'trap "" TERM; {FOREVER}'
    job = cluster.submit(
        master=master, worker=worker, via="driver", storage=None, mounts=mounts, run={"grace_period": "10m"}
    )
    cluster.until_up()
    pod = cluster.pod("worker-0")
    go.touch()
    eventually(lambda: STOPPED in cluster.kubectl("get", "pod", pod, "-o", "yaml"), 0.3)
    cluster.kubectl("delete", "pods", "-l", "oarlock/part=driver")
    cluster.kubectl("delete", "pod", pod, "--force")
    assert job.wait(timeout=PATIENCE, check=False).failure.replica == "master-0"
    (line,) = cluster.lines("worker-0")
    assert "went with its pod" in line


@pytest.mark.parametrize("answer", [[COMPLAINT], []])
def test_a_kept_log_whose_end_the_kubelet_no_longer_had_says_so(cluster, monkeypatch, answer):
    cluster.submit(FOREVER, via="driver", storage=None)
    cluster.until_up()
    (root,), (pod,) = cluster.objects("jobs"), cluster.objects("pods", "oarlock/part=replica")
    api, layout = open_api(Cluster()), layout_of(root)
    keeper = LogEnd(api, layout, pod).read()
    monkeypatch.setattr(api, "stream", lambda *_, **__: answer)
    keeper.follow(PATIENCE)
    save_logs(api, layout, {keeper.pod: keeper.content()})
    *_, (_, said), (_, last) = parse_lines(saved_logs(api, layout)[pod["metadata"]["name"]].splitlines())
    assert said == b"up"
    assert b"lines may be missing" in last


def test_a_log_of_which_the_driver_got_only_the_kubelets_complaint_is_reported(cluster):
    status = cluster.run("echo hello", via="driver", storage=None, run={"clean_task_policy": "All"})
    eventually(lambda: not cluster.objects("pods", "oarlock/part=replica"))
    assert cluster.lines() == ["hello"]
    complaint = base64.b64encode(zlib.compress(COMPLAINT)).decode()
    cluster.kubectl("patch", "configmap", status.uid, "-p", json.dumps({"binaryData": {status.lead.pod: complaint}}))
    (line,) = cluster.lines()
    assert "went with its pod" in line


def test_following_survives_dropped_connections_without_losing_or_repeating(cluster, faulty):
    cluster.submit("for round in $(seq 12); do yes same | head -5; seq 20; sleep 0.7; done", storage=None)
    faulty.fault = lambda _, path: ("cut", 2500) if "follow=true" in path else None
    lines = [line.text for line in Client().logs("job", follow=True)]
    assert lines == [*["same"] * 5, *map(str, range(1, 21))] * 12
    assert sum("follow=true" in path for _, path in faulty.requests) > 3


def test_a_log_that_a_running_job_still_writes_can_be_tailed_and_followed(cluster):
    job = cluster.submit('seq 5; until [ -e "$OARLOCK_OUTPUT_DIR/go" ]; do sleep 0.2; done; echo 6')
    cluster.until_line("5")
    lines = job.logs(follow=True, tail=2)
    assert [next(lines).text, next(lines).text] == ["4", "5"]
    (cluster.volume / "oarlock" / job.get().uid / "output/go").touch()
    assert [line.text for line in lines] == ["6"]
    job.wait(timeout=PATIENCE)
