"""Turn a service into its plan: apply defaults, run the checks that span fields, and add what its kind needs."""

import re
import shlex
from collections.abc import Mapping

from msgspec.structs import asdict, replace

from oarlock.core.errors import InvalidJobError
from oarlock.core.policy import Success
from oarlock.core.text import join_words, quote, spelling_hint
from oarlock.frameworks.planning import make_plan
from oarlock.frameworks.servers import kind_for
from oarlock.frameworks.servers.base import ServerKind, require, with_values
from oarlock.job.cluster import Placement
from oarlock.job.model import Job, Role, RunPolicy
from oarlock.job.plan import Plan
from oarlock.job.reading import read_as
from oarlock.job.schema import JsonObject
from oarlock.job.serving import Probe, Service
from oarlock.job.serving_plan import PORT_VARIABLE, ServicePlan
from oarlock.job.serving_status import GRPC, METRICS, RESTFUL, Endpoint

JOB_FIELDS = (
    *("command", "args", "shell", "image", "working_dir", "env", "pass_env", "secret_env", "env_from_secrets"),
    *("labels", "annotations", "code", "requirements", "sync", "resources", "mounts", "storage", "pod", "template"),
)
"""A service's replicas take these fields of a job, and the parts of two more that follow."""
PLACEMENT_FIELDS, RUN_FIELDS = ("selector", "tolerations", "priority", "scheduler"), ("grace_period",)

DEFAULT_PORT = 8080
"""A server that listens wherever it is told to gets this port in a cluster, and locally a free one."""
_ROLE = "server"
_PROBE_OPTIONS = ("initialDelaySeconds", "periodSeconds", "timeoutSeconds", "successThreshold", "failureThreshold")
_ACTION_OPTIONS = {
    "httpGet": ("path", "port", "host", "scheme"),
    "tcpSocket": ("port", "host"),
    "grpc": ("port", "service"),
    "exec": ("command",),
}


def kind_of(service: Service) -> ServerKind:
    return kind_for(service.kind or ("model" if service.job.command is None else "custom"))


def checked_service(service: Service) -> Service:
    """Check the service's own fields, and fill in their defaults. Doing so again changes nothing."""
    service = read_as(Service, service)
    kind = kind_of(service)
    require(service.name, ("name",), "Give the service one.")
    check_fields(service, kind)
    if service.model and service.model_path:
        raise InvalidJobError(("model_path",), "says where the model is, and so does --model. Keep one of the two.")
    if service.expose_service and not service.enable_istio:
        raise InvalidJobError(("expose_service",), "works through Istio's gateway. Add --enable-istio.")
    service = with_values(replace(service, kind=kind.name), version=kind.default_version() or None)
    if len(title := f"{service.name}-{service.version}") > 63:
        raise InvalidJobError(
            ("name",), f"makes the host name {quote(title)}, which is over 63 characters. Shorten it."
        )
    return kind.with_defaults(service)


def check_fields(service: Service, kind: ServerKind) -> None:
    """Refuse what this kind of service does not take."""
    for field in _given(service, Service()):
        if field not in ("name", "version", "kind", "job", *kind.fields):
            raise InvalidJobError((field,), f"is not for a {kind.name} service. Leave it out.")
    job, roles = service.job, {"worker": Role(affinity=service.job.roles.get("worker", Role()).affinity)}
    foreign: list[tuple[str, ...]] = [
        *(
            (field,)
            for field in _given(job, Job(kind="job"))
            if field not in (*JOB_FIELDS, "placement", "run", "roles", "conventions")
        ),
        *(("placement", field) for field in _given(job.placement, Placement()) if field not in PLACEMENT_FIELDS),
        *(("run", field) for field in _given(job.run, RunPolicy()) if field not in RUN_FIELDS),
        *([("roles",)] if job.roles not in ({}, roles) else []),
    ]
    for path in foreign:
        raise InvalidJobError(("job", *path), "is for a job, and not for a service. Leave it out.")
    if job.command is not None and not kind.takes_command:
        raise InvalidJobError(("job", "command"), f"is not for a {kind.name} service. To run one: oarlock serve custom")


def _given(value: Service | Job | Placement | RunPolicy, blank: Service | Job | Placement | RunPolicy) -> list[str]:
    return [field for field, each in asdict(value).items() if each != getattr(blank, field)]


def make_service_plan(
    service: Service, job: Job, model_path: str | None, earlier_files: Mapping[str, bytes]
) -> ServicePlan:
    """`service` has been checked. `job` is its job with what the client has added, such as the model's claim."""
    kind = kind_of(service)
    ports = {RESTFUL: service.restful_port, GRPC: service.port, METRICS: service.metrics_port}
    if not any(ports.values()) and "restful_port" in kind.fields:
        ports[RESTFUL] = DEFAULT_PORT
    endpoints = [Endpoint(name, port) for name, port in ports.items() if port]
    if len({each.port for each in endpoints}) < len(endpoints):
        those = join_words(f"{each.name} {each.port}" for each in endpoints)
        raise InvalidJobError(("port",), f"gives the service one port twice: {those}. Use different ones.")
    replica = kind.adjust_replica(service, _replica_plan(service, job, kind.command(service, model_path)))
    argv = replica.roles[0].argv
    shell_text = " ".join(argv) if "-c" in argv else ""
    plan = ServicePlan(
        service=service,
        name=str(service.name),
        version=service.version or "",
        kind=kind.name,
        replicas=1 if service.replicas is None else service.replicas,
        replica=replica,
        endpoints=endpoints,
        probes=_probes(service, endpoints),
        follows_port=len(endpoints) == 1 and bool(re.search(rf"\$\{{?{PORT_VARIABLE}\b", shell_text)),
        notices=[*replica.notices, *kind.notices(service)],
    )
    return kind.finish(plan, earlier_files)


def _replica_plan(service: Service, job: Job, built: str | None) -> Plan:
    command = job.command or built
    pod = replace(job.pod, image_pull_policy=job.pod.image_pull_policy or "IfNotPresent")
    job = replace(job, name=service.name, command=command, args=job.args or (None if command else []), pod=pod)
    try:
        plan = make_plan(replace(_with_volumes(service, job), storage=None))
    except InvalidJobError as error:
        raise InvalidJobError(("job", *error.path), error.problem, error.where) from None
    job, role = replace(plan.job, roles={_ROLE: plan.job.roles["worker"]}), replace(plan.roles[0], name=_ROLE)
    return replace(plan, job=job, roles=[role], success=Success(_ROLE))


def _with_volumes(service: Service, job: Job) -> Job:
    """A job's mounts have no empty folders and no subpaths, so these go into its pod template."""
    claims = {each.claim: each for each in job.mounts if each.claim in service.subpaths}
    for name in service.subpaths.keys() - claims.keys() - service.temp_dirs.keys():
        raise InvalidJobError(("subpaths",), f"{quote(name)} is mounted neither by --data nor by --temp-dir.")
    sources: list[tuple[str, str | None, JsonObject]] = [
        *((name, path, {"emptyDir": {}}) for name, path in service.temp_dirs.items()),
        *((str(name), each.path, {"persistentVolumeClaim": {"claimName": name}}) for name, each in claims.items()),
    ]
    if not sources:
        return job
    if job.template:
        raise InvalidJobError(("template",), "cannot be used with temp_dirs or subpaths. Put those volumes in it.")
    volumes = [{"name": f"volume-{at}", **source} for at, (_, _, source) in enumerate(sources)]
    mounts = [
        {"name": f"volume-{at}", "mountPath": path}
        | ({"subPathExpr": within} if (within := service.subpaths.get(name)) else {})
        for at, (name, path, _) in enumerate(sources)
    ]
    template = {"spec": {"volumes": volumes, "containers": [{"name": "job", "volumeMounts": mounts}]}}
    return replace(job, template=template, mounts=[each for each in job.mounts if each not in claims.values()])


def _probes(service: Service, endpoints: list[Endpoint]) -> dict[str, JsonObject]:
    """Without a readiness probe, an update would send requests to replicas that do not listen yet."""
    readiness = service.readiness_probe
    if endpoints and not readiness.action:
        readiness = replace(readiness, action="tcpSocket", options={"periodSeconds": 1} | readiness.options)
    given = {"readiness": readiness, "liveness": service.liveness_probe, "startup": service.startup_probe}
    port = endpoints[0].port if endpoints else 0
    return {f"{name}Probe": _probe(each, f"{name}_probe", port) for name, each in given.items() if each != Probe()}


def _probe(probe: Probe, field: str, port: int) -> JsonObject:
    require(probe.action, (field, "action"), "Say how the probe checks, such as httpGet.")
    allowed = {"action_options": _ACTION_OPTIONS[str(probe.action)], "options": _PROBE_OPTIONS}
    for part, known in allowed.items():
        for key in (key for key in getattr(probe, part) if key not in known):
            raise InvalidJobError((field, part), f"{quote(key)} is not one of its options. {spelling_hint(key, known)}")
    action: JsonObject = dict(probe.action_options)
    try:
        if probe.action == "exec":
            require(action.get("command"), (field, "action_options"), "Give it 'command=PROGRAM ARGUMENT'.")
            action["command"] = shlex.split(action["command"])
        else:
            action["port"] = int(action.get("port", port))
    except ValueError as error:
        raise InvalidJobError(
            (field, "action_options"), f"cannot be read ({error}). Check its port or quotes."
        ) from None
    return {str(probe.action): action, **probe.options}
