"""Turn a job into its plan: apply defaults, run the checks that span fields, and add the framework's variables."""

import os
import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import asdict, replace

from oarlock.core.cron_schedule import zone_name
from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.text import MASKED_URL, Notify, join_words, match_spelling, quote, spelling_hint
from oarlock.core.values import NAME_PATTERN, parse_cpu, parse_memory, path_in_output
from oarlock.frameworks import FRAMEWORKS, framework_for
from oarlock.frameworks.base import Framework, Wiring, refuse_unless_operator, replicas
from oarlock.job.companions import check_distinct, without_operators_own
from oarlock.job.model import Job, Mount, Resources, Role
from oarlock.job.plan import SET_BY_BACKENDS, Plan, RolePlan
from oarlock.job.queue import with_queue_from_labels
from oarlock.job.reading import read_job
from oarlock.job.schema import JsonObject
from oarlock.job.status import MODEL_NAME, MODEL_SOURCE
from oarlock.job.template import containers, training_container, variable_names
from oarlock.job.types import MAX_REPLICAS

_MAX_ARGUMENT_BYTES = 128 * 1024  # Linux refuses to start a program with a longer argument or variable.


def make_plan(job: Job, *, for_operator: bool = False) -> Plan:
    """Check the whole job and plan it. Raises `InvalidJobError`."""
    job = with_defaults(with_queue_from_labels(read_job(job)))
    name = job.name or f"{job.kind}-{os.urandom(3).hex()}"
    framework = framework_for(job.kind)
    job = framework.normalize(replace(job, name=name))
    _check_options(job, framework)
    via = "operator" if for_operator else job.via
    role_notices = list(_check_roles(replace(job, via=via), framework))
    _check_size(job)
    _check_order(job)
    _check_mounts(job)
    _check_sync(job)
    _check_secrets(job)
    job = job if via == "operator" else replace(job, objects=without_operators_own(job.objects))
    check_distinct(job.objects)

    roles = {role: _inherit(job, framework, role) for role in job.roles if replicas(job, role)}
    resolved = replace(job, roles=roles, via=via)
    if for_operator and not framework.resource.kind:
        problem = f"Oarlock has no custom resource for {framework.plural}. Convert --to kubernetes."
        raise InvalidJobError(("kind",), problem)
    if via == "operator" and not framework.resource.kind:
        raise InvalidJobError(
            ("via",), f"Oarlock gives {framework.plural} to no operator. Leave this out, to use built-in objects."
        )
    for field, why in job.needs_operator.items() if via != "operator" else ():
        raise InvalidJobError(("needs_operator", field), f"{why} Change that, or use --via operator in a cluster.")
    notices = [*role_notices, *framework.check(resolved), *_unused_setting_notices(job)]
    wirings = {role: framework.wire(resolved, role) for role in roles}
    plan = Plan(
        name=name,
        job=job,
        roles=[framework.adjust_role(resolved, _plan_role(resolved, framework, role, wirings[role])) for role in roles],
        success=framework.success(resolved),
        quorum=framework.quorum(resolved),
        scaling=framework.scaling(resolved),
        domain=framework.domain(resolved),
        needs_cluster=framework.needs_cluster(resolved),
        clean_policy=framework.clean_policy(resolved),
        needs=list(framework.needs(resolved)),
        notices=[*notices, *_overridden_variable_notices(resolved, wirings)],
    )
    return plan.for_operator() if for_operator else plan


def checked_job(job: Job) -> Job:
    """Check the job and return it as it would be planned, but without generating a name."""
    return replace(make_plan(job).job, name=job.name)


def for_dry_run(plan: Plan, notify: Notify) -> Plan:
    """Return the plan without the URL to notify, which a dry run would otherwise print inside a Secret."""
    if not plan.job.notify:
        return plan
    notify("A dry run leaves out the URL of --notify, which is a secret. What it prints would send no notification.")
    return replace(plan, job=replace(plan.job, notify=MASKED_URL))


def with_defaults(job: Job) -> Job:
    """Normalize the spelling of the kind and the roles, and put the roles in order. A job without roles gets the
    default.
    """
    framework = framework_for(job.kind)
    roles: dict[str, Role] = {}
    for written, role in job.roles.items():
        name = match_spelling(written, framework.roles)
        takes_any = framework.has_free_roles or not framework.operator_checks_roles
        if name is None and takes_any and re.fullmatch(NAME_PATTERN, written.lower()):
            name = written.lower()  # Whether it is refused depends on `via`, which a flag may yet set.
        if name is None:
            raise InvalidJobError(("roles", written), _not_a_role(written, framework))
        if name in roles:
            raise InvalidJobError(("roles", written), f"is a second spelling of {name!r}. Keep one of the two.")
        roles[name] = role
    defaults = {} if roles else framework.replicas_for_workers(job, framework.default_workers)
    roles = roles or {name: Role(replicas=number) for name, number in defaults.items() if number}
    roles = {name: roles[name] for name in (*framework.roles, *roles) if name in roles}
    placement = replace(job.placement, role_sequence=_role_sequence(job, framework))
    schedule = job.schedule and replace(job.schedule, time_zone=zone_name(job.schedule.time_zone))
    return replace(job, kind=framework.kind, roles=roles, placement=placement, schedule=schedule)


def _not_a_role(name: str, framework: Framework) -> str:
    if framework.has_free_roles:
        return f"{quote(name)} cannot name a role. Use lower-case letters, digits and inner hyphens, a letter first."
    return f"{quote(name)} is not a role of a {framework.kind}. {spelling_hint(name, framework.roles)}"


def _role_sequence(job: Job, framework: Framework) -> list[str]:
    """Return the full names in the role sequence. As in Arena, a role may be given by its first letter."""
    sequence: list[str] = []
    for at, written in enumerate(job.placement.role_sequence):
        known = [*framework.roles, *(job.roles if framework.has_free_roles else ())]
        name = next((role for role in known if written.lower() in (role, role[0])), None)
        if name is None or name in sequence:
            fix = "Name each once." if name else spelling_hint(written, known)
            raise InvalidJobError(
                ("placement", "role_sequence", at), f"{quote(written)} is an unknown or repeated role. {fix}"
            )
        sequence.append(name)
    return sequence


def _check_options(job: Job, framework: Framework) -> None:
    for other in FRAMEWORKS:
        for option in other.options:
            if option not in framework.options and getattr(job, option) is not None:
                raise InvalidJobError((option,), f"is for a {other.kind}, and this is a {job.kind}. Remove it.")


def _check_roles(job: Job, framework: Framework) -> Iterator[str]:
    for role in (role for role in job.roles if role not in framework.roles and not framework.has_free_roles):
        yield refuse_unless_operator(job, ("roles", role), _not_a_role(role, framework))
    for role in framework.single_roles:
        if replicas(job, role) > 1:
            problem = f"{replicas(job, role)} is too many: a {job.kind} has one {role} at most. Use 1."
            if framework.operator_checks_roles:
                raise InvalidJobError(("roles", role, "replicas"), problem)
            yield refuse_unless_operator(job, ("roles", role, "replicas"), problem)


def _check_size(job: Job) -> None:
    if not 1 <= replicas(job) <= MAX_REPLICAS:
        largest = max(job.roles, key=lambda role: replicas(job, role))
        problem = f"gives the job {replicas(job):,} replicas. It needs from 1 to {MAX_REPLICAS:,} in all."
        raise InvalidJobError(("roles", largest, "replicas"), problem)


def _check_order(job: Job) -> None:
    for name, role in job.roles.items():
        for other in role.after.keys() - job.roles.keys():
            problem = f"{quote(other)} is not one of the job's roles. {spelling_hint(other, job.roles)}"
            raise InvalidJobError(("roles", name, "after", other), problem)
        if role.after and job.placement.role_sequence:
            raise InvalidJobError(("roles", name, "after"), "orders the roles, and so does role_sequence. Keep one.")
    try:
        TopologicalSorter({name: role.after for name, role in job.roles.items()}).prepare()
    except CycleError as error:
        circle = error.args[1]
        problem = f"has roles wait for each other in a circle: {' before '.join(circle)}. Remove one of those."
        raise InvalidJobError(("roles", circle[0], "after"), problem) from None


def _check_mounts(job: Job) -> None:
    taken: set[str | None] = set()
    for at, mount in enumerate(job.mounts):
        if sum(source is not None for source in (mount.claim, mount.host_path, mount.file)) != 1:
            raise InvalidJobError(("mounts", at), "needs one source. Give a claim, a host_path or a file.")
        if mount.claim and not mount.path:
            raise InvalidJobError(("mounts", at), f"does not say where claim {quote(mount.claim)} goes. Add a path.")
        if mount_target(mount) in taken:
            raise InvalidJobError(("mounts", at), f"mounts {quote(mount_target(mount))} again. Use another path.")
        taken.add(mount_target(mount))
    for at, toleration in enumerate(job.placement.tolerations):
        if (toleration.value or toleration.operator == "Equal") and not toleration.key:
            raise InvalidJobError(("placement", "tolerations", at), "compares a value, but has no key. Add one.")


def mount_target(mount: Mount) -> str | None:
    return mount.path or mount.host_path or mount.file


def _check_sync(job: Job) -> None:
    if not job.sync:
        return
    for field, value in asdict(job.sync).items():
        if value and value.startswith("-"):
            raise InvalidJobError(("sync", field), f"{quote(value)} would be read as a flag. Remove the '-'.")
        if value and field in ("branch", "revision", "folder", "ssh_secret") and job.sync.mode != "git":
            raise InvalidJobError(("sync", field), f"{quote(value)} is for git, not {job.sync.mode}. Remove it.")


def _check_secrets(job: Job) -> None:
    for name in job.secret_env:
        if name in job.env:
            raise InvalidJobError(("secret_env", name), f"{quote(name)} is in env too. Keep one of the two.")
    with_values = {*job.env, *job.secret_env, *(name for role in job.roles.values() for name in role.env)}
    for at, name in enumerate(job.pass_env):
        if name in with_values:
            raise InvalidJobError(("pass_env", at), f"{quote(name)} is given a value too. Keep one of the two.")


def _inherit(job: Job, framework: Framework, name: str) -> Role:
    """Return a role with what it inherits from the job filled in, and check the result."""
    role = job.roles[name]
    shared = job.resources if framework.shares_gpus(name) else replace(job.resources, gpus=None)
    shared = Resources() if name in framework.setup_roles else shared
    runs_command = framework.runs_command(job, name)
    own = {field: value for field, value in asdict(role.resources).items() if value is not None}
    own["devices"] = shared.devices | role.resources.devices
    resolved = replace(
        role,
        command=job.command if runs_command and role.command is None else role.command,
        args=job.args if runs_command and role.args is None and role.command is None else role.args,
        template=job.template if role.template is None else role.template,
        image=role.image or job.image,
        resources=replace(shared, **own),
        env=job.env | role.env,
        selector=role.selector or job.placement.selector,
    )

    def path_of(*field: str, is_own: bool) -> FieldPath:
        return ("roles", name, *field) if is_own else field

    if (
        (runs_command and resolved.args is None)
        if resolved.command is None
        else not (resolved.command and resolved.command[0])
    ):
        problem = f'is missing: the {name} has nothing to run. Give one, such as "python train.py".'
        raise InvalidJobError(path_of("command", is_own=role.command is not None), problem)
    if limit := _limit_below_request(resolved.resources):
        field, problem = limit
        raise InvalidJobError(path_of("resources", field, is_own=field in own), problem)
    texts = {("env", key): [f"{key}={value}"] for key, value in resolved.env.items()}
    words = _argv(job, resolved)
    for field_path, each in [(("command",), words), *texts.items()]:
        if any(len(text.encode()) >= _MAX_ARGUMENT_BYTES for text in each):
            is_own = role.command is not None if field_path == ("command",) else field_path[-1] in role.env
            problem = "is over 128 KiB, too long to pass to a program. Put it in a file."
            raise InvalidJobError(path_of(*field_path, is_own=is_own), problem)
    _check_template(resolved.template or {}, framework, path_of("template", is_own=role.template is not None))
    return resolved


def _argv(job: Job, role: Role) -> list[str]:
    if not isinstance(role.command, str):
        return [*(role.command or ()), *(role.args or ())]
    if role.args:
        return [job.shell, "-c", f'{role.command.rstrip()} "$@"', job.shell, *role.args]
    return [job.shell, "-c", role.command]


def _check_template(template: JsonObject, framework: Framework, path: FieldPath) -> None:
    main = training_container(template, framework.resource.container)
    for at, container in enumerate(containers(template)):
        here = (*path, "spec", "containers", at)
        for field in ("image", "command", "args") if container is main else ():
            if field in container:
                raise InvalidJobError((*here, field), f"is the training container's. Move it to the job's {field}.")
        for field in () if container is main else ("name", "image"):
            if field not in container:
                raise InvalidJobError((*here, field), "is missing. Every sidecar needs one.")


def _limit_below_request(resources: Resources) -> tuple[str, str] | None:
    for field, parse in (("cpu", parse_cpu), ("memory", parse_memory)):
        request, limit = getattr(resources, field), getattr(resources, f"{field}_limit")
        if request and limit and parse(limit) < parse(request):
            return f"{field}_limit", f"{quote(limit)} is below {field}, {quote(request)}. Raise it."
    return None


def _plan_role(job: Job, framework: Framework, name: str, wiring: Wiring) -> RolePlan:
    role = job.roles[name]
    container, template = framework.resource.container, role.template or {}
    given = {*role.env, *job.pass_env, *variable_names(training_container(template, container) or {})}
    defaults = dict(wiring.defaults)
    if job.conventions == "arena" and framework.has_arena_variables:
        defaults |= {"workers": str(framework.workers(job)), "gpus": str(job.resources.gpus or 0)}
    return RolePlan(
        name=name,
        replicas=role.replicas,
        argv=_argv(job, role),
        arguments=len(role.args or ()),
        env={key: value for key, value in defaults.items() if key not in given} | role.env | dict(wiring.operator),
        one_host_env={
            key: value for key, value in wiring.one_host.items() if key not in given or key in wiring.operator
        },
        template=template,
        container=container,
        operator_env=list(wiring.operator),
        image=role.image,
        affinity=role.affinity,
        resources=role.resources,
        selector=role.selector,
        port=role.port or framework.resource.port,
        processes=framework.processes(job, name),
        restart_policy=role.restart_policy,
        serves=framework.serves(job, name) if role.serves is None else role.serves,
    )


def _unused_setting_notices(job: Job) -> Iterator[str]:
    for name, role in job.roles.items():
        if role != Role(replicas=0) and not role.replicas and not (job.ray and job.ray.autoscaler.enabled):
            yield f"The {name} role has no replicas, so its settings have no effect."
        if role.affinity.policy == "none" and role.affinity.constraint == "required":
            yield f"The {name} role has no affinity policy, so its constraint has no effect."
    if job.run.backoff_limit and all(role.restart_policy == "Never" for role in job.roles.values()) and not job.spark:
        yield "No role has a restart policy, so the backoff limit has no effect. --retry N starts a failed job again."
    if not job.tensorboard.enabled and (job.tensorboard.logdir or job.tensorboard.image):
        yield "Without --tensorboard, no TensorBoard is started, so its logdir and image are not used."
    if MODEL_NAME in job.labels and not path_in_output(job.annotations.get(MODEL_SOURCE, "")):
        yield (
            f"The job is only labelled {MODEL_NAME}={job.labels[MODEL_NAME]}. For a version of that model, "
            "give --model-source a path in its output folder, such as model.json."
        )
    if MODEL_NAME not in job.labels and path_in_output(job.annotations.get(MODEL_SOURCE, "")):
        yield "Without --model-name, the file of --model-source becomes no version of a model."
    if "elasticPolicy" in (job.operator_fields or {}) and not job.elastic:
        yield f"A {job.kind}'s elasticPolicy has no effect, here or under Kubeflow's operator."


def _overridden_variable_notices(job: Job, wirings: dict[str, Wiring]) -> Iterator[str]:
    lost = {
        key: None
        for name, role in job.roles.items()
        for key, value in (dict.fromkeys(job.pass_env) | role.env).items()
        if key in SET_BY_BACKENDS or wirings[name].operator.get(key, value) != value
    }
    if lost:
        yield f"Oarlock sets {join_words(lost)} for each replica, in place of the job's own value."
