"""The pod template of a role: the job's settings, and what Oarlock adds in order to run it."""

from msgspec.structs import replace

from oarlock.backends.kubernetes.render import gang, placement, services
from oarlock.backends.kubernetes.render.container_env import declare_variables, identity
from oarlock.backends.kubernetes.render.context import RenderContext
from oarlock.backends.kubernetes.render.evaluation import add_results_checker
from oarlock.backends.kubernetes.render.folders import RUN, STORAGE
from oarlock.backends.kubernetes.render.helpers import NO_MESH, add_helper
from oarlock.backends.kubernetes.render.payload import Payload, code_secret
from oarlock.backends.kubernetes.render.runtime_files import script_key, volume_source
from oarlock.formats.pod_writer import (
    WORK,
    PodDraft,
    container_resources,
    escape_command,
    merge_into,
    put_variables,
    write_pod,
)
from oarlock.job.model import Resources
from oarlock.job.plan import KEY_VARIABLE, Plan, RolePlan
from oarlock.job.sync import LOGIN
from oarlock.job.template import OPERATOR_LABEL
from oarlock.runtime.kubernetes import keys

_SCRIPTS, _CODE = "/oarlock/job", "/oarlock/code"
_WRAPPER = ["sh", f"{_SCRIPTS}/run.sh"]
_ALWAYS_SHIPPED = ("run.sh", "take_stacks.sh", "take_stacks.py", "hook/sitecustomize.py")


def replica_pod(context: RenderContext, role: RolePlan, payload: Payload) -> PodDraft:
    job, plan = context.job, context.plan
    own = context.mode.role_labels(role)
    defaults = role.thread_variables() | ({"HOME": RUN} if job.pod.run_as_user else {})  # That user has no home.
    login = {name: (context.id, name) for name in LOGIN if name in job.env or job.sync}
    pod = write_pod(plan, role, context.replica_selector | own, defaults, login)
    _label(pod, context, role, own | {keys.ATTEMPT: "1"})
    pod.spec["restartPolicy"] = "Never"
    pod.spec.setdefault("enableServiceLinks", False)  # A Service named master would set MASTER_PORT.
    if context.has_peer_services:
        pod.spec["subdomain"] = context.subdomain
        if pod.spec.get("hostNetwork"):  # It would use the node's DNS, which does not know its peers.
            pod.spec.setdefault("dnsPolicy", "ClusterFirstWithHostNet")
    if context.mode.connects_replicas or job.run.node_timeout:  # An operator waits for ever for an evicted pod.
        placement.limit_wait_for_node(pod.spec, job.run.node_timeout)
    for container in (*pod.spec["containers"], *pod.spec.get("initContainers", ())):
        container.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")  # Its status gets its last lines.
    _mount_own(pod, context, role, payload)
    if role.scripts:
        key = {"secretKeyRef": {"name": context.id, "key": keys.TOKEN_KEY}}
        put_variables(pod.main, first=[{"name": KEY_VARIABLE, "valueFrom": key}])
    declare_variables(pod, context, role)
    if role.has_command:
        pod.main |= {"command": _WRAPPER, "args": escape_command(plan, role.command(_SCRIPTS))}
        if job.code:
            pod.main["workingDir"] = WORK  # Its own folder may be in the code, which is yet to be unpacked.
    else:
        _add_first_steps(pod, context)
    context.mode.adapt_pod(context, role, pod)
    add_results_checker(pod, context, role)
    for service in plan.services:
        services.share_folder(pod, context, role, service)
    return pod


def script_names(plan: Plan) -> list[str]:
    """Return the files of runtime/scripts that the job's replicas run."""
    return [*_ALWAYS_SHIPPED, *(["install_requirements.py"] if plan.job.requirements else []), *plan.scripts]


def roles_share_a_template(plan: Plan) -> bool:
    """Return whether the roles differ in nothing that goes into a pod template."""

    def inputs(role: RolePlan) -> object:
        pod = replace(role, name="", replicas=0, env={}, one_host_env={}, operator_env=[], serves=False, joins=None)
        if role.scripts and not role.argv:  # Its script does not look at the arguments.
            pod = replace(pod, argv=plan.roles[0].argv, arguments=plan.roles[0].arguments)
        return replace(pod, resources=Resources()), container_resources(role), plan.own_env(role)

    return all(inputs(role) == inputs(plan.roles[0]) for role in plan.roles)


def _label(pod: PodDraft, context: RenderContext, role: RolePlan, own: dict[str, str]) -> None:
    job, metadata = context.job, pod.template["metadata"]
    labels, annotations = job.labels | metadata.get("labels", {}), job.annotations | metadata.get("annotations", {})
    if context.mode.connects_replicas:  # Whatever selects an operator's pods then selects these too.
        labels[f"{OPERATOR_LABEL}job-name"] = context.plan.name
        if keys.ROLE in own or len(context.plan.roles) == 1:
            labels[f"{OPERATOR_LABEL}replica-type"] = role.name
    mesh = {} if NO_MESH.keys() & {*labels, *annotations} else NO_MESH
    labels |= context.labels("replica") | own | gang.pod_labels(context)
    annotations = mesh | placement.NO_DISRUPTION | annotations | gang.pod_annotations(context, role)
    merge_into(metadata, {"labels": labels, "annotations": annotations})


def _mount_own(pod: PodDraft, context: RenderContext, role: RolePlan, payload: Payload) -> None:
    job = context.job
    scripts = [{"key": script_key(name), "path": name} for name in ("variables.sh", *script_names(context.plan))]
    pod.mount("oarlock-job", {"configMap": {"name": context.id, "items": scripts}}, _SCRIPTS)
    pod.mount("oarlock-run", {"emptyDir": {}}, RUN)
    if context.plan.runs_own_code:
        pod.mount("oarlock-runtime", volume_source(context.code_config_map), keys.OWN_CODE)
    if role.scratch:
        pod.mount("oarlock-scratch", {"emptyDir": {}}, role.scratch)
    for path, view in role.scratch_views.items():
        volume, within = ("oarlock-scratch", view) if role.scratch else ("oarlock-run", f"scratch/{view}")
        pod.mount(volume, {}, path, subPath=within)
    home, source, folder = RUN, dict[str, object](), ""
    if job.storage:
        home, source = STORAGE, {"persistentVolumeClaim": {"claimName": job.storage}}
        pod.mount("oarlock-storage", source, home, subPath=keys.storage_folder(context.id))
        folder = f"{keys.storage_folder(context.id)}/"
        for path in (path for path in role.shared_folders if not pod.mount_holding(path)):
            pod.mount("oarlock-storage", source, path, subPath=f"{folder}shared{path}")
    if not role.has_command:  # With no script to make the folder, a mount has the kubelet do it.
        pod.mount(
            "oarlock-storage" if job.storage else "oarlock-run", source, f"{home}/output", subPath=f"{folder}output"
        )
    if job.code:
        pieces = [{"secret": {"name": code_secret(context, at)}} for at in range(len(payload.code))]
        pod.mount("oarlock-code", {"projected": {"sources": pieces}}, _CODE)
    if files := [{"key": key, "path": key} for key in sorted(payload.files)]:
        pod.mount("oarlock-files", {"secret": {"secretName": context.id, "items": files}}, "/oarlock/files")
    for at, mount in enumerate(job.mounts):
        if mount.file:  # The file alone, so that the rest of its folder stays as the image has it.
            pod.mount("oarlock-files", {}, mount.path or mount.file, subPath=f"file-{at}")


def _add_first_steps(pod: PodDraft, context: RenderContext) -> None:
    """Add init containers for what run.sh does before a command: unpack the code, and wait for the peers."""
    if context.job.code:
        step = add_helper(pod, context, "oarlock-unpack", ["sh", "-c", f"cat {_CODE}/* | tar -xzomf - -C {WORK}"])
        for name, path in (("oarlock-code", _CODE), ("oarlock-work", WORK)):
            pod.mount(name, {}, path, step)
    if context.has_peer_services:
        gate = add_helper(pod, context, "oarlock-wait", _WRAPPER)
        put_variables(gate, first=identity(context))
        pod.mount("oarlock-job", {}, _SCRIPTS, gate)
