"""Put a service's pod settings into the custom resource of the operator that is to run it."""

import copy
from functools import reduce
from operator import getitem
from typing import Any

from msgspec.structs import replace

from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.core.errors import InvalidJobError
from oarlock.formats.pod_writer import merge_into, write_pod
from oarlock.job.serving_plan import ServicePlan
from oarlock.runtime.kubernetes.objects import Object


def resource_objects(plan: ServicePlan, context: RenderContext, labels: dict[str, str], no_image: str) -> list[Object]:
    """Nothing of Oarlock's runs in such a pod, and it gets none of a job's defaults, which Knative would refuse."""
    assert plan.resource
    operator, objects, pod_path, container_path = copy.deepcopy(plan.resource)
    job, role = context.job, context.plan.roles[0]
    for field in (field for field in ("code", "requirements", "sync") if getattr(job, field)):
        raise InvalidJobError(("job", field), f"is not for a service that {operator} runs. Put it in the image.")
    pod = write_pod(context.plan, replace(role, home=None), {}, {}, {}, has_script=False)
    for at, mount in enumerate(job.mounts):
        if mount.file:
            pod.mount("files", {"secret": {"secretName": context.id}}, mount.path or mount.file, subPath=f"file-{at}")
    if not job.pod.share_memory:
        pod.spec["volumes"] = [each for each in pod.spec.get("volumes", ()) if each["name"] != "oarlock-shm"]
        pod.main["volumeMounts"] = [each for each in pod.main.get("volumeMounts", ()) if each["name"] != "oarlock-shm"]
    container = {key: value for key, value in pod.main.items() if key != "name" and value != no_image}
    container["ports"] = [{"containerPort": plan.service.port}] if plan.service.port else []
    spec = merge_into({}, {key: value for key, value in pod.spec.items() if key != "containers"})
    if spec and not pod_path:
        raise InvalidJobError(
            ("job",), f"sets a pod's {next(iter(spec))}, which {operator} has no field for. Leave it out."
        )
    merge_into(_at(objects[0], container_path), container)
    merge_into(_at(objects[0], pod_path), spec)
    mesh = {"sidecar.istio.io/inject": "true"} if plan.service.enable_istio else {}
    merge_into(objects[0]["metadata"], {"annotations": job.annotations | mesh})
    for each in objects:
        merge_into(each["metadata"], {"labels": labels})
    return objects


def _at(item: Object, path: tuple[str | int, ...]) -> Any:
    return reduce(getitem, path, item)  # type: ignore[arg-type]
