"""Define the job as its author describes it. A job file has exactly these fields.

Fields hold values as they were written (`"90s"`, `"4Gi"`). Constructing a `Job` checks nothing:
`oarlock.job.reading` and the job's framework do, when it is loaded or submitted.
"""

from typing import Annotated, Literal

from oarlock.core import values
from oarlock.core.errors import FieldPath
from oarlock.core.metrics.patterns import parse_metric_pattern
from oarlock.job import options
from oarlock.job.cluster import Affinity, Companion, OperatorFields, Placement, Pod, PodTemplate
from oarlock.job.evaluation import Evaluation, parse_model
from oarlock.job.launchers import MPI, RemoteShell, Spark
from oarlock.job.options import Flag, checked, option
from oarlock.job.ray import Ray
from oarlock.job.schedule import Schedule
from oarlock.job.sets import JobSet, Trainer, Volcano
from oarlock.job.status import MODEL_NAME, MODEL_SOURCE
from oarlock.job.sweep import Sweep
from oarlock.job.types import (
    Command,
    Count,
    Cpu,
    Devices,
    Duration,
    Environment,
    FolderName,
    LabelKey,
    Labels,
    Memory,
    Model,
    MountPath,
    Name,
    Namespace,
    NonEmpty,
    NotifyUrl,
    ObjectName,
    PortNumber,
    Positive,
    Processes,
    RestartPolicy,
    SecretKey,
    VariableName,
    pairs,
)


class Resources(Model, frozen=True, kw_only=True):
    """These are the resources that one replica needs."""

    cpu: Annotated[
        Cpu | None, option("CPUs for each replica, such as 2 or 500m.", Flag("--cpu", "CPUS"), per_role=True)
    ] = None
    cpu_limit: Annotated[
        Cpu | None,
        option("The most CPUs a replica may use, if that is above cpu.", Flag("--cpu-limit", "CPUS"), per_role=True),
    ] = None
    memory: Annotated[
        Memory | None,
        option(
            "Memory for each replica, such as 4Gi. It is enforced as a limit.", Flag("--memory", "SIZE"), per_role=True
        ),
    ] = None
    memory_limit: Annotated[
        Memory | None,
        option(
            "The most memory a replica may use, if that is above memory.", Flag("--memory-limit", "SIZE"), per_role=True
        ),
    ] = None
    gpus: Annotated[
        Count | None,
        option(
            "GPUs for each replica. Parameter servers, launchers and drivers get none unless their role asks.",
            Flag("--gpus", "N"),
            per_role=True,
        ),
    ] = None
    devices: Annotated[
        Devices, option("Other devices for each replica, such as amd.com/gpu=1.", pairs("--device"))
    ] = {}

    @property
    def max_cpus(self) -> float | None:
        cpu = self.cpu_limit or self.cpu
        return values.parse_cpu(cpu) if cpu else None

    @property
    def max_memory(self) -> int | None:
        memory = self.memory_limit or self.memory
        return values.parse_memory(memory) if memory else None


class Role(Model, frozen=True, kw_only=True):
    """A role is a set of replicas that do the same thing. What it leaves out, it takes from the job."""

    replicas: Annotated[Count, option("How many replicas.")] = 1
    command: Annotated[Command | None, option("Replaces the job's command, and its args.")] = None
    args: Annotated[list[str] | None, option("Replaces the job's args.")] = None
    image: Annotated[NonEmpty | None, option("Replaces the job's image.", Flag("--image", "IMAGE"), per_role=True)] = (
        None
    )
    resources: Annotated[Resources, option("Replaces the job's resources, one by one.")] = Resources()
    env: Annotated[Environment, option("Adds to the job's variables.")] = {}
    selector: Annotated[Labels, option("Replaces the job's node selector.", pairs("--selector"), per_role=True)] = {}
    affinity: Annotated[Affinity, option("How its replicas are laid out over nodes.")] = Affinity()
    port: Annotated[
        PortNumber | None, option("The port that peers connect to.", Flag("--port", "PORT"), per_role=True)
    ] = None
    restart_policy: Annotated[
        RestartPolicy, option("When a replica that ends is started again, alone, within the attempt.")
    ] = "Never"
    serves: Annotated[
        bool | None,
        option(
            "Whether it runs until stopped, so that the job does not wait for it. By default the framework decides."
        ),
    ] = None
    after: Annotated[
        dict[Name, Literal["Ready", "Complete"]],
        option("Roles whose replicas must all have started (Ready) or succeeded (Complete) before this one starts."),
    ] = {}
    template: Annotated[PodTemplate | None, option("Replaces the job's pod template.")] = None


class Sync(Model, frozen=True, kw_only=True):
    """This describes code that is fetched before the job starts."""

    mode: Annotated[
        Literal["git", "rsync"], option("How to fetch the code into ./code.", Flag("--sync-mode", "git|rsync"))
    ] = "git"
    source: Annotated[NonEmpty, option("The repository or rsync source.", Flag("--sync-source", "URL"))]
    branch: Annotated[NonEmpty | None, option("The git branch or tag.", Flag("--sync-branch", "NAME"))] = None
    image: Annotated[
        NonEmpty | None, option("The image that fetches it, in a cluster.", Flag("--sync-image", "IMAGE"))
    ] = None
    revision: Annotated[NonEmpty | None, option("The git commit.", Flag("--sync-revision", "COMMIT"))] = None
    ssh_secret: Annotated[
        ObjectName | None,
        option("In a cluster, a Secret whose keys ssh and known_hosts git uses.", Flag("--sync-ssh-secret", "SECRET")),
    ] = None
    root: Annotated[MountPath | None, option("In a cluster, the folder to use instead of ./code.")] = None
    folder: Annotated[
        FolderName | None, option("The name of the clone's folder. By default, the repository's name.")
    ] = None


TENSORBOARD_IMAGE = "docker.io/tensorflow/tensorflow:2.20.0"


class TensorBoard(Model, frozen=True, kw_only=True):
    """A job's TensorBoard runs from when the job is submitted until it is deleted."""

    enabled: Annotated[bool, option("Start a TensorBoard for the job.", Flag("--tensorboard"))] = False
    logdir: Annotated[
        NonEmpty | None,
        option(
            "The folder or URL that it reads, which replicas get as OARLOCK_LOGDIR. By default /training_logs in a "
            "cluster, and locally a folder of the job's output.",
            Flag("--logdir", "DIR"),
        ),
    ] = None
    image: Annotated[
        NonEmpty | None,
        option(f"Its image in a cluster. By default {TENSORBOARD_IMAGE}.", Flag("--tensorboard-image", "IMAGE")),
    ] = None


class Mount(Model, frozen=True, kw_only=True):
    """A mount shows replicas one claim, host folder or file at a path."""

    claim: Annotated[ObjectName | None, option("A PersistentVolumeClaim.")] = None
    host_path: Annotated[MountPath | None, option("A folder on the machine that runs the replica.")] = None
    file: Annotated[NonEmpty | None, option("A file on the submitting machine.")] = None
    path: Annotated[MountPath | None, option("Where replicas see it. By default, where it is.")] = None


class RunPolicy(Model, frozen=True, kw_only=True):
    """This sets retries, deadlines and what happens at the end. A timeout or TTL of 0 means none."""

    retry: Annotated[
        Count, option("More attempts after a failed one. Each starts all replicas afresh.", Flag("--retry", "N"))
    ] = 0
    recover: Annotated[
        Count,
        option(
            "More attempts after an eviction, a preemption or a lost node, which then spend no retry.",
            Flag("--recover", "N"),
        ),
    ] = 0
    node_timeout: Annotated[
        Duration | None,
        option(
            "How long a node may be marked unreachable before its replicas count as lost; 15s if unset.",
            Flag("--node-timeout", "DURATION"),
        ),
    ] = None
    backoff_limit: Annotated[
        Count | None, option("Restarts that restart policies may make in one attempt; 6 if unset.")
    ] = None
    running_timeout: Annotated[
        Duration | None,
        option("Fail this long after the replicas first start. 0 is never.", Flag("--running-timeout", "DURATION")),
    ] = None
    stall_timeout: Annotated[
        Duration | None,
        option(
            "Fail the attempt, keeping its stacks, when no replica has printed for this long. 0 is never.",
            Flag("--stall-timeout", "DURATION"),
        ),
    ] = None
    starting_timeout: Annotated[
        Duration | None,
        option("Fail if the replicas have not started by then. 0 is never.", Flag("--starting-timeout", "DURATION")),
    ] = None
    finish_timeout: Annotated[
        Duration, option("Time for peers to finish once the job has succeeded.", Flag("--finish-timeout", "DURATION"))
    ] = "30s"
    grace_period: Annotated[
        Duration, option("Time between SIGTERM and SIGKILL.", Flag("--grace-period", "DURATION"))
    ] = "30s"
    ttl_after_finished: Annotated[
        Duration | None,
        option(
            "Delete the job, logs and output too, this long after it ends. 0 is never.",
            Flag("--ttl-after-finished", "DURATION"),
        ),
    ] = None
    clean_task_policy: Annotated[
        Literal["None", "Running", "All"],
        option("Which pods a cluster removes at the end.", Flag("--clean-task-policy", "None|Running|All")),
    ] = "Running"
    suspend: Annotated[bool, option("Create the job, or its cron, suspended.", Flag("--suspend"))] = False

    @property
    def max_restarts(self) -> int:
        return 6 if self.backoff_limit is None else self.backoff_limit


class Elastic(Model, frozen=True, kw_only=True):
    """This sets torchrun's elastic mode. One bound alone stands for both; with neither, both are the worker count."""

    min_replicas: Annotated[Positive | None, option("The job goes on while it has this many replicas.")] = None
    max_replicas: Annotated[Positive | None, option("The most replicas that may take part.")] = None
    max_restarts: Annotated[
        Count | None,
        option("Makes the job elastic, with this many restarts for torchrun; 3 if unset.", Flag("--max-restarts", "N")),
    ] = None
    rdzv_backend: Annotated[Literal["c10d", "etcd", "etcd-v2"], option("The rendezvous backend.")] = "c10d"
    rdzv_host: Annotated[NonEmpty | None, option("The rendezvous host; worker 0 if unset.")] = None
    rdzv_port: Annotated[PortNumber | None, option("The rendezvous port.")] = None
    rdzv_id: Annotated[NonEmpty | None, option("The rendezvous id.")] = None
    rdzv_conf: Annotated[dict[NonEmpty, str], option("More rendezvous settings.")] = {}
    standalone: Annotated[bool, option("Runs torchrun with --standalone, which is for a job of one replica.")] = False


class Job(Model, frozen=True, kw_only=True):
    """This describes a distributed training job."""

    name: Annotated[Name | None, option("The job's name. By default one is made up.", Flag("--name", "NAME"))] = None
    namespace: Annotated[Namespace | None, option("Its namespace in a cluster, unless -n names another.")] = None
    kind: Annotated[NonEmpty, option("The framework, such as pytorchjob, or job for a plain script.")]
    command: Annotated[Command | None, option("Shell text, or a list of arguments that no shell reads.")] = None
    args: Annotated[
        list[str] | None,
        option("More arguments for the command. With no command, the image's own runs; [] keeps its arguments too."),
    ] = None
    shell: Annotated[NonEmpty, option("The shell that runs shell text.", Flag("--shell", "SHELL"))] = "sh"
    image: Annotated[NonEmpty | None, option("The container image, for a cluster.", Flag("--image", "IMAGE"))] = None
    working_dir: Annotated[
        NonEmpty | None, option("The folder that the command runs in.", Flag("--working-dir", "DIR"))
    ] = None
    env: Annotated[
        Environment, option("Environment variables. -e NAME alone is short for --pass-env NAME.", pairs("--env -e"))
    ] = {}
    pass_env: Annotated[
        list[VariableName],
        option("Variables that get the submitter's values, which are kept as secrets.", Flag("--pass-env", "NAME")),
    ] = []
    secret_env: Annotated[
        dict[VariableName, SecretKey],
        option(
            "Variables whose values are keys of Secrets.", Flag("--secret-env", "NAME=SECRET/KEY", options.parse_pair)
        ),
    ] = {}
    env_from_secrets: Annotated[
        list[ObjectName], option("Secrets whose every key is a variable.", Flag("--env-from-secret", "SECRET"))
    ] = []
    labels: Annotated[
        Labels,
        option(
            "Labels on the job.",
            pairs("--label -l"),
            Flag(
                "--model-name",
                "NAME",
                help="The model that it trains, which gets a version if it succeeds.",
                key=MODEL_NAME,
            ),
        ),
    ] = {}
    annotations: Annotated[
        dict[LabelKey, str],
        option(
            "Free-text notes on the job.",
            pairs("--annotation -a"),
            Flag(
                "--model-source",
                "PATH",
                help="Where it saves that model in its output folder. Any other path or URI is only noted.",
                key=MODEL_SOURCE,
            ),
        ),
    ] = {}
    code: Annotated[NonEmpty | None, option("Run from a snapshot of this folder.", Flag("--code", "DIR"))] = None
    requirements: Annotated[
        NonEmpty | None, option("Install this file's packages with pip at the start.", Flag("--requirements", "FILE"))
    ] = None
    sync: Annotated[Sync | None, option("Code to fetch before the start.")] = None
    roles: Annotated[dict[str, Role], option("The replicas, by role. By default, one replica.")] = {}
    resources: Annotated[Resources, option("What each replica needs.")] = Resources()
    mounts: Annotated[
        list[Mount],
        option(
            "Data for the replicas.",
            Flag("--data -d", "CLAIM:PATH", options.parse_claim, "Mount a PersistentVolumeClaim."),
            Flag("--data-dir", "DIR[:PATH]", options.parse_host_folder, "Mount a folder of the host."),
            Flag("--config-file", "FILE[:PATH]", options.parse_config_file, "Mount a file of this machine."),
            same="path",
        ),
    ] = []
    storage: Annotated[
        ObjectName | None,
        option("In a cluster, keep the output folder and whole logs on this claim.", Flag("--storage", "CLAIM")),
    ] = None
    via: Annotated[
        Literal["jobs", "driver", "operator"],
        option(
            "How it runs in a cluster: as a plain Job where possible, with a driver, or under Kubeflow's operator.",
            Flag("--via", "jobs|driver|operator"),
        ),
    ] = "jobs"
    pod: Annotated[Pod, option("What a cluster gives every replica's pod.")] = Pod()
    placement: Annotated[Placement, option("Where a cluster runs the replicas.")] = Placement()
    run: Annotated[RunPolicy, option("Retries, deadlines and cleanup.")] = RunPolicy()
    schedule: Annotated[Schedule | None, option("Makes it a cron, which starts the job again and again.")] = None
    sweep: Annotated[Sweep | None, option("Makes it a sweep, which runs the job with many settings.")] = None
    tensorboard: Annotated[TensorBoard, option("A TensorBoard for the job's logs.")] = TensorBoard()
    metric_patterns: Annotated[
        list[Annotated[str, checked(parse_metric_pattern)]],
        option(
            "Regular expressions that find metrics in the log, with a group named for each metric.",
            Flag("--metric-pattern", "REGEX"),
        ),
    ] = []
    notify: Annotated[
        NotifyUrl | None,
        option(
            "Send one JSON POST to this http or https URL when the job ends. The URL is kept as a secret.",
            Flag("--notify", "URL", parse=lambda text: text or None),
        ),
    ] = None
    conventions: Annotated[
        Literal["arena", "kubernetes"],
        option(
            "With arena, text is literal and pods have Arena's defaults. With kubernetes, as in a manifest, "
            "$(NAME) is expanded and pods have Kubernetes' defaults."
        ),
    ] = "arena"
    template: Annotated[
        PodTemplate | None,
        option("A Kubernetes pod template, for settings that have no field here. The job's fields override it."),
    ] = None
    operator_fields: Annotated[
        OperatorFields | None,
        option("Fields of the custom resource that only its operator acts on, such as runPolicy.schedulingPolicy."),
    ] = None
    needs_operator: Annotated[
        dict[NonEmpty, NonEmpty],
        option("The fields of that resource that have no equal in Oarlock, each with why. They need via: operator."),
    ] = {}
    objects: Annotated[
        list[Companion],
        option("Other Kubernetes objects, such as a claim. A cluster creates those that it lacks, and keeps them."),
    ] = []

    # Each of these belongs to the frameworks that list it in their `options`.
    nproc_per_node: Annotated[
        Processes | None,
        option(
            "Processes that torchrun starts in each replica. auto, the default, is its GPUs, else its whole "
            "CPUs, else 1.",
            Flag("--nproc-per-node", "N|auto|cpu|gpu"),
        ),
    ] = None
    elastic: Annotated[
        Elastic | None,
        option(
            "Keep training under torchrun when workers are lost.", Flag("--elastic", "MIN:MAX", options.parse_bounds)
        ),
    ] = None
    success_policy: Annotated[
        Literal["ChiefWorker", "AllWorkers"] | None,
        option(
            "Without a chief, whether worker 0 (the default) or all workers must succeed.",
            Flag("--success-policy", "ChiefWorker|AllWorkers"),
        ),
    ] = None
    dynamic_workers: Annotated[
        bool | None, option("Each worker sees only itself and the parameter servers, and may be lost.")
    ] = None
    mpi: Annotated[MPI | None, option("Where mpirun puts its ranks.")] = None
    spark: Annotated[Spark | None, option("The application, and the sizes of its driver and executors.")] = None
    remote_shell: Annotated[RemoteShell | None, option("How a launcher reaches its workers.")] = None
    ray: Annotated[Ray | None, option("Ray's cluster, and the environment of its driver.")] = None
    succeeds_with: Annotated[
        Literal["all", "any"] | None,
        option("Whether all of the roles that do not serve must succeed, which is the default, or any one of them."),
    ] = None
    jobset: Annotated[JobSet | None, option("A JobSet's copies of Jobs, and its addresses.")] = None
    trainer: Annotated[Trainer | None, option("What a TrainJob takes from its runtime.")] = None
    volcano: Annotated[Volcano | None, option("Volcano's plugins, and the tasks that Arena's flags make.")] = None
    evaluation: Annotated[
        Evaluation | None,
        option(
            "The model that is evaluated, and how.",
            Flag("--model", "MODEL:VERSION", parse_model, "A registered version, such as cancer:2 or cancer@champion."),
        ),
    ] = None

    def path_of(self, role: str, field: str) -> FieldPath:
        """Return the path of a field's value for a role: the role's own if it has one, else the job's."""
        return (field,) if getattr(self.roles[role], field) is None else ("roles", role, field)
