"""No operator runs in the test cluster, so tests play its part with these functions."""

import json

from tests.cluster.support import IMAGE, manifest


def resource(cluster, kind, name="job"):
    return json.loads(cluster.kubectl("get", kind, name, "-o", "json"))


def set_condition(cluster, kind, state, message="", name="job"):
    status = {"conditions": [{"type": state, "status": "True", "message": message}], "replicaStatuses": {}}
    cluster.kubectl("patch", kind, name, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status}))


def make_pods(cluster, kind, name="job", prefix="training.kubeflow.org/", restart_policy="Never"):
    """Create the resource's pods and mark it Running, as the operator does, but give them none of its variables."""
    root = resource(cluster, kind, name)
    owner = {key: (root | root["metadata"])[key] for key in ("apiVersion", "kind", "name", "uid")}
    (roles,) = (value for key, value in root["spec"].items() if key.endswith("ReplicaSpecs"))
    for role, spec in roles.items():
        for index in range(spec.get("replicas", 1)):
            labels = spec["template"].get("metadata", {}).get("labels", {}) | {
                f"{prefix}job-name": name,
                f"{prefix}replica-index": str(index),
            }
            metadata = {"labels": labels, "ownerReferences": [owner]}
            pod = spec["template"]["spec"] | {"restartPolicy": restart_policy}
            cluster.create(manifest("Pod", f"{name}-{role.lower()}-{index}", metadata=metadata, spec=pod))
    set_condition(cluster, kind, "Running", name=name)


def make_pod(cluster, name, labels, command, owner=None):
    references = (
        [{key: (owner | owner["metadata"])[key] for key in ("apiVersion", "kind", "name", "uid")}] if owner else []
    )
    spec = {"restartPolicy": "Never", "containers": [{"name": "a", "image": IMAGE, "command": ["sh", "-c", command]}]}
    cluster.create(manifest("Pod", name, metadata={"labels": labels, "ownerReferences": references}, spec=spec))


def set_spark_state(cluster, state, message="", name="job"):
    status = {"applicationState": {"state": state, "errorMessage": message}, "driverInfo": {}, "submissionID": "now"}
    cluster.kubectl(
        "patch", "sparkapplication", name, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status})
    )


def quote_exit(cluster, kind, pod, code, log):
    """Write the event in which the training operator quotes a container that has failed."""
    root = resource(cluster, kind)
    about = {key: (root | root["metadata"])[key] for key in ("apiVersion", "kind", "name", "namespace", "uid")}
    message = f"Error pod {pod} container pytorch exitCode: {code} terminated message: {log}"
    cluster.create(manifest("Event", pod, involvedObject=about, type="Warning", reason="Error", message=message))
