"""Read a TrainJob by laying it over its runtime, which gives a JobSet. Write one that names the same runtime."""

import copy
from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import asdict

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.kubeflow import TRAINER_API_VERSION
from oarlock.core.text import join_words, near_match, quote
from oarlock.core.values import parse_processes, whole_seconds
from oarlock.formats.draft import Draft, FindRuntime
from oarlock.formats.metadata import read_metadata, read_resource, read_seconds, read_suspend
from oarlock.formats.pod_reader import lead_container
from oarlock.formats.pod_writer import PodDraft, merge_into, put_variables
from oarlock.formats.resources import jobset, runtimes
from oarlock.formats.resources.base import ResourceFormat, keep_rest
from oarlock.frameworks import framework_for
from oarlock.frameworks.trainjob import INITIALIZERS, LAUNCHER, NODE
from oarlock.job.cluster import Placement, Pod
from oarlock.job.kubernetes_schema import CONTAINER
from oarlock.job.plan import Plan
from oarlock.job.resource_fields import TRAINJOB
from oarlock.job.schema import JsonObject, object_of
from oarlock.job.sets import Trainer
from oarlock.job.template import containers

_TRAINER = object_of(
    "image numProcPerNode",
    command=[str],
    args=[str],
    env=CONTAINER["env"],
    numNodes=int,
    resourcesPerNode=CONTAINER["resources"],
)
_SPEC = TRAINJOB | object_of("managedBy", trainer=_TRAINER, suspend=bool, activeDeadlineSeconds=int)
_REFERENCE, _OWN = ("spec", "runtimeRef"), ("spec", "trainer")
_POLICIES = ("torch", "jax", "xgboost", "mpi")


def read(manifest: JsonObject, find_runtime: FindRuntime) -> Draft:
    draft, resource = read_resource(manifest, "TrainJob", [TRAINER_API_VERSION], _SPEC)
    draft.set(("kind",), ("kind",), "trainjob")
    read_metadata(draft, resource)
    spec = resource["spec"]
    runtime, trainer = _runtime(draft, spec, find_runtime), spec.pop("trainer", {})
    jobs_spec = runtime.setdefault("template", {}).setdefault("spec", {})
    jobs = {each.get("name"): each for each in jobs_spec.setdefault("replicatedJobs", [])}
    _apply_patches(draft, copy.deepcopy(spec), jobs, runtime["template"].get("metadata", {}))
    jobs = _by_role(jobs_spec)
    policy = _read_policy(draft, runtime, trainer)
    _apply_trainer(draft, trainer, jobs, policy, runtime.get("mlPolicy", {}))
    _apply_initializers(copy.deepcopy(spec.get("initializer", {})), jobs_spec, jobs)
    jobset.read_spec(draft, jobs_spec, (*_REFERENCE, "template", "spec"))
    _name_origins(draft, trainer, LAUNCHER if policy == "mpi" else NODE)
    read_suspend(draft, ("spec", "suspend"), spec.pop("suspend", False))
    deadline = "activeDeadlineSeconds"
    read_seconds(draft, "running_timeout", ("spec", deadline), spec.pop(deadline, None) or None)
    if spec.get("managedBy") == "trainer.kubeflow.org/trainjob-controller":
        del spec["managedBy"]
    keep_rest(draft, spec)
    return draft


def _runtime(draft: Draft, spec: JsonObject, find_runtime: FindRuntime) -> JsonObject:
    """Return the runtime's spec. For one that cannot run here, return enough to write the TrainJob for its operator."""
    reference = spec.get("runtimeRef", {})
    if not (name := reference.get("name")):
        raise InvalidJobError((*_REFERENCE, "name"), "is missing. Name a runtime, such as torch-distributed.")
    if found := find_runtime(name, reference.get("kind", "ClusterTrainingRuntime"), draft.fields.get("namespace")):
        runtime = runtimes.checked_spec(draft, found, _REFERENCE)
        jobs = _by_role(copy.deepcopy({"replicatedJobs": []} | runtime.get("template", {}).get("spec", {})))
        if not (lacking := {NODE, LAUNCHER if "mpi" in runtime.get("mlPolicy", ()) else NODE} - jobs.keys()):
            return runtime
        draft.needs_operator(_REFERENCE, f"has no replicated job {min(lacking)}, which is what Oarlock runs of it.")
    elif name not in runtimes.SHIPPED:
        meant = near_match(name, runtimes.SHIPPED)
        fix = f"Did you mean {meant!r}?" if meant else f"Oarlock has {join_words(runtimes.SHIPPED)}."
        why = f"{quote(name)} is not in this file, nor in a cluster that is in use. {fix} --runtime FILE gives another."
        draft.needs_operator((*_REFERENCE, "name"), why)
    return copy.deepcopy(runtimes.shipped_spec(name if name in runtimes.SHIPPED else "torch-distributed"))


def _pod_of(job: JsonObject) -> JsonObject:
    pod: JsonObject = job.setdefault("template", {}).setdefault("spec", {}).setdefault("template", {})
    return pod


def _patches(spec: JsonObject) -> Iterator[tuple[FieldPath, str, JsonObject]]:
    """Yield each change to a pod template, whichever release of Trainer it was written for, with the job's name."""
    for key in ("podSpecOverrides", "podTemplateOverrides"):
        for at, override in enumerate(spec.get(key, ())):
            for target in override.pop("targetJobs", ()):
                yield ("spec", key, at), target.get("name"), {"spec": override} if "Spec" in key else override
    for at, patch in enumerate(spec.get("runtimePatches", ())):
        for job in patch.get("trainingRuntimeSpec", {}).get("template", {}).get("spec", {}).get("replicatedJobs", ()):
            yield ("spec", "runtimePatches", at), job.get("name"), _pod_of(job)


def _apply_patches(draft: Draft, spec: JsonObject, jobs: Mapping[str, JsonObject], metadata: JsonObject) -> None:
    for path, name, patch in _patches(spec):
        if name not in jobs and not draft.fields.get("needs_operator"):
            raise InvalidJobError(path, f"{quote(name)} is not in the runtime, which has {join_words(jobs)}. Use one.")
        _patch(_pod_of(jobs.get(name, {})), patch)
    patched = (each.get("trainingRuntimeSpec", {}).get("template", {}) for each in spec.get("runtimePatches", ()))
    for marks in (metadata, spec, *(each.get("metadata", {}) for each in patched)):
        for key in ("labels", "annotations"):
            draft.fields[key] = marks.get(key, {}) | draft.fields.get(key, {})


def _patch(base: JsonObject, changes: JsonObject) -> None:
    """Merge as Kubernetes does. Unlike `merge_into`, this keeps empty values, such as a volume's `emptyDir: {}`."""
    for key, value in copy.deepcopy(changes).items():
        if isinstance(value, dict):
            _patch(base.setdefault(key, {}), value)
        elif key in ("containers", "initContainers", "volumes", "env", "volumeMounts"):
            match, items = "mountPath" if key == "volumeMounts" else "name", base.setdefault(key, [])
            for item in value:
                same = next((each for each in items if each.get(match) == item.get(match)), None)
                if same is not None and key.endswith("ontainers"):
                    _patch(same, item)
                else:
                    items[:] = [*(each for each in items if each is not same), item]
        else:
            base[key] = value


def _by_role(spec: JsonObject) -> dict[str, JsonObject]:
    """Give the replicated jobs that train or initialize the names of those roles, and return all by name."""
    jobs = spec["replicatedJobs"]
    has_launcher = any(job.get("name") == LAUNCHER for job in jobs)
    renamed = {}
    for job in jobs:
        step = job.get("template", {}).get("metadata", {}).get("labels", {}).pop(runtimes.STEP_LABEL, None)
        if step in INITIALIZERS or (step == "trainer" and not has_launcher):
            renamed[job.get("name")] = job["name"] = NODE if step == "trainer" else step
            job.pop("replicas", None)
    for dependency in (each for job in jobs for each in job.get("dependsOn", ())):
        dependency["name"] = renamed.get(dependency.get("name"), dependency.get("name"))
    for policy in (spec.get("successPolicy", {}), *spec.get("failurePolicy", {}).get("rules", ())):
        if targets := policy.get("targetReplicatedJobs"):
            targets[:] = [renamed.get(each, each) for each in targets]
    return {job.get("name"): job for job in jobs}


def _read_policy(draft: Draft, runtime: JsonObject, trainer: JsonObject) -> str:
    given, path = runtime.get("mlPolicy", {}), (*_REFERENCE, "mlPolicy")
    policy = next((each for each in _POLICIES if each in given), "none")
    own = given.get(policy, {})
    draft.set(("trainer", "policy"), path, policy)
    if "flux" in given:
        draft.needs_operator((*path, "flux"), "is a policy that Oarlock does not have.")
    for key in own.keys() & {"elasticPolicy", "envInjection"}:
        draft.add_notice((*path, policy, key), "is used only with --via operator.")
    processes, origin = trainer.get("numProcPerNode", own.get("numProcPerNode")), (*_OWN, "numProcPerNode")
    if policy == "mpi":
        is_default = "numProcPerNode" not in trainer and processes == 1  # Then there is a slot for each GPU.
        draft.set(("mpi", "slots_per_worker"), origin, None if is_default else processes)
        draft.set(("mpi", "launcher_is_worker"), path, own.get("runLauncherAsNode"))
        draft.set(("mpi", "implementation"), (*path, "mpi"), own.get("mpiImplementation"))
    else:
        draft.set(("nproc_per_node",), origin, None if processes == "auto" else processes)
    for scheduler in runtime.get("podGroupPolicy", ()):
        notice = "is used with --via operator. Otherwise, give --gang and the --scheduler that is to apply it."
        draft.add_notice((*_REFERENCE, "podGroupPolicy", scheduler), notice)
    return policy


def _apply_trainer(
    draft: Draft, trainer: JsonObject, jobs: Mapping[str, JsonObject], policy: str, ml_policy: JsonObject
) -> None:
    trains = LAUNCHER if policy == "mpi" else NODE
    launcher_is_node = policy == "mpi" and ml_policy["mpi"].get("runLauncherAsNode", False)
    nodes = (ml_policy | trainer).get("numNodes", 1)
    if nodes < 1:
        raise InvalidJobError((*_OWN, "numNodes"), f"{nodes} is too few. Use 1 or more.")
    for name in {NODE, trains}:
        main = lead_container(_pod_of(jobs[name]), NODE)
        if main is None:  # That is refused when the pods are read.
            continue
        count = 1 if name == LAUNCHER else nodes - launcher_is_node
        jobs[name]["template"]["spec"] |= {"parallelism": count, "completions": count}
        own = ("image", "command", "args") if name == trains else ("image",)
        main |= {key: trainer[key] for key in own if key in trainer}
        put_variables(main, last=[{"name": ""} | each for each in copy.deepcopy(trainer.get("env", []))])
        if "resourcesPerNode" in trainer and (name == NODE or launcher_is_node):
            main["resources"] = copy.deepcopy(trainer["resourcesPerNode"])
        if name != trains:  # Oarlock's agent takes the place of its sshd, and the launcher waits for that by itself.
            main.pop("readinessProbe", None)
            waits = jobs[trains].get("dependsOn", [])
            waits[:] = [each for each in waits if each.get("name") != NODE]
        elif main.get("command", [])[:2] == ["tune", "run"]:
            draft.needs_operator(_REFERENCE, "runs TorchTune, whose command only Kubeflow Trainer completes.")


def _apply_initializers(given: JsonObject, spec: JsonObject, jobs: dict[str, JsonObject]) -> None:
    """Give each initializer its settings, and add the one that a runtime lacks. All that trains waits for them."""
    for name in INITIALIZERS:
        if not (own := given.get(name.removesuffix("-initializer"))):
            continue
        if name not in jobs:
            jobs[name] = runtimes.replicated_job(name, None, runtimes.IMAGES + name, name)
            spec["replicatedJobs"].append(jobs[name])
        main = lead_container(_pod_of(jobs[name]), name) or {}
        uri = [{"name": "STORAGE_URI", "value": own["storageUri"]}] if "storageUri" in own else []
        put_variables(main, last=[*uri, *({"name": ""} | each for each in own.get("env", ()))])
        if secret := own.get("secretRef"):
            main.setdefault("envFrom", []).append({"secretRef": secret})
        for job in (jobs[role] for role in (NODE, LAUNCHER) if role in jobs):
            waits = [each for each in job.get("dependsOn", ()) if each.get("name") != name]
            job["dependsOn"] = [*waits, {"name": name, "status": "Complete"}]
    if jobs.keys() & INITIALIZERS:
        _drop_workspace_claims(spec, jobs)


def _drop_workspace_claims(spec: JsonObject, jobs: Mapping[str, JsonObject]) -> None:
    """Where the runtime makes a claim only to share /workspace, Oarlock's shared folders take its place."""
    made = (each for policy in spec.get("volumeClaimPolicies", ()) for each in policy.get("templates", ()))
    claims = {each.get("metadata", {}).get("name") for each in made}
    users = [each for job in jobs.values() for each in containers(_pod_of(job))]
    mounts = [mount for each in users for mount in each.get("volumeMounts", ()) if mount.get("name") in claims]
    if all(mount.get("mountPath", "").startswith("/workspace") for mount in mounts):
        spec.pop("volumeClaimPolicies", None)
        for each in (each for each in users if "volumeMounts" in each):
            each["volumeMounts"] = [mount for mount in each["volumeMounts"] if mount not in mounts]


def _name_origins(draft: Draft, trainer: JsonObject, role: str) -> None:
    """Make errors about what the TrainJob itself has set name its fields, and not the runtime's."""
    fields = {"image": "image", "command": "command", "args": "args", "env": "env", "resourcesPerNode": "resources"}
    for key in (key for key in fields if key in trainer or key == "command"):
        for field in ((fields[key],), ("roles", role, fields[key])):
            draft.move_origins(field, (*_OWN, key))
    draft.move_origins(("roles", NODE, "replicas"), (*_OWN, "numNodes"))


def write_spec(plan: Plan, pods: Mapping[str, PodDraft], notify: Callable[[str], None]) -> JsonObject:
    job, policy = plan.job, (plan.job.trainer or Trainer()).policy
    spec = {key: copy.deepcopy(value) for key, value in (job.operator_fields or {}).items() if key in _SPEC}
    if "runtimeRef" not in spec:
        if not (name := next((name for name, (own, _) in runtimes.SHIPPED.items() if policy in own), None)):
            raise InvalidJobError(("trainer", "policy"), f"{policy} has no shipped runtime. Submit a TrainJob's file.")
        spec["runtimeRef"] = {"name": name}
    _check_left_to_runtime(plan, notify)
    main = pods[LAUNCHER if policy == "mpi" else NODE].main
    processes = job.mpi.slots_per_worker if job.mpi else parse_processes(job.nproc_per_node or "auto")
    if processes in ("cpu", "gpu"):
        raise InvalidJobError(("nproc_per_node",), f"{processes!r} is not known to a TrainJob. Give a number.")
    is_stand_in = main.get("image") in [image for _, image in runtimes.SHIPPED.values()]  # The cluster's may be newer.
    trainer = {
        "image": None if is_stand_in else main.get("image"),
        "numNodes": framework_for(job.kind).workers(job),
        "numProcPerNode": None if processes == "auto" else processes,
        "resourcesPerNode": pods[NODE if NODE in pods else LAUNCHER].main.get("resources"),
    }
    fields = {
        "suspend": job.run.suspend or None,
        "activeDeadlineSeconds": whole_seconds(job.run.running_timeout) or None,
    }
    words = {key: main[key] for key in ("command", "args", "env") if key in main}
    return merge_into(spec, fields) | {"trainer": merge_into({}, trainer) | words}


def _check_left_to_runtime(plan: Plan, notify: Callable[[str], None]) -> None:
    """A TrainJob has no pod template. A file's settings for its pods are in its runtime already, or in its patches."""
    job, fix = plan.job, "Put it in the runtime or in runtimePatches, or drop --via operator."
    for field in ("mounts", "sync", "env_from_secrets"):
        if getattr(job, field):
            raise InvalidJobError((field,), f"is not a field of a TrainJob. {fix}")
    settings = asdict(job.placement) | asdict(job.pod)
    usual = asdict(Placement(queue_name=job.placement.queue_name)) | asdict(Pod())
    unused = [name for name, value in settings.items() if value != usual[name]]
    unused += [name for name in ("retry", "ttl_after_finished") if getattr(job.run, name)]
    unused += ["working_dir"] if job.working_dir and not plan.expands else []
    if unused:
        notify(f"A TrainJob has no field for the job's {join_words(unused)}. Its runtime and patches decide instead.")


FORMAT = ResourceFormat("TrainJob", TRAINER_API_VERSION, read, write_spec, jobset.role_labels)
