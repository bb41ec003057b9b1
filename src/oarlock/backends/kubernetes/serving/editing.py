"""Change a service that Arena has deployed, in place, as `arena serve update` does."""

import copy
import re
import shlex
from collections.abc import Mapping

from msgspec.structs import asdict, replace

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.formats.pod_writer import PodDraft, merge_into, scheduling_fields
from oarlock.job.cluster import Placement
from oarlock.job.model import Job, Resources, Role
from oarlock.job.serving import Service
from oarlock.job.serving_plan import kserve_predictor
from oarlock.job.template import escape_references
from oarlock.runtime.kubernetes.objects import Object

_UNCHANGEABLE = (
    "model",
    "restful_port",
    "metrics_port",
    "enable_istio",
    "expose_service",
    "temp_dirs",
    "subpaths",
    "model_version",
    "readiness_probe",
    "liveness_probe",
    "startup_probe",
    "max_surge",
    "max_unavailable",
    "init_backend",
)
_JOB_FIELDS = ("kind", "image", "command", "env", "labels", "annotations", "resources", "mounts", "placement")


def edited(workload: Object, changes: Service, flags: Mapping[str, object]) -> Object:
    """Return the Deployment, LeaderWorkerSet or InferenceService with the changes, and those flags in its command."""
    _check(changes)
    item, job = copy.deepcopy(workload), changes.job
    spec = item["spec"]
    merge_into(item["metadata"], {"labels": job.labels, "annotations": job.annotations})
    if item["kind"] == "InferenceService" and (predictor := spec.get("predictor")):
        merge_into(predictor, kserve_predictor(changes))
        container = predictor.get("model") or predictor["containers"][0]
        _edit_pod(predictor, container, job, Role())
        container |= {"ports": [{"containerPort": changes.port}]} if changes.port else {}
        return item
    if item["kind"] == "LeaderWorkerSet":
        group = spec["leaderWorkerTemplate"]
        templates = [
            (group[key], role)
            for key, role in (("leaderTemplate", changes.leader), ("workerTemplate", changes.worker))
            if key in group
        ]
        group |= {"size": changes.worker.replicas + 1} if changes.worker and changes.worker.replicas else {}
    elif item["kind"] == "Deployment":
        templates = [(spec["template"], None)]
    else:
        raise InvalidJobError(("kind",), f"Arena's {item['kind']} cannot be updated. Delete it, and start it again.")
    spec |= {} if changes.replicas is None else {"replicas": changes.replicas}
    for template, role in templates:
        merge_into(template.setdefault("metadata", {}), {"labels": job.labels, "annotations": job.annotations})
        _edit_pod(template["spec"], container := template["spec"]["containers"][0], job, role or Role())
        _edit_flags(container, flags)
    return item


def _check(changes: Service) -> None:
    blank, job = Service(), replace(changes.job, placement=replace(changes.job.placement, selector={}, tolerations=[]))
    others: list[FieldPath] = [
        *((key,) for key, value in asdict(changes).items() if key in _UNCHANGEABLE and value != getattr(blank, key)),
        *(
            ("job", key)
            for key, value in asdict(job).items()
            if key not in _JOB_FIELDS and value != getattr(blank.job, key)
        ),
        *([("job", "placement")] if job.placement != Placement() else []),
        *(("job", "mounts", at) for at, mount in enumerate(job.mounts) if not mount.claim),
    ]
    for path in others:
        raise InvalidJobError(path, "cannot be changed in a service that Arena deployed. Start it anew, with Oarlock.")


def _edit_pod(spec: Object, container: Object, job: Job, role: Role) -> None:
    if command := role.command or job.command:
        words = [job.shell, "-c", command] if isinstance(command, str) else command
        container["command"] = [escape_references(word) for word in words]
        container.pop("args", None)
    container["env"] = [each for each in container.get("env", ()) if each["name"] not in job.env]
    container["env"] += [{"name": name, "value": escape_references(value)} for name, value in job.env.items()]
    merge_into(container, {"image": job.image})
    for resources in (job.resources, role.resources):
        _edit_resources(container.setdefault("resources", {}), resources)
    merge_into(spec, {"nodeSelector": job.placement.selector, "tolerations": scheduling_fields(job)["tolerations"]})
    draft = PodDraft({}, "")
    draft.spec, draft.main = spec, container
    for mount in job.mounts:
        draft.mount(str(mount.claim), {"persistentVolumeClaim": {"claimName": mount.claim}}, str(mount.path))


def _edit_resources(current: Object, wanted: Resources) -> None:
    """Arena sets limits, and for KServe requests too."""
    gpus = None if wanted.gpus is None else str(wanted.gpus)
    given = {"cpu": wanted.cpu, "memory": wanted.memory, "nvidia.com/gpu": gpus, **wanted.devices}
    merge_into(current, {"requests": given if "requests" in current else {}})
    limits = {"cpu": wanted.cpu_limit or wanted.cpu, "memory": wanted.memory_limit or wanted.memory}
    merge_into(current, {"limits": given | limits})


def _edit_flags(container: Object, flags: Mapping[str, object]) -> None:
    """The command that Arena builds is one line of shell text."""
    words = container.get("args") or container.get("command") or [""]
    for flag, value in ((flag, value) for flag, value in flags.items() if value):
        word = escape_references(shlex.quote(f"--{flag}={value}"))
        text, count = re.subn(rf"'--{flag}=[^']*'|--{flag}=\S*", word.replace("\\", r"\\"), words[-1])
        words[-1] = text if count else f"{text.rstrip()} {word}"
