"""Place pods on the nodes of a three-node test cluster, and kill those nodes or cut them off."""

import os
import subprocess
from contextlib import contextmanager

from oarlock import Role
from tests.cluster.support import admins_requests, cluster_folder, kubectl, manifest
from tests.support import ROOT, eventually

NAMES = ("node", "node2", "node3")
ON_THE_FIRST = Role(selector={"kubernetes.io/hostname": "node"})
MOVABLE = Role(selector={"movable": "here"})
"""A replica of this role goes to the node that `Nodes.move_to` last named."""


def _testcluster(*arguments):
    variables = os.environ | {"TESTCLUSTER_DIR": str(cluster_folder())}
    subprocess.run([ROOT / "tests/cluster/testcluster", *arguments], env=variables, check=True)


def _is_admitted(placement):
    """Return whether the kubelet takes a pod that is placed so. Its image does not exist, so nothing runs."""
    pods, name = "/api/v1/namespaces/default/pods", f"probe-{os.urandom(4).hex()}"
    containers = [{"name": "probe", "image": "test.local/none:1", "imagePullPolicy": "Never"}]
    with admins_requests() as request:
        request("POST", pods, manifest("Pod", name, spec={"containers": containers, **placement}))
        status = eventually(lambda: "startTime" in (now := request("GET", f"{pods}/{name}")["status"]) and now, 0.05)
        request("DELETE", f"{pods}/{name}?gracePeriodSeconds=0")
    return status["phase"] != "Failed"


class Nodes:
    def __init__(self):
        self._harmed = set()

    def kubectl(self, *arguments):
        return kubectl(cluster_folder() / "kubeconfig", *arguments)

    def do(self, verb, node):
        """Kill, start, cut or join the node."""
        self._harmed.add(node)
        _testcluster("node", verb, node[-1])

    def restart_api_server(self):
        _testcluster("restart-api")

    def move_to(self, node):
        self.kubectl("label", "nodes", "--all", "movable-")
        self.admit_movable(node)

    def admit_movable(self, node):
        """Keep the scheduler away until the kubelet knows of its label, since it would reject a pod that came first."""
        self.kubectl("cordon", node)
        self.kubectl("label", "node", node, "movable=here")
        eventually(lambda: _is_admitted({"nodeName": node, "nodeSelector": MOVABLE.selector}))
        self.kubectl("uncordon", node)

    @contextmanager
    def drivers_on(self, node, cluster):
        """The drivers of the jobs that the block submits go to that node. Movable replicas wait until `move_to`."""
        others = [each for each in NAMES if each != node]
        self.kubectl("label", "nodes", "--all", "movable-")
        self.kubectl("cordon", *others)
        yield
        jobs = [job for job in cluster.objects("jobs") if job["spec"]["completionMode"] == "NonIndexed"]
        placed = ("pods", "oarlock/part=driver")
        eventually(lambda: sum("nodeName" in pod["spec"] for pod in cluster.objects(*placed)) == len(jobs))
        self.kubectl("uncordon", *others)

    def restore(self):
        for node in sorted(self._harmed):
            self.do("start", node)
            self.do("join", node)
        self.kubectl("uncordon", *NAMES)
        eventually(lambda: "node.kubernetes.io/" not in self.kubectl("get", "nodes", "-o", "jsonpath={..taints}"), 0.5)
