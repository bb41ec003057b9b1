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
from oarlock.runtime.driver import Driver
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import ApiError
from oarlock.runtime.kubernetes.objects import JOBS, PODS, kind_of, name_of, secret_data
from oarlock.runtime.kubernetes.records import DriverConfig, layout_of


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
        for item in objects:
            self.create(item)
        self.root = self.objects[JOBS, job.name]
        self.replace_driver()

    # What tests do.

    def replace_driver(self):
        self.driver, self.writes_left = Driver(self, self.config, lambda: self.now), None

    def run(self, steps=6):
        """Step the driver, and once it has a result, end the root Job as Kubernetes would."""
        for _ in range(steps):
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

    def remove(self, item):
        self.objects.pop((kind_of(item), name_of(item)), None)

    # What the driver calls.

    def get(self, kind, name):
        return copy.deepcopy(self.objects.get((kind, name)))

    def list(self, kind, _selector=""):
        return copy.deepcopy([item for (its_kind, _), item in list(self.objects.items()) if its_kind == kind])

    def create(self, item):
        if self.refusal and item["kind"] == "Pod":
            raise ApiError(*self.refusal, "the cluster")
        self._count_write()
        metadata = item["metadata"] | {"uid": name_of(item), "namespace": "default", "creationTimestamp": self._time()}
        new = copy.deepcopy(item | {"metadata": metadata, "status": {"phase": "Pending"}})
        return self._act_as_kubelet(self.objects.setdefault((kind_of(item), name_of(item)), new))

    def patch(self, item, changes):
        if self.patch_errors.get(item["kind"]):
            raise ApiError(*self.patch_errors[item["kind"]], "the cluster")
        self._count_write()
        stored = self.objects.get((kind_of(item), name_of(item)))
        return stored and self._act_as_kubelet(_merge(stored, changes))

    def delete(self, item):
        self._count_write()
        self.remove(item)

    def path(self, kind, name):
        return name

    def stream(self, *_):
        return iter(())

    def call(self, *_, **__):
        return {}

    def _count_write(self):
        if self.writes_left is not None:
            self.writes_left -= 1
            if self.writes_left < 0:
                raise Killed

    def _act_as_kubelet(self, item):
        if item["kind"] == "Pod":
            spec, status = item["spec"], item["status"]
            is_past_deadline = spec.get("activeDeadlineSeconds") == 1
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
