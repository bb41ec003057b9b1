"""The pods that run Oarlock's own Python in the helper image."""

import copy

from oarlock.backends.kubernetes.render.context import NOBODY, Helper, RenderContext
from oarlock.formats.pod_writer import PodDraft, container_security, merge_into, scheduling_fields
from oarlock.job.model import Job
from oarlock.runtime.kubernetes.objects import Object

NO_MESH = {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"}

_MEGABYTES = 48
_REPLICAS_PER_MEGABYTE = 40  # What a driver needs besides. See docs/benchmarks.md.


def helper_container(helper: Helper, command: list[str], more_megabytes: int = 0, *, is_alone: bool = False) -> Object:
    """`is_alone` says that it has a pod of its own."""
    megabytes = _MEGABYTES + more_megabytes
    requests, limits = {"cpu": "20m", "memory": f"{megabytes}Mi"}, {"cpu": "1", "memory": f"{megabytes * 2 + 160}Mi"}
    if is_alone and helper.is_queued:  # Any share of the quota could be what its own job, or its user, is waiting for.
        requests = dict.fromkeys(requests, "0")
    given = {"cpu": helper.cpu, "memory": helper.memory}
    return {
        "name": "oarlock",
        "image": helper.image,
        "imagePullPolicy": "IfNotPresent",
        "command": command,
        "resources": {"requests": merge_into(requests, given), "limits": merge_into(limits, given)},
        "securityContext": container_security(NOBODY) | {"readOnlyRootFilesystem": True},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def add_helper(pod: PodDraft, context: RenderContext, name: str, command: list[str]) -> Object:
    """Add an init container in the helper image, and return it. It runs as the pod's user, to read their files."""
    users = (each.get("securityContext", {}).get("runAsUser") for each in (pod.main, pod.spec))
    container: Object = helper_container(context.helper, command) | {"name": name}
    container["securityContext"] |= _restricted(next(filter(None, users), context.helper.user))
    pod.spec.setdefault("initContainers", []).append(container := merge_into({}, container))
    return container


def bare_helper_spec(helper: Helper, command: list[str], replicas: int = 0) -> Object:
    """Return the spec of a helper's own pod, with nothing of a job's in it. It keeps track of `replicas`."""
    spec = {
        "restartPolicy": "Never",
        "securityContext": _restricted(helper.user),
        "enableServiceLinks": False,
        "containers": [helper_container(helper, command, replicas // _REPLICAS_PER_MEGABYTE, is_alone=True)],
    }
    return merge_into({}, spec)


def _restricted(user: int | None) -> Object:
    return {"runAsNonRoot": True, "runAsUser": user, "seccompProfile": {"type": "RuntimeDefault"}}


def identity_of(container: Object) -> Object:
    """Return a container's security context without its added privileges, for a pod that only reads its files."""
    own = copy.deepcopy(container.get("securityContext", {}))
    own.get("capabilities", {}).pop("add", None)
    return {key: value for key, value in own.items() if key not in ("privileged", "readOnlyRootFilesystem")}


def helper_placement(job: Job) -> Object:
    """Return the fields that a helper's pod needs in order to run wherever the replicas may."""
    spec = scheduling_fields(job)
    for template in filter(None, (job.template, *(role.template for role in job.roles.values()))):
        merge_into(spec, {key: template.get("spec", {}).get(key) for key in ("imagePullSecrets", "tolerations")})
    return spec


def helper_template(
    context: RenderContext, command: list[str], sources: list[Object], account: str, labels: dict[str, str]
) -> Object:
    """Return the template of a pod that runs the command in a folder with the files of those volume sources."""
    spec = bare_helper_spec(context.helper, command, context.plan.size) | helper_placement(context.job)
    spec["containers"][0] |= {"workingDir": "/oarlock", "volumeMounts": [{"name": "files", "mountPath": "/oarlock"}]}
    spec |= {"serviceAccountName": account, "volumes": [{"name": "files", "projected": {"sources": sources}}]}
    return merge_into({}, {"metadata": {"labels": context.job.labels | labels, "annotations": NO_MESH}, "spec": spec})
