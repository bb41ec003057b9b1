"""A Ray job is a Ray cluster of its own, whose head runs the command as the driver. See scripts/ray_replica.py."""

import json
import math
import re
from collections.abc import Iterator

from msgspec.structs import replace

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.policy import Success
from oarlock.core.text import join_words, pluralize, quote, spelling_hint
from oarlock.core.values import parse_duration, parse_quantity
from oarlock.frameworks.base import Framework, KindFlag, Resource, Wiring, address, replicas, requested
from oarlock.job import ray
from oarlock.job.kubernetes_schema import operator_field_names
from oarlock.job.model import Job
from oarlock.job.options import Flag
from oarlock.job.plan import Host, Need, Port, RolePlan, Scratch, Template
from oarlock.job.schema import JsonObject
from oarlock.job.template import containers, training_container, variable_names
from oarlock.job.types import MAX_REPLICAS

HEAD = "head"
_MAX_NAME_LENGTH_IN_KUBERAY = 47
_LEAST_SHARED_MEMORY = 2 * 2**30
_SET_BY_OARLOCK = ("address", "block", "head", "node-ip-address", "port", "temp-dir")
_LEAST_MEMORY = {HEAD: 2**30, "worker": 2**29}


def _group_flag(name: str, field: str, help: str) -> KindFlag:
    return KindFlag(Flag(name, "N"), ("ray", "groups", "worker", field), help)


class Ray(Framework):
    kind = "rayjob"
    title = "Ray"
    aliases = ("ray", "rj")
    roles = (HEAD, "worker")
    has_free_roles = True
    default_workers = 0
    single_roles = (HEAD,)
    command_roles = (HEAD,)
    resource = Resource("RayJob", "", "ray", None, 6379, has_plain_pods=True)
    options = ("ray",)
    has_arena_variables = False
    flags = (
        KindFlag(Flag("--worker-replicas", "N"), ("roles", "worker", "replicas"), "Workers, as --workers. Default: 0."),
        KindFlag(Flag("--head-gpu", "N"), ("roles", HEAD, "resources", "gpus"), "GPUs for the head."),
        KindFlag(Flag("--worker-gpu", "N"), ("roles", "worker", "resources", "gpus"), "GPUs for each worker."),
        KindFlag(Flag("--active-deadline-seconds", "DURATION"), ("run", "running_timeout"), "As --running-timeout."),
        _group_flag("--worker-min-replicas", "min_replicas", "The fewest workers that the autoscaler keeps."),
        _group_flag("--worker-max-replicas", "max_replicas", "The most workers that the autoscaler starts."),
        _group_flag("--worker-num-of-hosts", "hosts", "The nodes that each worker stands for. Default: 1."),
    )

    def replicas_for_workers(self, job: Job, workers: int) -> dict[str, int]:
        return {HEAD: 1, "worker": workers}

    def workers(self, job: Job) -> int:
        return replicas(job) - replicas(job, HEAD)

    def normalize(self, job: Job) -> Job:
        for name in settings(job).groups:
            if name not in (known := list(dict.fromkeys([*self.roles, *job.roles]))):
                problem = f"{quote(name)} is not a role of this job. {spelling_hint(name, known)}"
                raise InvalidJobError(("ray", "groups", name), problem)
        return job

    def check(self, job: Job) -> Iterator[str]:
        if HEAD not in job.roles:
            raise InvalidJobError(("roles",), "has no head to run the command. Add 'head: {}'.")
        _check_groups(job)
        if job.via == "operator":
            _check_for_operator(job)
            return
        if job.roles[HEAD].command is None:
            raise InvalidJobError(("command",), 'is missing. Give Ray\'s driver, such as "python train.py".')
        for name, role in job.roles.items():
            if name != HEAD and (role.command or role.args):
                problem = "would never run, since a worker only serves Ray's tasks. Use its group's setup instead."
                raise InvalidJobError(("roles", name, "command" if role.command else "args"), problem)
        _check_entrypoint(job)
        _check_probes(job)
        yield from _check_fixed_size(job)
        yield from _node_notices(job)
        yield from _operator_only_notices(job)

    def wire(self, job: Job, role: str) -> Wiring:
        nodes = sum(_nodes(job, name) for name in job.roles)
        oarlock_env: dict[str, Template] = {
            "RAY_ADDRESS": address(HEAD),
            "FQ_RAY_IP": (Host(HEAD),),  # KubeRay sets this and the next.
            "RAY_PORT": (Port(HEAD),),
            "OARLOCK_RAY_HOST": (Host(numeric=True),),
            "OARLOCK_RAY_FOLDER": (Scratch(),),
            "OARLOCK_RAY_NODE": json.dumps({"params": _start_params(job, role), "keep": _given_variables(job, role)}),
        }
        if setup := group_of(job, role).setup:
            oarlock_env["OARLOCK_RAY_SETUP"] = " ".join(setup)
        if role == HEAD:
            oarlock_env |= _entrypoint_variables(job, nodes)
        defaults = {"PYTHONUNBUFFERED": "1", "RAY_USAGE_STATS_ENABLED": "0", "RAY_COLOR_PREFIX": "0"}
        one_host = {
            "OARLOCK_RAY_ONE_HOST": str(nodes),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # In spite of its name, this keeps Ray on loopback on Linux too.
            "AUTOSCALER_METRIC_PORT": "0",
            "DASHBOARD_METRIC_PORT": "0",
        }
        return Wiring(oarlock_env, defaults, one_host)

    def adjust_role(self, job: Job, role: RolePlan) -> RolePlan:
        by_operator, pre_stop = job.via == "operator", settings(job).pre_stop_command
        is_arenas = job.conventions == "arena"
        # Without the operator, Ray's node ends with its replica, so the usual hook is not needed.
        has_hook = pre_stop != ray.Ray().pre_stop_command or (by_operator and is_arenas)
        role = replace(
            role,
            replicas=_nodes(job, role.name),
            scripts=["ray.sh", "ray_replica.py", "ray_node.py", "ray_entrypoint.py"],
            template=_with_pre_stop(role, pre_stop) if has_hook else role.template,
        )
        if is_arenas or not by_operator:  # Ray's object store is in /dev/shm, which KubeRay would provide.
            size = max(role.resources.max_memory or 0, _LEAST_SHARED_MEMORY)
            role = replace(role, share_memory=f"{size // 2**30}Gi")
        if by_operator:  # Ray's images cannot enter /root, and tasks there would each start a thread on every CPU.
            role = replace(role, home=None, processes=math.ceil(role.resources.max_cpus or 1))
        return role

    def needs(self, job: Job) -> Iterator[Need]:
        if not job.requirements:
            fix = "Install 'ray[default]' with pip, and activate that environment."
            yield Need(("kind",), "Ray", fix, "ray")

    def success(self, job: Job) -> Success:
        return Success(HEAD)

    def serves(self, job: Job, role: str) -> bool:
        return role != HEAD


def settings(job: Job) -> ray.Ray:
    return job.ray or ray.Ray()


def group_of(job: Job, role: str) -> ray.Group:
    return settings(job).groups.get(role, ray.Group())


def _nodes(job: Job, role: str) -> int:
    return replicas(job, role) * group_of(job, role).hosts


def held_by_command(job: Job) -> dict[str, float]:
    amounts = {name: parse_quantity(str(amount)) for name, amount in settings(job).entrypoint_resources.items()}
    return {name: amount for name, amount in amounts.items() if amount}


def _entrypoint_variables(job: Job, nodes: int) -> dict[str, Template]:
    runtime_env = dict(settings(job).runtime_env)
    variables = runtime_env.pop("env_vars", None)
    entrypoint = {"runtime_env": runtime_env, "resources": held_by_command(job), "metadata": settings(job).metadata}
    # The job's variables may hold secrets, so they go under a name whose value is masked wherever it is shown.
    hidden = {"OARLOCK_RAY_SECRET_VARS": json.dumps(variables)} if variables else {}
    return {"OARLOCK_RAY_ENTRYPOINT": json.dumps(entrypoint | {"nodes": nodes}), **hidden}


def _start_params(job: Job, name: str) -> dict[str, str]:
    """Return the role's flags of `ray start`. As under KubeRay, its resources fill in those that it does not give."""
    role = job.roles[name]
    other_gpus = sum(int(count) for device, count in role.resources.devices.items() if _is_gpus(device, count))
    sizes = {
        "num-cpus": requested(role, "cpu"),
        "num-gpus": role.resources.gpus or other_gpus,
        "memory": role.resources.max_memory,
    }
    given = {key: value for key, value in group_of(job, name).start_params.items() if key not in _SET_BY_OARLOCK}
    return {key: str(math.ceil(size)) for key, size in sizes.items() if size} | given


def _is_gpus(device: str, count: str) -> bool:
    return count.isdigit() and names_gpus(device)


def names_gpus(resource: str) -> bool:
    return bool(re.search(r"gpu$|^nvidia\.com/mig-", resource))


def _given_variables(job: Job, name: str) -> list[str]:
    """Return the job's own counts of threads. Ray's tasks do not get Oarlock's, since each has only part of a node."""
    role = job.roles[name]
    main = training_container(role.template or {}, Ray.resource.container) or {}
    return [each for each in (*role.env, *job.pass_env, *variable_names(main)) if each.endswith("_THREADS")]


def _with_pre_stop(role: RolePlan, command: str) -> JsonObject:
    hook = {"preStop": {"exec": {"command": ["/bin/sh", "-c", command]}}}
    main = {"name": role.container} | role.main | {"lifecycle": role.main.get("lifecycle", {}) | hook}
    listed = [main if each is role.main else each for each in containers(role.template)]
    spec = role.template.get("spec", {}) | {"containers": listed if role.main else [main, *listed]}
    return role.template | {"spec": spec}


def _check_groups(job: Job) -> None:
    for name, group in settings(job).groups.items():
        path: FieldPath = ("ray", "groups", name)
        for key in group.start_params:
            if not re.fullmatch(r"[a-z][a-z0-9_-]*", key):
                problem = f"{quote(key)} is not the name of a flag. Write it without dashes, such as num-cpus."
                raise InvalidJobError((*path, "start_params", key), problem)
        if name == HEAD and group != ray.Group(start_params=group.start_params, setup=group.setup):
            raise InvalidJobError(path, "is for workers: there is always one head. Keep only start_params and setup.")
        if group.max_replicas and (group.min_replicas or 0) > group.max_replicas:
            problem = f"{group.min_replicas} is above the most, {group.max_replicas}. Lower it."
            raise InvalidJobError((*path, "min_replicas"), problem)
        if _nodes(job, name) > MAX_REPLICAS:
            problem = f"gives the job {_nodes(job, name):,} nodes, and it may have {MAX_REPLICAS:,}. Use fewer."
            raise InvalidJobError((*path, "hosts"), problem)


def _check_for_operator(job: Job) -> None:
    if len(job.name or "") > _MAX_NAME_LENGTH_IN_KUBERAY:
        problem = f"{quote(job.name)} is longer than the {_MAX_NAME_LENGTH_IN_KUBERAY} characters that KubeRay takes."
        raise InvalidJobError(("name",), f"{problem} Shorten it.")
    if "memory" in held_by_command(job):
        problem = "has no field in a RayJob, and Ray refuses it as a custom resource. Drop it, or --via operator."
        raise InvalidJobError(("ray", "entrypoint_resources", "memory"), problem)
    if (job.operator_fields or {}).get("clusterSelector"):
        given: dict[FieldPath, object] = {
            ("placement", "queue_name"): job.placement.queue_name,
            ("run", "suspend"): job.run.suspend,
            ("run", "retry"): job.run.retry,
        }
        for path in (path for path, value in given.items() if value):
            problem = "needs a Ray cluster of the job's own, or KubeRay fails the job. Drop it, or the clusterSelector."
            raise InvalidJobError(path, problem)
    if (job.run.suspend or job.placement.queue_name) and not settings(job).shutdown_after_finished:
        problem = "is off, and KubeRay can suspend or queue only a job whose cluster it may remove. Turn it on."
        raise InvalidJobError(("ray", "shutdown_after_finished"), problem)


def _check_probes(job: Job) -> None:
    main = training_container(job.roles[HEAD].template or {}, Ray.resource.container) or {}
    probes = str([probe for key, probe in main.items() if key.endswith("Probe")])
    if re.search(r"\b8265\b", probes) and group_of(job, HEAD).start_params.get("include-dashboard") != "true":
        problem = "has a probe of Ray's dashboard, which is off. Remove it, or start the head with include-dashboard."
        raise InvalidJobError(job.path_of(HEAD, "template"), problem)


def _check_entrypoint(job: Job) -> None:
    """The command runs on the head, whereas the operator would run it on any node that has what it asks for."""
    params = _start_params(job, HEAD)
    for name, amount in held_by_command(job).items():
        if name in ("CPU", "GPU"):
            offered = params.get(f"num-{name.lower()}s", "" if name == "CPU" else "0")
            is_short = offered.isdigit() and int(offered) < amount
        else:
            is_short = name != "memory" and ":" not in name and name not in params.get("resources", "")
        if is_short:
            problem = f"{amount:g} is more {name} than the head has. Give the head as much, or add --via operator."
            raise InvalidJobError(("ray", "entrypoint_resources", name), problem)


def _check_fixed_size(job: Job) -> Iterator[str]:
    own = settings(job)
    for name, group in own.groups.items():
        if own.autoscaler.enabled and group.max_replicas and name not in job.roles:
            problem = (
                f"only KubeRay's autoscaler would ever start a replica of {name}, whose tasks would wait for ever. "
                "Give it replicas, or add --via operator."
            )
            raise InvalidJobError(("ray", "autoscaler", "enabled"), problem)
    if own.autoscaler.enabled:
        yield f"The job keeps {pluralize(Ray().workers(job), 'worker')}: autoscaling needs --via operator."


def _node_notices(job: Job) -> Iterator[str]:
    for name, role in job.roles.items():
        params, least = group_of(job, name).start_params, _LEAST_MEMORY[HEAD if name == HEAD else "worker"]
        if replaced := [key for key in params if key in _SET_BY_OARLOCK and key not in ("block", "head")]:
            yield f"Oarlock sets Ray's {join_words(replaced)} for the {name}, in place of the job's own value."
        if role.port and name != HEAD:
            yield f"Ray's workers take free ports, so the {name}'s port is not used."
        if (role.resources.max_memory or least) < least:
            yield f"Ray's own processes may not fit into the {name}'s memory. Give it {least // 2**20}Mi or more."
    params = group_of(job, HEAD).start_params
    if "include-dashboard" not in params and params.keys() & {"dashboard-host", "dashboard-port"}:
        yield "Ray's dashboard is off, unless the head's start parameters have include-dashboard: 'true'."


def _operator_only_notices(job: Job) -> Iterator[str]:
    own = settings(job)
    if not own.shutdown_after_finished or parse_duration(own.cluster_ttl) > parse_duration(ray.Ray().cluster_ttl):
        yield "Ray's cluster ends with the job, whose logs stay. Only --via operator keeps a cluster for longer."
    bounds = ((name, each) for name, group in own.groups.items() for each in (group.min_replicas, group.max_replicas))
    is_bounded = any(bound and bound != replicas(job, name) for name, bound in bounds)
    given = {
        "Ray version": own.version,
        "head service type": own.head_service_type != "ClusterIP",
        "autoscaler settings": not own.autoscaler.enabled and (is_bounded or own.autoscaler != ray.Autoscaler()),
        **dict.fromkeys(operator_field_names(job.operator_fields or {}), True),
    }
    if unused := [name for name, value in given.items() if value]:
        yield f"Only --via operator uses the job's {join_words(unused)}."
