"""This table says what each of Arena's submit flags must put in the objects that a cluster is sent."""

from typing import NamedTuple

TF, PYTORCH, MPI, SPARK = "tfjob", "pytorchjob", "mpijob", "sparkjob"
TRAINING = (TF, PYTORCH, MPI)
RAY = "rayjob"
DEEPSPEED, HOROVOD, ET = SSH_LAUNCHED = "deepspeedjob", "horovodjob", "etjob"
SOURCE = "https://127.0.0.1:9/a"
OPERATOR = "--via operator"


class Effect(NamedTuple):
    kinds: tuple
    flag: str
    value: str
    fragment: dict | str
    """Some part of some object has these fields with the flag, and none without. Text is a notice instead."""
    beside: str = ""
    default: str | None = None
    """Arena's default for the flag changes nothing when it is written out."""


def container(**fields):
    return {"containers": [fields]}


def limit(name, amount):
    return container(resources={"limits": {name: amount}})


def request(name, amount):
    return container(resources={"requests": {name: amount}})


def role_effects(role):
    def effect(name, value, spec, beside="", default=None):
        pod = {"metadata": {"labels": {"oarlock/role": role}}, "spec": spec}
        beside = f"--via driver --chief --ps 1 --evaluator {beside}"
        return Effect((TF,), f"--{role}-{name}", value, pod, beside, default)

    spread = f"--{role}-affinity-policy spread"
    preferred = {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{}]}}
    required = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{}]}}
    return [
        effect("image", "other", container(image="other")),
        effect("cpu", "3", request("cpu", "3")),
        effect("cpu-limit", "4", limit("cpu", "4")),
        effect("memory", "3Gi", request("memory", "3Gi")),
        effect("memory-limit", "4Gi", limit("memory", "4Gi")),
        effect("gpus", "2", limit("nvidia.com/gpu", "2")),
        effect("port", "1234", container(ports=[{"containerPort": 1234}]), default="0"),
        effect("selector", "a=b", {"nodeSelector": {"a": "b"}}),
        effect("affinity-policy", "binpack", {"affinity": preferred}, default="none"),
        effect("affinity-constraint", "required", {"affinity": required}, spread, "preferred"),
    ]


def switch(kinds, flag, fragment, beside=""):
    return Effect(kinds, flag, "true", fragment, beside, "false")


def ray_effects():
    def effect(flag, value, fragment, default=None, beside="--worker-replicas 1"):
        return Effect((RAY,), flag, value, fragment, f"{OPERATOR} {beside}", default)

    def head(spec):
        return {"headGroupSpec": {"template": {"spec": spec}}}

    def workers(spec):
        return {"workerGroupSpecs": [{"template": {"spec": spec}}]}

    def autoscaler(name, value, fields, default=None):
        return effect(f"--autoscaler-{name}", value, {"autoscalerOptions": fields}, default)

    hook = container(lifecycle={"preStop": {"exec": {"command": ["/bin/sh", "-c", "sync"]}}})
    for role, within in (("head", head), ("worker", workers)):
        yield effect(f"--{role}-image", "other", within(container(image="other")))
        yield effect(f"--{role}-cpu", "3", within(request("cpu", "3")))
        yield effect(f"--{role}-memory", "3Gi", within(request("memory", "3Gi")))
        yield effect(f"--{role}-gpu", "2", within(limit("nvidia.com/gpu", "2")), "0")
    yield from (
        Effect((RAY,), "--workers", "2", {"completions": 3}),
        Effect((RAY,), "--worker-replicas", "2", {"completions": 3}, default="0"),
        Effect((RAY,), "--worker-num-of-hosts", "2", {"completions": 5}, "--worker-replicas 2", "1"),
        Effect((RAY,), "--pre-stop-command", "sync", hook, default="'ray stop'"),
        Effect((RAY,), "--share-memory", "1Gi", {"medium": "Memory", "sizeLimit": "1Gi"}),
        switch((RAY,), "--gang", {"kind": "PodGroup", "spec": {"minMember": 3}}, "--workers 2"),
        effect("--worker-min-replicas", "3", {"minReplicas": 3, "maxReplicas": 3}),
        effect("--worker-max-replicas", "3", {"minReplicas": 1, "maxReplicas": 3}, "0"),
        effect("--retry", "2", {"backoffLimit": 2}, "0"),
        effect("--active-deadline-seconds", "7m", {"activeDeadlineSeconds": 420}, "0s"),
        effect("--ttl-after-finished", "7m", {"ttlSecondsAfterFinished": 420}, "10s"),
        effect(
            "--shutdown-after-finished", "true", {"shutdownAfterJobFinishes": True}, None, "--shutdown-after-finished=0"
        ),
        effect("--suspend", "true", {"suspend": True}, "false"),
        effect("--ray-version", "2.52.0", {"rayVersion": "2.52.0"}),
        effect("--head-service-type", "NodePort", {"serviceType": "NodePort"}, "ClusterIP"),
        effect("--enable-autoscaling", "true", {"enableInTreeAutoscaling": True}, "false"),
        autoscaler("cpu", "2", {"resources": {"limits": {"cpu": "2", "memory": "512Mi"}}}, "500m"),
        autoscaler("memory", "1Gi", {"resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}}, "512Mi"),
        autoscaler("image", "other", {"image": "other"}),
        autoscaler("image-pull-policy", "Never", {"imagePullPolicy": "Never"}, "IfNotPresent"),
        autoscaler("idle-timeout-seconds", "5", {"idleTimeoutSeconds": 5}, "60"),
        autoscaler("upscaling-mode", "Aggressive", {"upscalingMode": "Aggressive"}, "Default"),
    )


def ssh_launched_effects():
    def pod(role, **fields):
        return {"metadata": {"labels": {"oarlock/role": role}} | fields.pop("metadata", {}), **fields}

    def restarted(role):
        return {"roles": [[role, "OnFailure"]]}

    def variable(text):
        return {"variables.sh": f"*export {text}\n*"}

    both, driver = (DEEPSPEED, ET), "--via driver"
    for role in ("launcher", "worker"):
        yield Effect(both, f"--{role}-annotation", "a=b", pod(role, metadata={"annotations": {"a": "b"}}), driver)
    yield from (
        Effect(SSH_LAUNCHED, "--workers", "3", variable("workers=3"), default="1"),
        Effect(SSH_LAUNCHED, "--cpu", "3", request("cpu", "3")),
        Effect(SSH_LAUNCHED, "--memory", "3Gi", request("memory", "3Gi")),
        Effect(SSH_LAUNCHED, "--retry", "2", {"retries": 2}, driver, "0"),
        switch(SSH_LAUNCHED, "--gang", {"kind": "PodGroup"}, "--workers 3"),
        Effect(both, "--launcher-selector", "a=b", pod("launcher", spec={"nodeSelector": {"a": "b"}}), driver),
        Effect(both, "--job-restart-policy", "OnFailure", restarted("launcher"), driver),
        Effect(both, "--job-backoff-limit", "2", {"backoff_limit": 2}, f"{driver} --job-restart-policy OnFailure", "6"),
        Effect(both, "--ssh-secret", "keys", "--ssh-secret has no effect"),
        Effect((HOROVOD,), "--ssh-port", "1234", variable("OARLOCK_MPI_PORT=1234"), default="0"),
        Effect((ET,), "--worker-restart-policy", "OnFailure", restarted("worker")),
        Effect((ET,), "--min-workers", "2", {"quorum": ["worker", 2]}, "--workers 2", "1"),
        Effect((ET,), "--max-workers", "3", variable("maxWorkers=3"), default="1000"),
        Effect((ET,), "--max-wait-time", "420", {"starting_timeout": 420}, default="0"),
        switch((ET,), "--spot-instance", "--spot-instance has no effect"),
    )


def volcano_effects():
    def effect(flag, value, fragment, default=None):
        return Effect(("volcanojob",), flag, value, fragment, OPERATOR, default)

    return [
        effect("--name", "other", {"kind": "Job", "metadata": {"name": "other"}}),
        effect("--label", "a=b", {"kind": "Job", "metadata": {"labels": {"a": "b"}}}),
        effect("--annotation", "a=b", {"kind": "Job", "metadata": {"annotations": {"a": "b"}}}),
        effect("--task-images", "x,y", {"tasks": [{"name": "task-1", "template": {"spec": container(image="y")}}]}),
        effect("--task-name", "part", {"tasks": [{"name": "part-0"}]}, "task"),
        effect("--task-replicas", "2", {"tasks": [{"replicas": 2}]}, "1"),
        effect("--task-cpu", "3", request("cpu", "3")),
        effect("--task-memory", "3Gi", request("memory", "3Gi")),
        effect("--task-port", "1234", container(ports=[{"containerPort": 1234}])),
        effect("--min-available", "0", {"minAvailable": 0}, "1"),
        effect("--queue", "team", {"queue": "team"}),
        effect("--scheduler-name", "other", {"schedulerName": "other"}, "volcano"),
    ]


EFFECTS = [
    Effect((*TRAINING, SPARK), "--name", "other", {"kind": "Job", "metadata": {"name": "other"}}),
    Effect((*TRAINING, SPARK), "--image", "other", container(image="other")),
    Effect((*TRAINING, SPARK), "--label", "a=b", {"kind": "Job", "metadata": {"labels": {"a": "b"}}}),
    Effect((*TRAINING, SPARK), "--annotation", "a=b", {"kind": "Job", "metadata": {"annotations": {"a": "b"}}}),
    Effect((TF,), "--workers", "3", {"completions": 3}, default="1"),
    Effect((PYTORCH,), "--workers", "3", {"Master": {"replicas": 1}, "Worker": {"replicas": 2}}, OPERATOR, "1"),
    Effect((MPI,), "--workers", "3", {"Launcher": {"replicas": 1}, "Worker": {"replicas": 3}}, OPERATOR, "1"),
    Effect((TF,), "--ps", "2", {"PS": {"replicas": 2}}, OPERATOR, "0"),
    switch((TF,), "--chief", {"Chief": {"replicas": 1}, "Worker": {"replicas": 2}}, f"{OPERATOR} --workers 2"),
    switch((TF,), "--evaluator", {"Evaluator": {"replicas": 1}}, OPERATOR),
    Effect(TRAINING, "--env", "A=b", container(env=[{"name": "A", "value": "b"}])),
    Effect(TRAINING, "--shell", "bash", container(args=["bash", "-c", "1"]), default="sh"),
    Effect(TRAINING, "--working-dir", "/a", container(workingDir="/a"), default="/root"),
    Effect(TRAINING, "--model-name", "bert", {"labels": {"modelName": "bert"}}),
    Effect(TRAINING, "--model-source", "pvc://a", {"annotations": {"modelSource": "pvc://a"}}),
    Effect((PYTORCH, MPI), "--cpu", "3", request("cpu", "3")),
    Effect((PYTORCH, MPI), "--memory", "3Gi", request("memory", "3Gi")),
    Effect(TRAINING, "--gpus", "2", limit("nvidia.com/gpu", "2"), default="0"),
    Effect(TRAINING, "--device", "example.org/fpga=1", limit("example.org/fpga", "1")),
    switch(TRAINING, "--rdma", limit("rdma/hca", "1")),
    Effect(
        TRAINING,
        "--data",
        "work:/a",
        container(volumeMounts=[{"mountPath": "/a"}]) | {"volumes": [{"persistentVolumeClaim": {"claimName": "work"}}]},
    ),
    Effect(
        TRAINING,
        "--data-dir",
        "/a:/b",
        container(volumeMounts=[{"mountPath": "/b"}]) | {"volumes": [{"hostPath": {"path": "/a"}}]},
    ),
    Effect(
        TRAINING, "--config-file", "settings:/a", container(volumeMounts=[{"mountPath": "/a", "subPath": "file-0"}])
    ),
    Effect((TF, PYTORCH), "--share-memory", "1Gi", {"medium": "Memory", "sizeLimit": "1Gi"}, default="2Gi"),
    Effect(TRAINING, "--image-pull-policy", "Never", container(imagePullPolicy="Never"), default="Always"),
    Effect(TRAINING, "--image-pull-secret", "registry", {"imagePullSecrets": [{"name": "registry"}]}),
    switch(TRAINING, "--hostNetwork", {"hostNetwork": True}),
    switch(TRAINING, "--hostIPC", {"hostIPC": True}),
    switch(TRAINING, "--hostPID", {"hostPID": True}),
    Effect(TRAINING, "--selector", "a=b", {"nodeSelector": {"a": "b"}}),
    Effect(TRAINING, "--toleration", "gpu", {"tolerations": [{"key": "gpu", "operator": "Exists"}]}),
    Effect(TRAINING, "--priority", "high", {"priorityClassName": "high"}),
    Effect(TRAINING, "--scheduler", "volcano", {"schedulerName": "volcano"}),
    switch((TF, PYTORCH), "--gang", {"kind": "PodGroup", "spec": {"minMember": 3}}, "--workers 3"),
    switch((MPI,), "--gang", {"kind": "PodGroup", "spec": {"minMember": 4}}, "--workers 3"),
    switch(TRAINING, "--queue", {"annotations": {"scheduling.x-k8s.io/suspend": "true"}}),
    Effect(TRAINING, "--sync-source", SOURCE, {"name": "init-code", "command": ["sh", "-c", f"*git clone*{SOURCE} *"]}),
    Effect(TRAINING, "--sync-mode", "rsync", {"name": "init-code", "command": ["*rsync*"]}, f"--sync-source {SOURCE}"),
    Effect(TRAINING, "--sync-image", "other", {"name": "init-code", "image": "other"}, f"--sync-source {SOURCE}"),
    switch(TRAINING, "--tensorboard", container(command=["tensorboard"])),
    Effect(TRAINING, "--tensorboard-image", "other", {"name": "tensorboard", "image": "other"}, "--tensorboard"),
    Effect(
        TRAINING, "--logdir", "/a", container(volumeMounts=[{"mountPath": "/a"}]), "--tensorboard", "/training_logs"
    ),
    Effect((TF, PYTORCH), "--retry", "2", {"runPolicy": {"backoffLimit": 3}}, OPERATOR, "0"),
    Effect((MPI,), "--retry", "2", {"runPolicy": {"backoffLimit": 2}}, OPERATOR, "0"),
    Effect((TF, PYTORCH), "--running-timeout", "7m", {"runPolicy": {"activeDeadlineSeconds": 420}}, OPERATOR, "0s"),
    Effect((TF, PYTORCH), "--ttl-after-finished", "7m", {"ttlSecondsAfterFinished": 420}, default="0s"),
    Effect((TF,), "--starting-timeout", "7m", {"serviceAccountName": "oarlock-driver"}, default="0s"),
    Effect((TF, PYTORCH), "--clean-task-policy", "All", {"cleanPodPolicy": "All"}, OPERATOR, "Running"),
    Effect((MPI,), "--clean-task-policy", "None", {"cleanPodPolicy": "None"}, OPERATOR),
    Effect((TF,), "--success-policy", "AllWorkers", {"successPolicy": "AllWorkers"}, f"{OPERATOR} --workers 2"),
    Effect((TF,), "--role-sequence", "ps,w", {"serviceAccountName": "oarlock-driver"}, "--ps 1 --chief"),
    Effect((PYTORCH,), "--nproc-per-node", "2", {"nprocPerNode": "2"}, OPERATOR),
    switch((MPI,), "--gputopology", {"labels": {"gpu-topology": "job", "gpu-topology-replica": "1"}}),
    switch((MPI,), "--mounts-on-launcher", "The launcher has the job's mounts with or without --mounts-on-launcher"),
    Effect((SPARK,), "--replicas", "3", {"executor": {"instances": 3}}, OPERATOR, "1"),
    Effect((SPARK,), "--jar", "s3://a.jar", {"mainApplicationFile": "s3://a.jar"}, OPERATOR),
    Effect((SPARK,), "--main-class", "a.Main", {"mainClass": "a.Main"}, OPERATOR, "org.apache.spark.examples.SparkPi"),
    Effect((SPARK,), "--spark-version", "4.0.0", {"sparkVersion": "4.0.0"}, OPERATOR, "3.5.0"),
    Effect((SPARK,), "--driver-cpu-request", "2", {"driver": {"cores": 2}}, OPERATOR, "1"),
    Effect((SPARK,), "--driver-memory-request", "2g", {"driver": {"memory": "2048m"}}, OPERATOR, "500m"),
    Effect((SPARK,), "--driver-service-account", "trainer", {"driver": {"serviceAccount": "trainer"}}, OPERATOR),
    Effect((SPARK,), "--executor-cpu-request", "2", {"executor": {"cores": 2}}, OPERATOR, "1"),
    Effect((SPARK,), "--executor-memory-request", "2g", {"executor": {"memory": "2048m"}}, OPERATOR, "500m"),
    *(effect for role in ("chief", "worker", "ps", "evaluator") for effect in role_effects(role)),
    *ray_effects(),
    *volcano_effects(),
    *ssh_launched_effects(),
]
EFFECTS += [effect._replace(kinds=(RAY, *SSH_LAUNCHED)) for effect in EFFECTS if set(TRAINING) <= set(effect.kinds)]
EFFECT_OF = {(kind, effect.flag): effect for effect in EFFECTS for kind in effect.kinds}
