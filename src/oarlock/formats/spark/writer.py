"""Write a plan as a SparkApplication. All pod settings go in its templates, which need no webhook."""

import copy
import posixpath
from collections.abc import Iterator, Mapping

from oarlock.core.kubeflow import SPARK_API_VERSION, SPARK_KIND
from oarlock.core.text import join_words
from oarlock.core.values import parse_memory, whole_seconds
from oarlock.formats.metadata import job_metadata
from oarlock.formats.pod_writer import PodDraft, escape_command, merge_into, working_folder
from oarlock.frameworks.spark import INSTANCES, restarts_always
from oarlock.frameworks.spark_sizes import application, language, process_size, settings
from oarlock.job.model import Job
from oarlock.job.plan import Plan, RolePlan
from oarlock.job.schema import JsonObject


def write_application(plan: Plan, pods: Mapping[str, PodDraft]) -> JsonObject:
    job, spark, driver = plan.job, settings(plan.job), plan.roles[0]
    file, main_class = application(job)
    spec: JsonObject = {"type": language(job), "mode": "cluster"} | copy.deepcopy(job.operator_fields or {})
    restarts = "Always" if restarts_always(job) else "OnFailure" if job.run.retry else "Never"
    lists = {"jars": spark.jars, "pyFiles": spark.py_files, "files": spark.files}
    fields = {
        "sparkVersion": spark.version,
        "image": driver.image,
        "imagePullPolicy": pods[driver.name].main.get("imagePullPolicy"),
        "mainApplicationFile": _pod_uri(job, driver, file),
        "mainClass": main_class,
        "proxyUser": spark.proxy_user,
        "sparkConf": {key: value for key, value in spark.conf.items() if not key.endswith(".memoryOverhead")},
        "deps": {key: [_pod_uri(job, driver, each) for each in files] for key, files in lists.items()}
        | {"packages": spark.packages},
        "restartPolicy": {"type": restarts, "onFailureRetries": job.run.retry or None},
        "timeToLiveSeconds": whole_seconds(job.run.ttl_after_finished) or None,
        "suspend": job.run.suspend or bool(job.placement.queue_name) or None,
        "batchScheduler": _batch_scheduler(job) if job.placement.gang and "batchScheduler" not in spec else None,
    }
    merge_into(spec, fields)
    if job.run.retry:  # Without an interval, the operator never retries.
        spec["restartPolicy"].setdefault("onFailureRetryInterval", 5)
    if job.args:
        spec["arguments"] = escape_command(plan, job.args)
    for role in plan.roles:
        process = spec[role.name] = spec.get(role.name, {})
        process |= _process(plan, role, pods[role.name])
    return {"apiVersion": SPARK_API_VERSION, "kind": SPARK_KIND, "metadata": job_metadata(plan), "spec": spec}


def spark_differences(plan: Plan) -> Iterator[str]:
    job = plan.job
    given = {
        "backoff_limit": job.run.backoff_limit,
        "restart policies": any(role.restart_policy != "Never" for role in job.roles.values()),
        "role_sequence": job.placement.role_sequence,
        "ports": any(role.port not in (None, plan.roles[0].port) for role in job.roles.values()),
    }
    if unused := [name for name, value in given.items() if value]:
        yield f"Under its operator, Spark runs its executors itself, without the job's {join_words(unused)}."


def _process(plan: Plan, role: RolePlan, pod: PodDraft) -> JsonObject:
    job, size, given = plan.job, process_size(plan.job, role.name), role.resources
    pod.main["name"] = f"spark-kubernetes-{role.name}"
    for amounts in pod.main.get("resources", {}).values():  # Spark sets CPU and memory itself.
        for key in ("cpu", "memory") if isinstance(amounts, dict) else ():
            amounts.pop(key, None)
    pod.main["resources"] = merge_into({}, pod.main.get("resources", {}))
    if not pod.main["resources"]:
        del pod.main["resources"]
    account = pod.spec.get("serviceAccountName")
    if role.name == "driver":
        account = account or (None if plan.expands else "spark")
        merge_into(pod.spec, {"activeDeadlineSeconds": whole_seconds(job.run.running_timeout) or None})
    limit = job.roles[role.name].resources.memory_limit or job.resources.memory_limit
    is_overhead_given = f"spark.{role.name}.memoryOverhead" in settings(job).conf
    fields = {
        "instances": role.replicas if role.name == "executor" and INSTANCES not in settings(job).conf else None,
        "cores": size.cores,
        "coreRequest": None if given.cpu == str(size.cores) else given.cpu,
        "coreLimit": given.cpu_limit,
        "memory": f"{size.heap}m",
        "memoryOverhead": settings(job).conf[f"spark.{role.name}.memoryOverhead"] if is_overhead_given else None,
        "memoryLimit": f"{parse_memory(limit) // 2**20}m" if limit else None,
        "image": None if role.image == plan.roles[0].image else role.image,
        "serviceAccount": account,
    }
    return merge_into({}, fields) | {"template": pod.finish()}


def _pod_uri(job: Job, role: RolePlan, file: str) -> str:
    """Give a path the `local://` scheme. Without one, the operator would look for the file in its own pod."""
    if ":" in file.partition("/")[0]:
        return file
    return "local://" + posixpath.join(working_folder(job, role) or "/opt/spark/work-dir", file)


def _batch_scheduler(job: Job) -> str:
    return "volcano" if job.placement.scheduler == "volcano" else "kube-scheduler"
