"""Resources whose pods are plain, and the labels that their operators give those pods."""

import json

from tests.cluster.support import IMAGE, manifest

JOBSET, TRAINER = "jobset.x-k8s.io/v1alpha2", "trainer.kubeflow.org/v1alpha1"
RAY, VOLCANO = "ray.io/v1", "batch.volcano.sh/v1alpha1"
ARENA_MPI, ARENA_TRAINING = "kubeflow.org/v1alpha1", "kai.alibabacloud.com/v1alpha1"
SUBMISSION = {"RAY_JOB_SUBMISSION_ID": "one"}


def template(command="true", name="main", env=None, labels=None, **container):
    variables = [{"name": key, "value": value} for key, value in (env or {}).items()]
    container |= {"name": name, "image": IMAGE, "command": ["sh", "-c", command], "env": variables}
    spec = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [container]}
    return {"metadata": {"labels": labels or {}}, "spec": spec}


def owned_by(owner):
    return {
        "ownerReferences": [{key: (owner | owner["metadata"])[key] for key in ("apiVersion", "kind", "name", "uid")}]
    }


def pod(name, labels, command="sleep 600", owner=None, annotations=None, env=None):
    metadata = {"labels": labels, "annotations": annotations or {}, **(owned_by(owner) if owner else {})}
    return manifest("Pod", name, metadata=metadata, spec=template(command, env=env)["spec"])


def replicated_job(name, jobs=1, pods=1, command="true", **fields):
    spec = {"parallelism": pods, "completions": pods, "template": template(command)}
    return {"name": name, "replicas": jobs, "template": {"spec": spec}, **fields}


def jobset(name, *replicated_jobs, metadata=None, **spec):
    spec["replicatedJobs"] = list(replicated_jobs)
    return manifest("JobSet", name, JOBSET, metadata=metadata or {}, spec=spec)


def jobset_labels(name, replicated, job=0, jobs=1):
    own = {"jobset-name": name, "replicatedjob-name": replicated, "job-index": job, "replicatedjob-replicas": jobs}
    return {f"jobset.sigs.k8s.io/{key}": str(value) for key, value in own.items()}


def jobset_pod(name, replicated, job=0, index=0, jobs=1, command="sleep 600"):
    labels, position = (
        jobset_labels(name, replicated, job, jobs),
        {"batch.kubernetes.io/job-completion-index": f"{index}"},
    )
    return pod(f"{name}-{replicated}-{job}-{index}-abcde", labels, command, annotations=position)


def trainjob(name, nodes=2):
    return manifest("TrainJob", name, TRAINER, spec={"runtimeRef": {"name": "torch"}, "trainer": {"numNodes": nodes}})


def rayjob(name, workers=1, autoscaling=False, **spec):
    group = {"groupName": "small", "replicas": workers, "minReplicas": 0, "maxReplicas": 5, "template": template()}
    cluster = {"headGroupSpec": {"template": template()}, "workerGroupSpecs": [group]}
    cluster["enableInTreeAutoscaling"] = autoscaling
    return manifest("RayJob", name, RAY, spec={"entrypoint": "python train.py", "rayClusterSpec": cluster, **spec})


def ray_pod(name, cluster, group="headgroup"):
    kind = "head" if group == "headgroup" else "worker"
    return pod(name, {"ray.io/cluster": cluster, "ray.io/group": group, "ray.io/node-type": kind})


def submitter_pod(name, command="true", env=SUBMISSION):
    return pod(f"{name}-abcde", {"batch.kubernetes.io/job-name": name, "job-name": name}, command, env=env)


def volcano_job(name, *tasks):
    return manifest("Job", name, VOLCANO, spec={"tasks": [{"template": template(), **task} for task in tasks]})


def arena_mpijob(name):
    return manifest("MPIJob", name, ARENA_MPI, spec={"replicas": 1, "template": template()})


def arena_training_job(name, app, workers=1):
    specs = {"launcher": {"replicas": 1, "template": template()}, "worker": {"replicas": workers}}
    metadata = {"labels": {"app": app}}
    return manifest("TrainingJob", name, ARENA_TRAINING, metadata=metadata, spec={"etReplicaSpecs": specs})


def true(kind, reason="Done", message=""):
    times = {"lastTransitionTime": "2030-01-01T00:00:00Z"}
    return {"conditions": [{"type": kind, "status": "True", "reason": reason, "message": message, **times}]}


def set_status(cluster, resource, status):
    cluster.kubectl("patch", resource, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status}))
