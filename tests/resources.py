"""Tests build JobSets, TrainJobs, Volcano jobs and Arena v2 files here."""

from oarlock import load_job
from tests.cluster.support import IMAGE
from tests.manifests import save
from tests.support import quiet, upstream_jobs

UPSTREAM_FILES = [
    *upstream_jobs("jobset/**/*.yaml", "kind: JobSet"),
    *upstream_jobs("trainer/**/*.yaml", "kind: TrainJob"),
    *upstream_jobs("volcano/**/*.yaml", "kind: Job"),
    *upstream_jobs("arena/**/*.yaml", "framework:"),
]
STEP = "trainer.kubeflow.org/trainjob-ancestor-step"


def pod(command="true", name="main", spec=None, **container):
    words = {"command": ["sh", "-c", command]} if command else {}
    return {"spec": {"containers": [{"name": name, "image": IMAGE, **words, **container}], **(spec or {})}}


def replicated(name, command="true", pods=1, *, job=None, container=None, step=None, **fields):
    spec = {"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": pod(command, **container or {})}
    labels = {"metadata": {"labels": {STEP: step}}} if step else {}
    return {"name": name, "template": {**labels, "spec": spec | (job or {})}, **fields}


def jobset(*jobs, name="job", **spec):
    head = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": name}}
    return head | {"spec": {"replicatedJobs": list(jobs), **spec}}


def trainjob(command="true", runtime="torch-distributed", *, spec=None, **trainer):
    head = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "metadata": {"name": "job"}}
    trainer = {"command": ["sh", "-c", command], **trainer}
    return head | {"spec": {"runtimeRef": {"name": runtime}, "trainer": trainer, **(spec or {})}}


def runtime(*jobs, name="own", kind="TrainingRuntime", policy=None, **spec):
    head = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": kind, "metadata": {"name": name}}
    jobs = jobs or [replicated("node", None, step="trainer", container={"name": "node"})]
    return head | {
        "spec": {"mlPolicy": policy or {"torch": {}}, "template": {"spec": {"replicatedJobs": list(jobs), **spec}}}
    }


def task(name, command="true", replicas=1, *, container=None, **fields):
    return {"name": name, "replicas": replicas, "template": pod(command, **container or {}), **fields}


def volcano(*tasks, **spec):
    head = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "job"}}
    return head | {"spec": {"schedulerName": "volcano", "tasks": list(tasks), **spec}}


def arena(framework="pytorch", **fields):
    return {"version": "0.1.0", "name": "job", "image": IMAGE, "run": "true", "framework": {"name": framework}} | fields


def after(name, status="Complete"):
    return [{"name": name, "status": status}]


COMPLETES_IT = [{"event": "TaskCompleted", "action": "CompleteJob"}]


def loaded(*documents, **options):
    return load_job(save(*documents), **{"notify": quiet} | options)


SAMPLE_FILES = [
    [
        jobset(
            replicated("a", "ping job-b-0-0.peers", 2, job={"activeDeadlineSeconds": 9}),
            replicated("b", replicas=2, dependsOn=after("a", "Ready"), job={"activeDeadlineSeconds": 9}),
            network={"subdomain": "peers"},
            coordinator={"replicatedJob": "a", "podIndex": 1},
            successPolicy={"operator": "Any", "targetReplicatedJobs": ["b"]},
            failurePolicy={"maxRestarts": 1, "rules": [{"action": "RestartJobSet"}]},
        )
    ],
    [
        runtime(
            replicated("launcher", step="trainer"), replicated("node", None), policy={"mpi": {"numProcPerNode": 2}}
        ),
        trainjob(
            runtime="own",
            numNodes=2,
            env=[{"name": "A", "value": "1"}],
            spec={
                "initializer": {"dataset": {"storageUri": "hf://a/b", "secretRef": {"name": "token"}}},
                "podTemplateOverrides": [{"targetJobs": [{"name": "node"}], "spec": {"nodeSelector": {"a": "b"}}}],
            },
        ),
    ],
    [
        volcano(
            task("master", policies=COMPLETES_IT, dependsOn={"name": ["worker"]}),
            task("worker", "sshd -D", 2),
            minAvailable=2,
            queue="team",
            plugins={"pytorch": ["--port=1234"], "ssh": []},
            policies=[{"event": "PodEvicted", "action": "RestartJob"}],
            volumes=[{"mountPath": "/data", "volumeClaimName": "work"}],
        )
    ],
    [
        arena(
            worker={"replicas": 2, "resources": {"cpu": 1}},
            envs={"A": 1, "B": {"secret": "s", "key": "k"}},
            storages=[{"name": "data", "pvc": "work", "mount_path": "/data"}],
            init=[{"name": "first", "image": IMAGE, "run": "true"}],
            scheduling={"affinity": {"policy": "spread", "rules": [{"topology_key": "a", "match_labels": {"a": "b"}}]}},
        )
    ],
]
"""The documents of one file of each format, with many of its fields."""
