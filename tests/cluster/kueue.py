"""A queue for one namespace: in the real Kueue if the test cluster runs one, and else in a stand-in.

The stand-in has no quotas. It repeats what Kueue v0.19.2 was seen to do to Jobs, pods and groups of pods.
"""

import base64
import json
import ssl
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from oarlock.backends.kubernetes.connection.access import open_api
from oarlock.backends.protocols import Cluster
from oarlock.runtime.kubernetes.api import ApiError, StrategicPatch
from oarlock.runtime.kubernetes.objects import JOBS, PODS, annotations_of, labels_of, name_of
from tests.cluster.support import IMAGE, manifest
from tests.support import eventually

API_VERSION = "kueue.x-k8s.io/v1beta2"
QUEUE, GROUP, MANAGED = (f"kueue.x-k8s.io/{key}" for key in ("queue-name", "pod-group-name", "managed"))
GATE = {"name": "kueue.x-k8s.io/admission"}


class RealQueue:
    """It has one CPU, and admits nothing until it is opened."""

    def __init__(self, cluster, name):
        self._cluster, self._name, own = cluster, name, cluster.namespace
        quotas = [{"name": "cpu", "nominalQuota": 1}, {"name": "memory", "nominalQuota": "2Gi"}]
        spec = {
            "namespaceSelector": {},
            "stopPolicy": "Hold",
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [
                {"coveredResources": ["cpu", "memory"], "flavors": [{"name": own, "resources": quotas}]}
            ],
        }
        cluster.create(
            manifest("ResourceFlavor", own, API_VERSION),
            manifest("WorkloadPriorityClass", own, API_VERSION, value=1000),
            manifest("ClusterQueue", own, API_VERSION, spec=spec),
            manifest("LocalQueue", name, API_VERSION, spec={"clusterQueue": own}),
        )
        eventually(lambda: "conditions" in cluster.kubectl("get", "localqueue", name, "-o", "json"))

    def open(self):
        self._cluster.kubectl(
            "patch", "clusterqueue", self._cluster.namespace, "--type=merge", "-p", _spec(stopPolicy="None")
        )

    @contextmanager
    def preempted(self):
        container = {"name": "a", "image": IMAGE, "command": ["sleep", "600"], "resources": {"requests": {"cpu": 1}}}
        pod = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [container]}
        labels = {QUEUE: self._name, "kueue.x-k8s.io/priority-class": self._cluster.namespace}
        self._cluster.create(
            manifest("Job", "urgent", "batch/v1", metadata={"labels": labels}, spec={"template": {"spec": pod}})
        )
        yield
        self._cluster.kubectl("delete", "job", "urgent")

    def unfinished(self):
        """Return the names of what holds quota, or waits for it."""
        workloads = json.loads(self._cluster.kubectl("get", "workloads", "-o", "json"))["items"]
        return [name_of(each) for each in workloads if '"Finished"' not in json.dumps(each.get("status"))]

    def close(self):
        pass


class StandInQueue:
    def __init__(self, cluster, name):
        self._cluster, self._is_default = cluster, name == "default"
        self._api = open_api(Cluster(str(cluster.kubeconfig)))
        self._is_open, self._closed, self._lock = False, threading.Event(), threading.Lock()
        self._admitted, self._finished_groups = {}, set()
        self._server = _webhook(cluster, self._mutate)
        self._controller = threading.Thread(target=self._control)
        self._controller.start()
        spec = {"restartPolicy": "Never", "containers": [{"name": "a", "image": IMAGE}]}
        trial = manifest("Job", "a", "batch/v1", metadata={"labels": {QUEUE: name}}, spec={"template": {"spec": spec}})
        eventually(lambda: self._api.create(trial, dry_run=True)["spec"]["suspend"])

    def open(self):
        self._is_open = True

    @contextmanager
    def preempted(self):
        """Only what asks for quota is preempted, and of a group only the pods that run."""
        with self._lock:
            self._is_open = False
            for job in self._api.list(JOBS, QUEUE):
                if job["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] != "0":
                    self._admitted.pop(job["metadata"]["uid"], None)
            for pod in (pod for pod in self._api.list(PODS, GROUP) if _is_active(pod)):
                mark = {"type": "TerminationTarget", "status": "True", "reason": "WorkloadEvictedDueToPreempted"}
                changes = StrategicPatch(
                    status={"conditions": [mark | {"message": "Preempted to accommodate a workload"}]}
                )
                self._api.call("PATCH", f"{self._api.path(PODS, name_of(pod))}/status", body=changes)
                self._api.delete(pod)
        yield
        self.open()

    def unfinished(self):
        jobs = (job for job in self._api.list(JOBS, QUEUE) if not _has_finished(job))
        return [*map(name_of, jobs), *(name_of(pod) for pod in self._api.list(PODS) if _is_tracked(pod))]

    def close(self):
        self._closed.set()
        self._controller.join()
        self._cluster.kubectl("delete", "mutatingwebhookconfiguration", self._cluster.namespace)
        self._server.shutdown()
        self._server.server_close()

    def _mutate(self, item):
        metadata, spec = item["metadata"], item["spec"]
        if any(owner["kind"] == "Job" for owner in metadata.get("ownerReferences", ())):
            return
        if self._is_default:
            metadata.setdefault("labels", {}).setdefault(QUEUE, "default")
        if QUEUE in labels_of(item) and item["kind"] == "Job":
            spec["suspend"] = True
        elif QUEUE in labels_of(item):
            metadata["labels"][MANAGED], metadata["finalizers"] = "true", [MANAGED]
            spec.setdefault("schedulingGates", []).append(GATE)

    def _control(self):
        while not self._closed.wait(0.3):
            with self._lock, suppress(ApiError):
                for job in self._api.list(JOBS, QUEUE):
                    self._control_job(job)
                groups = defaultdict(list)
                for pod in self._api.list(PODS, MANAGED):
                    groups[labels_of(pod).get(GROUP, name_of(pod))].append(pod)
                for name, pods in groups.items():
                    self._control_group(name, pods)

    def _control_job(self, job):
        """A Job is admitted at one size. One that runs without that is suspended again."""
        uid, spec = job["metadata"]["uid"], job["spec"]
        if self._is_open and spec["suspend"] and not job["status"].get("active"):
            self._admitted[uid] = spec["parallelism"]
        if spec["suspend"] == (self._admitted.get(uid) == spec["parallelism"]) and not _has_finished(job):
            version = {"resourceVersion": job["metadata"]["resourceVersion"]}
            self._api.patch(job, {"metadata": version, "spec": {"suspend": not spec["suspend"]}})

    def _control_group(self, name, pods):
        size = int(annotations_of(pods[0]).get("kueue.x-k8s.io/pod-group-total-count", 1))
        may_finish = GROUP not in labels_of(pods[0]) or "kueue.x-k8s.io/retriable-in-group" in annotations_of(pods[0])
        if name in self._finished_groups or (may_finish and not any(map(_is_active, pods))):
            self._finished_groups.add(name)
            for pod in filter(_is_tracked, pods):
                self._api.patch(pod, {"metadata": {"finalizers": None}})
        elif name in self._admitted or (self._is_open and len(pods) >= size):
            self._admitted[name] = size
            for pod in (pod for pod in pods if GATE in pod["spec"].get("schedulingGates", ())):
                self._api.patch(pod, StrategicPatch(spec={"schedulingGates": [GATE | {"$patch": "delete"}]}))


def _spec(**fields):
    return json.dumps({"spec": fields})


def _is_active(pod):
    return pod["status"]["phase"] not in ("Succeeded", "Failed")


def _is_tracked(pod):
    return MANAGED in pod["metadata"].get("finalizers", ())


def _has_finished(job):
    return any(each["type"] in ("Complete", "Failed") for each in job["status"].get("conditions", ()))


def _webhook(cluster, mutate):
    """Have the API server pass the namespace's new Jobs and pods through `mutate`, and return the server that does."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mutate(item := (request := review.pop("request"))["object"])
            patch = json.dumps(
                [{"op": "replace", "path": f"/{key}", "value": item[key]} for key in ("metadata", "spec")]
            )
            answer = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch"}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review | {"response": answer | {"patch": _base64(patch.encode())}}).encode())

        def log_message(self, *_):
            pass

    server, tls = ThreadingHTTPServer(("127.0.0.1", 0), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.folder / "server.crt", cluster.folder / "server.key")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    hook = {
        "name": "queue.example.org",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "clientConfig": {
            "url": f"https://127.0.0.1:{server.server_port}",
            "caBundle": _base64((cluster.folder / "ca.crt").read_bytes()),
        },
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
        "rules": [
            {"apiGroups": ["", "batch"], "apiVersions": ["v1"], "resources": ["pods", "jobs"], "operations": ["CREATE"]}
        ],
    }
    cluster.create(
        manifest("MutatingWebhookConfiguration", cluster.namespace, "admissionregistration.k8s.io/v1", webhooks=[hook])
    )
    return server


def _base64(content):
    return base64.b64encode(content).decode()
