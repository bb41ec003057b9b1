"""A job with no driver finds its peers, and waits for them at the end, whatever its DNS server's habits."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest

from oarlock import Pod, State
from tests.support import PATIENCE, need, states

pytestmark = pytest.mark.cluster

SLOW_PEER = "[ $RANK = 0 ] || sleep 10; echo saved"
COREDNS, DNSMASQ = "10.250.0.1", "10.250.0.53"


def submit(cluster, spec, **run):
    """A lead that does not see its peer finish would stay for an hour."""
    run["finish_timeout"] = "1h"
    return cluster.submit(SLOW_PEER, master=1, worker=1, storage=None, template={"spec": spec}, run=run)


def check_that_the_peer_finishes(cluster, job):
    status = job.wait(timeout=2 * PATIENCE)
    assert (status.state, status.reason, set(states(status).values())) == (State.SUCCEEDED, "", {"SUCCEEDED"})
    assert cluster.lines(all=True) == ["saved", "saved"]


@contextmanager
def dnsmasq(*options):
    """Run dnsmasq in front of CoreDNS, at an address of its own on the test cluster's network."""
    need(shutil.which("dnsmasq"), "dnsmasq")
    subprocess.run(["ip", "address", "replace", f"{DNSMASQ}/24", "dev", "node0"], check=True)
    fixed = ["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--bind-interfaces"]
    with subprocess.Popen(
        ["dnsmasq", *fixed, f"--listen-address={DNSMASQ}", f"--server={COREDNS}", *options]
    ) as server:
        try:
            yield
        finally:
            server.terminate()


def test_behind_dnsmasq_with_partial_answers_to_the_uncached_names(cluster):
    """kube-dns cannot be installed, so dnsmasq also stands in for its habit of giving one address for such a name."""
    zone = f"{cluster.namespace}.svc.cluster.local"
    spec = {"dnsPolicy": "None", "dnsConfig": {"nameservers": [DNSMASQ], "searches": [zone]}}
    job = submit(cluster, spec, suspend=True)
    services = (each["metadata"]["name"] for each in cluster.objects("services"))
    partial = (f"--address=/{tcp}.{name}.{zone}/10.251.1.250" for name in services for tcp in ("tcp", "_tcp"))
    with dnsmasq("--min-cache-ttl=15", *partial):
        job.resume()
        check_that_the_peer_finishes(cluster, job)


@pytest.mark.dns
def test_the_lead_leaves_once_its_peer_has_finished(cluster):
    check_that_the_peer_finishes(cluster, submit(cluster, {}))


def test_with_a_search_path_that_names_another_namespace(cluster):
    check_that_the_peer_finishes(cluster, submit(cluster, {"dnsConfig": {"searches": ["other.svc.cluster.local"]}}))


def test_with_pods_that_share_their_nodes_address(cluster):
    """Only pods that declare no port can share a node's network, as MPI's do."""
    command = "echo up; until [ -e /tmp/go ]; do sleep 0.1; done"
    job = cluster.submit(command, kind="mpijob", launcher=1, worker=1, pod=Pod(host_network=True), storage=None)
    cluster.until_line("up")
    assert {each.address for each in job.get().replicas} == {COREDNS}  # The worker's pod goes when the job ends.
    cluster.kubectl("exec", cluster.pod("launcher-0"), "--", "touch", "/tmp/go")
    assert (job.wait(timeout=PATIENCE).state, cluster.lines()) == (State.SUCCEEDED, ["up"])
