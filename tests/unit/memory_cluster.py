"""A stand-in for the API server and the kubelet, in memory, so that a test can kill a driver at any one request."""

import copy
import json
import time
from collections import Counter
from datetime import UTC, datetime

from oarlock import Client
from oarlock.backends.kubernetes import modes
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.status import status_of
from oarlock.core.records import decode
from oarlock.runtime.driver.runner import Driver
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import ApiError, StrategicPatch
from oarlock.runtime.kubernetes.objects import CONFIG_MAPS, JOBS, PODS, kind_of, name_of, secret_data
from oarlock.runtime.kubernetes.pods import is_unreachable
from oarlock.runtime.kubernetes.records import DriverConfig, layout_of

MANAGED, ADMISSION = "kueue.x-k8s.io/managed", {"name": "kueue.x-k8s.io/admission"}


class Killed(BaseException):
    """The driver's process has died."""


class MemoryCluster:
    """Holds one job, as it is really rendered. A pod starts as soon as it has no scheduling gate."""

    def __init__(self, job):
        objects = Client("kubernetes", notify=print).dry_run(job)
        secrets = secret_data(*(each for each in objects if each["kind"] == "Secret"))
        self.config = decode(DriverConfig, json.loads(secrets[keys.DRIVER_CONFIG_KEY]))
        self.now, self.objects, self.starts = time.time(), {}, Counter()
        self.writes_left, self.refusal, self.patch_errors = None, None, {}
        self.version, self.drivers, self.logs, self.kueue = 0, [], {}, None
        for item in objects:
            self.create(item)
        self.root = self.objects[JOBS, job.name]
        self.replace_driver()

    # What tests do.

    def replace_driver(self):
        """The earlier driver is left running, as one on a node that is cut off is."""
        self.writes_left, name = None, f"driver-{len(self.drivers)}"
        self.drivers.append({"metadata": {"name": name, "creationTimestamp": self._time()}, "spec": {}, "status": {}})
        self.driver = Driver(self, self.config, name, lambda: self.now)
        self.driver.take_charge()

    def run(self, steps=6):
        """Step the driver, and once it has a result, end the root Job as Kubernetes would."""
        for _ in range(steps):
            self.driver.cache.list_all()  # This stands in for its watch.
            if result := self.driver.step():
                end = {"type": "Complete" if result == "SUCCEEDED" else "Failed", "status": "True", "reason": ""}
                self.root["status"]["conditions"] = [end | {"lastTransitionTime": self._time()}]
                break
        return self.status()

    def status(self):
        objects = self.job_objects()
        return status_of(objects, modes.observe(objects), dict)

    def job_objects(self):
        return JobObjects(name_of(self.root), self.root, layout_of(self.root), self.list(PODS))

    def pod(self, replica):
        """Return the replica's latest pod."""
        return [pod for (kind, name), pod in self.objects.items() if kind == PODS and f"-{replica}-a" in name][-1]

    def exit(self, pod, code):
        (container,) = pod["status"]["containerStatuses"]
        container["state"] = {
            "terminated": {**container["state"]["running"], "exitCode": code, "finishedAt": self._time()}
        }
        pod["status"]["phase"] = "Failed" if code else "Succeeded"

    def disrupt(self, pod, reason, message="", condition="DisruptionTarget"):
        """Delete the pod as that part of the cluster would. Its container ends, unless its node is lost."""
        pod["metadata"] |= {"deletionTimestamp": self._time(), "deletionGracePeriodSeconds": 0}
        mark = {"type": condition, "status": "True", "reason": reason, "message": message}
        pod["status"].setdefault("conditions", []).append(mark)
        if reason == "DeletionByTaintManager":
            self.lose_node(pod)
        else:
            self.exit(pod, 143)

    def lose_node(self, pod):
        marks = [{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "True"}]
        pod["status"].setdefault("conditions", []).extend(marks)

    def admit(self):
        for (kind, _), pod in list(self.objects.items()):
            if kind == PODS and ADMISSION in (gates := pod["spec"].get("schedulingGates", [])):
                gates.remove(ADMISSION)

    def remove(self, item):
        self.objects.pop((kind_of(item), name_of(item)), None)

    # What the driver calls.

    def get(self, kind, name):
        return copy.deepcopy(self.objects.get((kind, name)))

    def pages(self, kind, selector, _size):
        self.version += 1
        for item in self.objects.values():
            if item["kind"] == "Pod":  # Tests change pods in place.
                item["metadata"]["resourceVersion"] = str(self.version)
        yield {"metadata": {"resourceVersion": str(self.version)}, "items": self.list(kind, selector)}

    def list(self, kind, selector=""):
        if selector.endswith("=driver"):
            return self.drivers
        return copy.deepcopy([item for (its_kind, _), item in list(self.objects.items()) if its_kind == kind])

    def create(self, item):
        if self.refusal and item["kind"] == "Pod":
            raise ApiError(*self.refusal, "the cluster")
        self._count_write()
        metadata = item["metadata"] | {"uid": name_of(item), "namespace": "default", "creationTimestamp": self._time()}
        new = copy.deepcopy(item | {"metadata": metadata, "status": {"phase": "Pending"}})
        if self.kueue and "kueue.x-k8s.io/queue-name" in new["metadata"]["labels"] and new["kind"] == "Pod":
            new["metadata"]["labels"][MANAGED], new["metadata"]["finalizers"] = "true", [MANAGED]
            new["spec"]["schedulingGates"].append(ADMISSION)
        return self._act_as_kubelet(self.objects.setdefault((kind_of(item), name_of(item)), new))

    def patch(self, item, changes):
        if self.patch_errors.get(item["kind"]):
            raise ApiError(*self.patch_errors[item["kind"]], "the cluster")
        self._count_write()
        stored = self.objects.get((kind_of(item), name_of(item)))
        if stored and changes.get("metadata", {}).get("resourceVersion") not in (
            None,
            stored["metadata"]["resourceVersion"],
        ):
            raise ApiError(409, "the object has been modified", "the cluster")
        if stored and isinstance(changes, StrategicPatch):  # It removes the driver's gate, or Kueue's finalizer.
            gates = [each for each in stored["spec"].get("schedulingGates", ()) if each["name"] != keys.START_GATE]
            changes = (
                {"spec": {"schedulingGates": gates or None}}
                if "spec" in changes
                else {"metadata": {"finalizers": None}}
            )
        return stored and self._act_as_kubelet(_merge(stored, changes))

    def delete(self, item, grace=None):
        self._count_write()
        self.remove(item)

    def path(self, kind, name):
        return name

    def stream(self, path, query, *_, **__):
        lines = self.logs.get(path.partition("/")[0], ())[-query.get("tailLines", 0) :]
        return (f"{self._time()} {line}\n".encode() for line in lines)

    def call(self, _method, name, body):
        return _merge(self.objects[CONFIG_MAPS, name], body)

    def _count_write(self):
        if self.writes_left is not None:
            self.writes_left -= 1
            if self.writes_left < 0:
                raise Killed

    def _act_as_kubelet(self, item):
        self.version += 1
        item["metadata"]["resourceVersion"] = str(self.version)
        if item["kind"] == "Pod":
            spec, status = item["spec"], item["status"]
            is_past_deadline = spec.get("activeDeadlineSeconds") == 1 and not is_unreachable(item)
            if status["phase"] == "Running" and is_past_deadline:
                self.exit(item, 143)
            elif status["phase"] == "Pending" and not (spec.get("schedulingGates") or "nodeSelector" in spec):
                container = {"name": spec["containers"][0]["name"], "state": {"running": {"startedAt": self._time()}}}
                spec["nodeName"], item["status"] = "node", {"phase": "Running", "containerStatuses": [container]}
                self.starts[name_of(item)] += 1
        return copy.deepcopy(item)

    def _time(self):
        return datetime.fromtimestamp(self.now, UTC).isoformat()


def _merge(item, changes):
    for key, value in changes.items():
        if value is None:
            item.pop(key, None)
        else:
            item[key] = _merge(item.get(key, {}), value) if isinstance(value, dict) else value
    return item
