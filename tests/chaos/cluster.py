"""The faults of a cluster of three nodes."""

import time
from contextlib import suppress
from http.client import HTTPException

from tests.chaos.run import Chaos
from tests.cluster.nodes import NAMES, Nodes


def _is_live(pod):
    return pod["status"]["phase"] in ("Pending", "Running")


class ClusterChaos(Chaos):
    pause, gap = 1.5, 3

    def __init__(self, *arguments, outages):
        """`outages` are the lengths in seconds that the loss of a node may have."""
        super().__init__(*arguments)
        self.nodes, self._outages = Nodes(), outages
        self.faults, self.drivers_killed = [self.kill_replica, self.kill_driver, self.kill_tick, self.kill_runner], []
        self.faults.append(self.kill_server)
        self.loads.append(self._strike_the_cluster)

    def _strike_the_cluster(self, calm):
        """These faults last, so they come one at a time. Each strikes at least once."""
        chance, faults = self.chance_for("cluster"), [self.drain_node, self.cut_node, self.lose_node, self.restart_api]
        while not calm.is_set():
            for fault in chance.sample(faults, len(faults)):
                calm.wait(chance.uniform(0.2, 0.6) * max(self._outages))
                fault(chance.choice(NAMES[1:]), chance.choice(self._outages))
                self.struck[fault.__name__] += 1

    def _harm_jobs_on(self, node, seconds=0):
        """Pods are sent to a node until Kubernetes has noticed its loss, so this looks again and again."""
        until = time.monotonic() + seconds
        while True:
            pods = (pod for pod in self.site.objects("pods") if pod["spec"].get("nodeName") == node)
            self.harmed |= {pod["metadata"]["labels"]["oarlock/job"] for pod in pods if _is_live(pod)}
            if time.monotonic() >= until:
                return
            time.sleep(2)

    def drain_node(self, node, _):
        self.nodes.kubectl("cordon", node)
        self._harm_jobs_on(node, 1)
        self.nodes.kubectl("drain", node, "--force", "--delete-emptydir-data")
        self.nodes.kubectl("uncordon", node)

    def cut_node(self, node, seconds):
        self._take_away(node, "cut", seconds)

    def lose_node(self, node, seconds):
        self._take_away(node, "kill", seconds)

    def _take_away(self, node, verb, seconds):
        self.nodes.do(verb, node)
        self._harm_jobs_on(node, seconds)
        self.nodes.restore()
        self._harm_jobs_on(node)

    def restart_api(self, *_):
        """That harms no job."""
        self.nodes.restart_api_server()

    def _pod(self, selector):
        pods = []
        with suppress(OSError, HTTPException, AssertionError):  # The API server may be restarting.
            pods = [pod["metadata"] for pod in self.site.objects("pods", selector) if _is_live(pod)]
        return self.random.choice(pods) if pods else None

    def _delete(self, pod):
        return self.site.kubectl("delete", "pod", pod["name"], "--grace-period=1", "--wait=false", check=False)

    def kill_replica(self):
        if pod := self._pod("oarlock/part=replica"):
            self.harmed.add(pod["labels"]["oarlock/job"])
            if self.random.random() < 0.5:
                return self._delete(pod)
            self.site.kubectl(
                "exec", pod["name"], "--request-timeout=5s", "--", "sh", "-c", "kill -KILL -1", check=False
            )
        return pod

    def kill_driver(self):
        """That harms no job, unless it happens five times."""
        if (pod := self._pod("oarlock/part=driver")) and self.drivers_killed.count(pod["labels"]["oarlock/id"]) < 3:
            self.drivers_killed.append(pod["labels"]["oarlock/id"])
            return self._delete(pod)
        return None

    def kill_tick(self):
        return (pod := self._pod("oarlock/cron-id")) and self._delete(pod)

    def kill_runner(self):
        return (pod := self._pod("oarlock/part=runner")) and self._delete(pod)

    def kill_server(self):
        return (pod := self._pod("servingName")) and self._delete(pod)

    def api_fault(self, whose, method, path):
        fault = self.random.choices([None, "lose", "delay", 429, 500], [84, 4, 4, 4, 4])[0]
        self.struck[f"{whose}_api_{fault or 'passed'}"] += 1
        return time.sleep(self.random.random()) if fault == "delay" else fault
