"""A Volcano job's tasks are its roles. Its plugins decide which variables, host files and addresses they get."""

import copy
import re
from collections.abc import Iterator

from msgspec.structs import replace

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.text import join_words, quote, spelling_hint
from oarlock.frameworks.base import LOOPBACK_INTERFACE, KindFlag, Resource, Wiring, address, joined, replicas
from oarlock.frameworks.mpi import MPI_SCRIPTS
from oarlock.frameworks.tasks import Tasks, as_under_its_operator, text_of
from oarlock.job import sets
from oarlock.job.model import Job, Resources
from oarlock.job.options import Flag
from oarlock.job.plan import Host, Index, Part, Port, RolePlan, Scratch, Template
from oarlock.job.template import training_container
from oarlock.runtime.kubernetes import keys

SCHEDULER = "volcano"
_SCHEDULING = ("operator_fields", "runPolicy", "schedulingPolicy")
_ARENA_IMAGES, _ARENA_SIZE = ["ubuntu", "nginx", "busybox"], Resources(cpu="250m", memory="128Mi")
_DEFAULT_ARGUMENTS = {
    "pytorch": {"master": "master", "worker": "worker", "port": "23456"},
    "tensorflow": {"ps": "ps", "worker": "worker", "chief": "chief", "evaluator": "evaluator", "port": "2222"},
    "mpi": {"master": "master", "worker": "worker", "port": "22"},
}
_AGENT_PORT = "9999"
_PROGRAM = r"(?:exec +)?(?<![\w/.-])(?:/usr/sbin/)?sshd(?![\w/.-])"
_LAST_SSHD = rf"{_PROGRAM}[^;&|\n]{{0,200}} -\w{{0,9}}D[^;&|\n]{{0,200}}[;\s]{{0,99}}$"
_STEPS_FOR_SSHD = rf"{_PROGRAM}|(?:service |/etc/init\.d/)sshd? (?:re)?start|mkdir -p (?:/var)?/run/sshd"
_SSHD = rf"(?:(?<=[;&|\n])|^) *(?:{_STEPS_FOR_SSHD})[^;&|\n]*"


class Volcano(Tasks):
    kind = "volcanojob"
    title = "Volcano"
    aliases = ("volcano", "vj", "vcjob")
    resource = Resource("Job", "tasks", "main", None, 0, has_plain_pods=True)
    options = ("volcano", "succeeds_with")
    flags = (
        KindFlag(Flag("--task-replicas", "N"), ("roles", "worker", "replicas"), "Replicas of each task."),
        KindFlag(Flag("--task-cpu", "CPUS"), ("resources", "cpu"), "CPUs for each replica."),
        KindFlag(Flag("--task-memory", "SIZE"), ("resources", "memory"), "Memory for each replica."),
        KindFlag(Flag("--scheduler-name", "NAME"), ("placement", "scheduler"), "The same as --scheduler."),
        KindFlag(Flag("--min-available", "N"), (*_SCHEDULING, "minAvailable"), "Replicas that Volcano starts at once."),
        KindFlag(Flag("--queue", "QUEUE"), (*_SCHEDULING, "queue"), "Volcano's queue."),
    )

    def replicas_for_workers(self, job: Job, workers: int) -> dict[str, int]:
        own = _settings(job)
        if job.roles and not _has_arena_tasks(job):
            return super().replicas_for_workers(job, workers)
        images = own.task_images or ([job.image] if job.image else _ARENA_IMAGES)
        return dict.fromkeys(job.roles or (f"{own.task_name}-{at}" for at in range(len(images))), workers)

    def normalize(self, job: Job) -> Job:
        """Without a PodGroup, Volcano's scheduler would only keep the job from running where it is not installed."""
        placement = job.placement
        if placement.scheduler in (None, SCHEDULER):
            job = replace(job, placement=replace(placement, scheduler=SCHEDULER if placement.gang else None))
        has_images = job.image or any(role.image for role in job.roles.values())
        return (
            _with_arena_images(job) if _settings(job).task_images or (_has_arena_tasks(job) and not has_images) else job
        )

    def check(self, job: Job) -> Iterator[str]:
        for plugin in ("pytorch", "mpi"):
            if plugin in _settings(job).plugins and (master := _arguments(job, plugin)["master"]) not in job.roles:
                problem = f"looks for a task named {quote(master)}. Give it --master=NAME. "
                raise InvalidJobError(("volcano", "plugins", plugin), problem + spelling_hint(master, job.roles))
        least = (job.operator_fields or {}).get("runPolicy", {}).get("schedulingPolicy", {}).get("minAvailable", 0)
        if not 0 <= least <= replicas(job):
            raise InvalidJobError(
                (*_SCHEDULING, "minAvailable"),
                f"{least} is not from 0 to the job's {replicas(job)} replicas. Lower it.",
            )
        if _settings(job).task_name != sets.Volcano().task_name and not _has_arena_tasks(job):
            yield "The job's tasks have names of their own, so task_name is not used."
        unwrapped = [name for name, role in job.roles.items() if role.command is None]
        if job.via != "operator" and _has_addresses(job) and unwrapped:
            yield f"With no command, {join_words(unwrapped)} gets neither /etc/volcano nor ssh, only the variables."
        if job.via != "operator" and 0 < least < replicas(job):
            yield "A replica that fails ends the job here. Volcano would go on while minAvailable are left."
        yield from super().check(job)

    def domain(self, job: Job) -> str | None:
        return job.name if _has_addresses(job) and job.via != "operator" else None

    def needs_cluster(self, job: Job) -> tuple[FieldPath, str] | None:
        text = text_of(job)
        if replicas(job) > 1 and "TF_CONFIG" in text and re.search(r"/etc/volcano/|VC_\w+_HOSTS", text):
            problem = (
                "builds TF_CONFIG from Volcano's host lists and a fixed port, on which only one process of a machine "
                "can listen. The plugin tensorflow works anywhere."
            )
            return job.path_of(next(iter(job.roles)), "command"), problem
        return None

    def wire(self, job: Job, role: str) -> Wiring:
        plugins, variables, one_host = _settings(job).plugins, dict[str, Template](), dict[str, Template]()
        if "env" in plugins:
            variables |= {"VC_TASK_INDEX": (Index(),), "VK_TASK_INDEX": (Index(),)}
        for task in job.roles if _has_addresses(job) else ():
            name = f"VC_{task.replace('-', '_').upper()}"
            variables |= {f"{name}_HOSTS": joined(_hosts(job, task)), f"{name}_NUM": str(replicas(job, task))}
        if "pytorch" in plugins:
            variables |= _pytorch_variables(job, role)
            one_host["GLOO_SOCKET_IFNAME"] = LOOPBACK_INTERFACE
        if "tensorflow" in plugins and replicas(job) > 1:
            variables |= _tf_config(job, role)
        if "mpi" in plugins and role == (tasks := _arguments(job, "mpi"))["master"]:
            variables["MPI_HOST"] = joined(_hosts(job, tasks["worker"])) or ""
        if _has_addresses(job) and job.roles[role].command is not None:
            variables |= {"OARLOCK_TASKS": " ".join(job.roles).replace("-", "_"), "OARLOCK_HOST_FILES": (Scratch(),)}
        if _has_ssh(job) and job.roles[role].command is not None:
            variables |= {
                "OARLOCK_MPI_PART": "worker" if _only_runs_sshd(job, role) else "worker-with-command",
                "OARLOCK_MPI_HOSTS": joined((host for task in job.roles for host in _hosts(job, task)), " "),
                "OARLOCK_MPI_PORT": _AGENT_PORT,
                "OARLOCK_MPI_SLOTS": "1",
                "OARLOCK_MPI_FOLDER": (Scratch(), "/mpi"),
            }
            one_host |= {"OARLOCK_MPI_HOSTS": "localhost"}
        return Wiring(variables, {"PYTHONUNBUFFERED": "1"}, one_host)

    def adjust_role(self, job: Job, role: RolePlan) -> RolePlan:
        if port := _settings(job).task_port:
            pod = copy.deepcopy(role.template)
            if (main := training_container(pod, role.container)) is None:
                pod.setdefault("spec", {}).setdefault("containers", []).insert(0, main := {"name": role.container})
            main.setdefault("ports", []).append({"containerPort": port})
            role = replace(role, template=pod)
        if job.via == "operator":
            return role
        plugins = _settings(job).plugins
        ports = [_arguments(job, plugin)["port"] for plugin in ("pytorch", "tensorflow") if plugin in plugins]
        role = replace(role, port=role.port or int(next(iter(ports), 0)))
        if self.domain(job) or "volcano.sh/" in str(role.template):
            marks = {"volcano.sh/job-name": str(job.name), "volcano.sh/task-spec": role.name}
            role = as_under_its_operator(role, marks, {"volcano.sh/task-index": keys.OPERATOR_INDEX})
        if "OARLOCK_TASKS" in role.env:
            role = replace(role, scripts=["volcano.sh"], scratch="/etc/volcano")
        if "OARLOCK_MPI_PART" in role.env:
            role = replace(role, scripts=[*role.scripts, *MPI_SCRIPTS], argv=_without_sshd(role.argv), arguments=0)
        return role

    def serves(self, job: Job, role: str) -> bool:
        return _has_ssh(job) and _only_runs_sshd(job, role)


def _settings(job: Job) -> sets.Volcano:
    return job.volcano or sets.Volcano()


def _has_arena_tasks(job: Job) -> bool:
    return list(job.roles) == [f"{_settings(job).task_name}-{at}" for at in range(len(job.roles))]


def _with_arena_images(job: Job) -> Job:
    """Give each task its image, and Arena's size. As in Arena, an image's own command runs unless one is given."""
    own = _settings(job)
    images = own.task_images or _ARENA_IMAGES
    if len(images) != len(job.roles):
        problem = f"names {len(images)} images for the job's {len(job.roles)} tasks. Give one for each."
        raise InvalidJobError(("volcano", "task_images"), problem)
    roles = {name: replace(role, image=image) for (name, role), image in zip(job.roles.items(), images, strict=True)}
    size = job.resources
    size = replace(size, cpu=size.cpu or _ARENA_SIZE.cpu, memory=size.memory or _ARENA_SIZE.memory)
    args = [] if job.command is None and job.args is None else job.args
    return replace(job, roles=roles, resources=size, args=args, volcano=replace(own, task_images=[]))


def _has_addresses(job: Job) -> bool:
    return bool(_settings(job).plugins.keys() - {"env"})


def _has_ssh(job: Job) -> bool:
    return bool(_settings(job).plugins.keys() & {"ssh", "mpi"})


def _without_sshd(argv: list[str]) -> list[str]:
    """Put Oarlock's agent in the place of an sshd in the foreground. Where the command goes on, that runs already."""
    agent = 'exec sh "$OARLOCK_AGENT"'
    if argv[0].endswith("sshd"):
        return ["sh", "-c", agent]
    return [re.sub(_SSHD, "true", re.sub(_LAST_SSHD, agent, word)) for word in argv]


def _only_runs_sshd(job: Job, role: str) -> bool:
    """Return whether the command ends in an sshd in the foreground, so that all before only prepares for it."""
    own = job.roles[role]
    text = " ".join([own.command] if isinstance(own.command, str) else [*(own.command or ()), *(own.args or ())])
    return bool(re.search(_LAST_SSHD, text))


def _arguments(job: Job, plugin: str) -> dict[str, str]:
    """Read a plugin's arguments, which are flags such as `--master=chief`."""
    given = dict(re.findall(r"--?([\w-]+)[= ](\S+)", " ".join(_settings(job).plugins[plugin])))  # type: ignore[index]
    if not re.fullmatch(r"[1-9][0-9]{0,4}", port := given.get("port", "1")) or int(port) > 65535:
        raise InvalidJobError(("volcano", "plugins", plugin), f"{quote(port)} is not a port. Use 1 to 65535.")
    return _DEFAULT_ARGUMENTS[plugin] | given


def _hosts(job: Job, task: str) -> list[tuple[Part, ...]]:
    return [(Host(task, index),) for index in range(replicas(job, task))]


def _pytorch_variables(job: Job, role: str) -> dict[str, Template]:
    tasks = _arguments(job, "pytorch")
    master, worker = tasks["master"], tasks["worker"]
    variables: dict[str, Template] = {"MASTER_ADDR": (Host(master),), "MASTER_PORT": (Port(master),)}
    variables["WORLD_SIZE"] = str(sum(replicas(job, task) for task in {master, worker}))
    return variables | ({"RANK": (Index(0 if role == master else 1),)} if role in (master, worker) else {})


def _tf_config(job: Job, role: str) -> dict[str, Template]:
    types = {task: kind for kind, task in _arguments(job, "tensorflow").items() if kind != "port" and task in job.roles}
    lists = (
        (f'"{kind}":[', *joined(('"', *address(task, index), '"') for index in range(replicas(job, task))), "]")
        for task, kind in types.items()
    )
    task = (f'"task":{{"type":"{types.get(role, role)}","index":', Index(), "}")
    return {"TF_CONFIG": ('{"cluster":{', *joined(lists), "},", *task, "}")}
