"""The pods that run Oarlock's own Python in the helper image."""

from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.formats.pod_writer import PodDraft, container_security, merge_into, pod_security, scheduling_fields
from oarlock.job.model import Job
from oarlock.runtime.kubernetes.objects import Object

NO_MESH = {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"}
NOBODY = 65534


def helper_container(image: str, command: list[str], user: int | None, memory: str = "256Mi") -> Object:
    return {
        "name": "oarlock",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": command,
        "resources": {"requests": {"cpu": "20m", "memory": "48Mi"}, "limits": {"cpu": "1", "memory": memory}},
        "securityContext": container_security(user) | {"readOnlyRootFilesystem": True},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def add_helper(pod: PodDraft, context: RenderContext, name: str, command: list[str]) -> Object:
    """Add an init container in the helper image, and return it. It runs as the pod's user, to read their files."""
    users = (each.get("securityContext", {}).get("runAsUser") for each in (pod.main, pod.spec))
    user = next(filter(None, users), NOBODY)
    container: Object = helper_container(context.helper_image, command, user) | {"name": name}
    container["securityContext"] |= {
        "runAsNonRoot": True,
        "runAsUser": user,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    pod.spec.setdefault("initContainers", []).append(container := merge_into({}, container))
    return container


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
    container = helper_container(context.helper_image, command, NOBODY, f"{256 + context.plan.size // 4}Mi")
    container |= {"workingDir": "/oarlock", "volumeMounts": [{"name": "files", "mountPath": "/oarlock"}]}
    spec = {
        "restartPolicy": "Never",
        "serviceAccountName": account,
        "securityContext": pod_security(NOBODY),
        "enableServiceLinks": False,
        **helper_placement(context.job),
        "containers": [container],
        "volumes": [{"name": "files", "projected": {"sources": sources}}],
    }
    return merge_into({}, {"metadata": {"labels": context.job.labels | labels, "annotations": NO_MESH}, "spec": spec})
