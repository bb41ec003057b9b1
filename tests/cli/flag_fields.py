"""This table says which fields of a job each flag and its builder method set, independently of the model."""

from typing import NamedTuple

URL = "https://127.0.0.1:9/a"
POD_ANNOTATIONS = "template.metadata.annotations"


class Case(NamedTuple):
    kind: str
    flag: str
    text: str | None
    """This follows the flag on a command line. A switch has none."""
    method: str
    argument: object
    fields: dict
    """These dotted paths of the job file get these values, and nothing else changes."""
    beside: tuple = ()
    """These cases are applied first, since the flag needs them."""

    def __str__(self):
        return f"{self.kind} {self.flag}"


def text(flag, value, field, *, kind="tfjob", method=None, stored=None, beside=()):
    method = method or flag[2:].replace("-", "_")
    return Case(kind, flag, str(value), method, value, {field: stored or value}, beside)


def switch(flag, method, field, *, kind="tfjob"):
    return Case(kind, flag, None, method, None, {field: True})


def pair(flag, method, key, value, field, *, kind="tfjob", beside=()):
    return Case(kind, flag, f"{key}={value}", method, {key: value}, {f"{field}.{key}": value}, beside)


def item(flag, method, value, field, *, kind="tfjob", stored=None):
    return Case(kind, flag, value, method, [value], {field: [stored or value]})


def mount(flag, method, source, value):
    return Case("tfjob", flag, f"{value}:/in", method, {value: "/in"}, {"mounts": [{source: value, "path": "/in"}]})


def new_role(flag, method, role, count=None):
    return Case("tfjob", flag, count and str(count), method, count, {f"roles.{role}.replicas": count or 1})


def role_cases(kind, role, *beside):
    def case(name, value, field, **options):
        return text(f"--{role}-{name}", value, f"roles.{role}.{field}", kind=kind, **{"beside": beside} | options)

    policy = case("affinity-policy", "spread", "affinity.policy")
    return [
        case("image", "other", "image"),
        case("cpu", "3", "resources.cpu"),
        case("cpu-limit", "4", "resources.cpu_limit"),
        case("memory", "3Gi", "resources.memory"),
        case("memory-limit", "4Gi", "resources.memory_limit"),
        case("gpus", 2, "resources.gpus", method="ps_gpu" if role == "ps" else None),
        case("port", 1234, "port"),
        pair(f"--{role}-selector", f"{role}_selectors", "a", "b", f"roles.{role}.selector", kind=kind, beside=beside),
        policy,
        case("affinity-constraint", "required", "affinity.constraint", beside=(*beside, policy)),
    ]


def volcano_cases():
    def case(flag, value, field, **options):
        return text(flag, value, field, kind="volcanojob", beside=(one_task,), **options)

    one_task, policy = text("--image", "a", "image"), "operator_fields.runPolicy.schedulingPolicy"
    images = {"roles.task-0.image": "b", "resources.cpu": "250m", "resources.memory": "128Mi"}
    renamed = {"roles.task-0.replicas": None, "roles.part-0.replicas": 1, "volcano.task_name": "part"}
    return [
        case("--task-replicas", 2, "roles.task-0.replicas"),
        case("--task-cpu", "3", "resources.cpu"),
        case("--task-memory", "3Gi", "resources.memory"),
        case("--task-port", 1234, "volcano.task_port"),
        case("--scheduler-name", "other", "placement.scheduler"),
        case("--min-available", 1, f"{policy}.minAvailable"),
        case("--queue", "team", f"{policy}.queue"),
        case("--task-name", "part", "")._replace(fields=renamed),
        case("--task-images", "b", "")._replace(argument=["b"], fields=images),
        case("--plugin", "env", "", method="plugins")._replace(
            argument={"env": []}, fields={"volcano.plugins.env": []}
        ),
    ]


def ray(flag, value, field, **options):
    return text(flag, value, field, kind="rayjob", **options)


SHUTDOWN = switch("--shutdown-after-finished", "enable_shutdown_after_finished", "", kind="rayjob")
NO_SHUTDOWN = SHUTDOWN._replace(
    flag=f"{SHUTDOWN.flag}=false", text="", method="shutdown_after_job_finishes", argument=False
)
RAY_WORKERS = ray("--worker-replicas", 3, "roles.worker.replicas")
SYNC = text("--sync-source", URL, "sync.source")
SCHEDULE = text("--schedule", "@daily", "schedule.cron")
TENSORBOARD = switch("--tensorboard", "enable_tensorboard", "tensorboard.enabled")
CHIEF = new_role("--chief", "enable_chief", "chief")
EVALUATOR = new_role("--evaluator", "enable_evaluator", "evaluator")
PS = new_role("--ps", "ps_count", "ps", 2)
JAR = text("--jar", f"{URL}.jar", "spark.application", kind="sparkjob")
MODEL = tuple(text(f"--model-{key}", "m", f"evaluation.model_{key}", kind="evaluatejob") for key in ("name", "path"))
REGISTERED = (text("--model", "m:1", "evaluation.model_version", kind="evaluatejob"),)
ELASTIC = text("--elastic", "1:2", "elastic", kind="pytorchjob")._replace(
    fields={
        "elastic.min_replicas": 1,
        "elastic.max_replicas": 2,
        "roles.master.replicas": None,
        "roles.worker.replicas": 1,
    }
)
NAME = text("--name", "other", "name")
GPU_TOPOLOGY = switch("--gputopology", "enable_gputopology", "mpi.gpu_topology", kind="mpijob")._replace(
    fields={
        "mpi.gpu_topology": True,
        "pod.host_network": True,
        "labels.gpu-topology": "other",
        "labels.gpu-topology-replica": "1",
    },
    beside=(NAME,),
)

CASES = [
    text("--workers", 3, "roles.worker.replicas", method="worker_count"),
    text("--replicas", 3, "roles.executor.replicas", kind="sparkjob", method="executor_replicas"),
    CHIEF,
    EVALUATOR,
    PS,
    NAME,
    text("--shell", "bash", "shell"),
    item("--metric-pattern", "metric_patterns", "(?P<a>.)", "metric_patterns"),
    text("--notify", URL, "notify"),
    text("--image", "other", "image"),
    text("--working-dir", "/usr", "working_dir"),
    pair("--env", "envs", "A", "b", "env"),
    item("--pass-env", "pass_envs", "HOME", "pass_env"),
    pair("--secret-env", "secret_envs", "A", "keys/a", "secret_env"),
    item("--env-from-secret", "env_from_secrets", "keys", "env_from_secrets"),
    pair("--label", "labels", "a", "b", "labels"),
    pair("--annotation", "annotations", "a", "b", "annotations"),
    text("--model-name", "bert", "labels.modelName"),
    text("--model-source", "pvc://a/b", "annotations.modelSource"),
    text("--code", "/usr", "code"),
    text("--requirements", "/usr/bin/env", "requirements"),
    SYNC,
    text("--sync-mode", "rsync", "sync.mode", beside=(SYNC,)),
    text("--sync-branch", "next", "sync.branch", beside=(SYNC,)),
    text("--sync-image", "other", "sync.image", beside=(SYNC,)),
    text("--sync-revision", "abc123", "sync.revision", beside=(SYNC,)),
    text("--sync-ssh-secret", "keys", "sync.ssh_secret", beside=(SYNC,)),
    text("--cpu", "3", "resources.cpu"),
    text("--cpu-limit", "4", "resources.cpu_limit"),
    text("--memory", "3Gi", "resources.memory"),
    text("--memory-limit", "4Gi", "resources.memory_limit"),
    text("--gpus", 2, "resources.gpus", method="gpu_count"),
    pair("--device", "devices", "example.org/fpga", "1", "resources.devices"),
    mount("--data", "datas", "claim", "work"),
    mount("--data-dir", "data_dirs", "host_path", "/usr"),
    mount("--config-file", "config_files", "file", "/usr/bin/env"),
    text("--storage", "work", "storage"),
    text("--via", "operator", "via"),
    text("--image-pull-policy", "Never", "pod.image_pull_policy"),
    item("--image-pull-secret", "image_pull_secrets", "registry", "pod.image_pull_secrets"),
    text("--runtime-class", "gvisor", "pod.runtime_class"),
    text("--service-account", "trainer", "pod.service_account"),
    text("--run-as-user", 1234, "pod.run_as_user"),
    text("--share-memory", "1Gi", "pod.share_memory"),
    switch("--rdma", "enable_rdma", "pod.rdma"),
    switch("--hostNetwork", "enable_host_network", "pod.host_network"),
    switch("--hostIPC", "enable_host_ipc", "pod.host_ipc"),
    switch("--hostPID", "enable_host_pid", "pod.host_pid"),
    pair("--selector", "node_selectors", "a", "b", "placement.selector"),
    item(
        "--toleration",
        "tolerations",
        "a=b:NoSchedule,Equal",
        "placement.tolerations",
        stored={"key": "a", "value": "b", "effect": "NoSchedule", "operator": "Equal"},
    ),
    text("--priority", "high", "placement.priority"),
    text("--scheduler", "volcano", "placement.scheduler"),
    switch("--gang", "enable_gang", "placement.gang"),
    text("--queue-name", "team", "placement.queue_name"),
    switch("--queue", "enable_queue", "placement.kube_queue"),
    item("--role-sequence", "role_sequence", "w", "placement.role_sequence", stored="worker"),
    text("--retry", 2, "run.retry"),
    text("--recover", 2, "run.recover"),
    text("--node-timeout", "7m", "run.node_timeout"),
    text("--running-timeout", "7m", "run.running_timeout", method="active_deadline_seconds"),
    text("--stall-timeout", "7m", "run.stall_timeout"),
    text("--starting-timeout", "7m", "run.starting_timeout"),
    text("--finish-timeout", "7m", "run.finish_timeout"),
    text("--grace-period", "7m", "run.grace_period"),
    text("--ttl-after-finished", "7m", "run.ttl_after_finished", method="ttl_seconds_after_finished"),
    text("--clean-task-policy", "All", "run.clean_task_policy", method="clean_pod_policy"),
    switch("--suspend", "enable_suspend", "run.suspend"),
    SCHEDULE,
    text("--time-zone", "Asia/Tokyo", "schedule.time_zone", beside=(SCHEDULE,)),
    text("--concurrency-policy", "Replace", "schedule.concurrency_policy", beside=(SCHEDULE,)),
    text("--deadline", "2999-01-01T00:00:00Z", "schedule.deadline", beside=(SCHEDULE,)),
    text("--history-limit", 3, "schedule.history_limit", beside=(SCHEDULE,)),
    TENSORBOARD,
    text("--logdir", "/logs", "tensorboard.logdir", method="log_dir", beside=(TENSORBOARD,)),
    text("--tensorboard-image", "other", "tensorboard.image", beside=(TENSORBOARD,)),
    text("--success-policy", "AllWorkers", "success_policy"),
    text("--nproc-per-node", "cpu", "nproc_per_node", kind="pytorchjob"),
    ELASTIC,
    text("--max-restarts", 2, "elastic.max_restarts", kind="pytorchjob", beside=(ELASTIC,)),
    text("--slots-per-worker", 2, "mpi.slots_per_worker", kind="mpijob"),
    text("--mpi-implementation", "MPICH", "mpi.implementation", kind="mpijob"),
    switch("--launcher-is-worker", "enable_launcher_is_worker", "mpi.launcher_is_worker", kind="mpijob"),
    GPU_TOPOLOGY,
    switch("--mounts-on-launcher", "enable_mounts_on_launcher", "mpi.mounts_on_launcher", kind="mpijob"),
    JAR,
    text("--main-class", "a.Main", "spark.main_class", kind="sparkjob", beside=(JAR,)),
    pair("--conf", "confs", "spark.a", "b", "spark.conf", kind="sparkjob"),
    item("--jars", "jars", "s3://a.jar", "spark.jars", kind="sparkjob"),
    item("--py-files", "py_files", "s3://a.zip", "spark.py_files", kind="sparkjob"),
    item("--files", "files", "s3://a.txt", "spark.files", kind="sparkjob"),
    item("--packages", "packages", "a:b:1", "spark.packages", kind="sparkjob"),
    text("--driver-cpu-request", 2, "spark.driver_cores", kind="sparkjob"),
    text("--driver-memory-request", "2g", "spark.driver_memory", kind="sparkjob"),
    text("--executor-cpu-request", 2, "spark.executor_cores", kind="sparkjob"),
    text("--executor-memory-request", "2g", "spark.executor_memory", kind="sparkjob"),
    text("--driver-service-account", "trainer", "spark.driver_account", kind="sparkjob"),
    text("--spark-version", "4.0.0", "spark.version", kind="sparkjob"),
    *(
        text(f"--{field.replace('_', '-')}", "other", f"evaluation.{field}", kind="evaluatejob", beside=MODEL)
        for field in ("model_name", "model_version", "model_path", "model_job", "dataset_path", "metrics_path")
    ),
    text("--model", "m:2", "evaluation.model_version", kind="evaluatejob", stored="2", beside=REGISTERED),
    item("--require", "require", "a>1", "evaluation.require", kind="evaluatejob")._replace(beside=MODEL),
    *role_cases("tfjob", "worker"),
    *role_cases("tfjob", "chief", CHIEF),
    *role_cases("tfjob", "ps", PS),
    *role_cases("tfjob", "evaluator", EVALUATOR),
    *role_cases("pytorchjob", "master"),
    *role_cases("mpijob", "launcher"),
    text("--ssh-secret", "keys", "remote_shell.secret", kind="deepspeedjob"),
    text("--ssh-port", 1234, "roles.worker.port", kind="horovodjob"),
    text("--job-restart-policy", "OnFailure", "roles.launcher.restart_policy", kind="deepspeedjob"),
    text("--job-backoff-limit", 2, "run.backoff_limit", kind="deepspeedjob"),
    *(
        pair(f"--{role}-annotation", f"{role}_annotations", "a", "b", f"roles.{role}.{POD_ANNOTATIONS}", kind="etjob")
        for role in ("launcher", "worker")
    ),
    text("--min-workers", 1, "elastic.min_replicas", kind="etjob"),
    text("--max-workers", 2, "elastic.max_replicas", kind="etjob"),
    text("--worker-restart-policy", "Always", "roles.worker.restart_policy", kind="etjob"),
    text("--max-wait-time", "7m", "run.starting_timeout", kind="etjob"),
    switch("--spot-instance", "enable_spot_instance", "remote_shell.spot_instance", kind="etjob"),
    *role_cases("sparkjob", "driver"),
    *role_cases("sparkjob", "executor"),
    *volcano_cases(),
    *role_cases("rayjob", "head"),
    RAY_WORKERS,
    ray("--head-gpu", 2, "roles.head.resources.gpus"),
    ray("--worker-gpu", 2, "roles.worker.resources.gpus", beside=(RAY_WORKERS,)),
    ray("--active-deadline-seconds", "7m", "run.running_timeout"),
    ray("--worker-min-replicas", 2, "ray.groups.worker.min_replicas"),
    ray("--worker-max-replicas", 2, "ray.groups.worker.max_replicas"),
    ray("--worker-num-of-hosts", 2, "ray.groups.worker.hosts"),
    ray("--pre-stop-command", "sync", "ray.pre_stop_command"),
    ray("--ray-version", "2.52.0", "ray.version"),
    ray("--ttl-after-finished", "7m", "ray.cluster_ttl", method="ttl_seconds_after_finished"),
    ray("--head-service-type", "NodePort", "ray.head_service_type"),
    switch("--enable-autoscaling", "enable_autoscaling", "ray.autoscaler.enabled", kind="rayjob"),
    ray("--autoscaler-cpu", "2", "ray.autoscaler.cpu"),
    ray("--autoscaler-memory", "1Gi", "ray.autoscaler.memory"),
    ray("--autoscaler-image", "other", "ray.autoscaler.image"),
    ray("--autoscaler-image-pull-policy", "Never", "ray.autoscaler.image_pull_policy"),
    ray("--autoscaler-idle-timeout-seconds", 5, "ray.autoscaler.idle_timeout_seconds"),
    ray("--autoscaler-upscaling-mode", "Aggressive", "ray.autoscaler.upscaling_mode"),
    SHUTDOWN._replace(fields={"ray.shutdown_after_finished": None}, beside=(NO_SHUTDOWN,)),
]


ROLE_DEFAULTS = [("restart_policy", "Never"), ("port", 2222), ("port", 23456)]


def flattened(data, prefix=""):
    """Yield each value with its dotted path, but for the defaults that `convert` writes out for every role."""
    for key, value in data.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        elif (key, value) not in ROLE_DEFAULTS:
            yield prefix + key, value


def changed_fields(before, after):
    """Return the new value at each dotted path where two job files differ. A value that is gone is None."""
    before, after = dict(flattened(before)), dict(flattened(after))
    return {path: after.get(path) for path in before | after if before.get(path) != after.get(path)}
