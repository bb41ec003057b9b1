"""A Spark job runs in standalone mode, with a master beside the driver and a worker for each executor.

See scripts/spark.sh.
"""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from oarlock.core.errors import InvalidJobError
from oarlock.core.policy import Quorum, Success
from oarlock.core.text import join_words, pluralize, quote
from oarlock.frameworks.base import Framework, Resource, Wiring, address, refuse_unless_operator, replicas
from oarlock.frameworks.spark_sizes import (
    DAEMON_MIB,
    application,
    language,
    least_heap,
    mebibytes,
    process_size,
    settings,
)
from oarlock.job import launchers
from oarlock.job.kubernetes_schema import operator_field_names
from oarlock.job.model import Job, Role
from oarlock.job.plan import Host, Need, RolePlan, Scratch, Template
from oarlock.job.template import escape_references, training_container

LISTS = ("jars", "py_files", "files", "packages")
INSTANCES = "spark.executor.instances"
_SPILL_VOLUME = "spark-local-dir-"
_RESERVED_CONF = ("spark.submit.deployMode", "spark.driver.host", "spark.authenticate", "spark.authenticate.secret")
_AS_FIELDS = {
    f"spark.{role}.{what}": f"{role}_{what}" for role in ("driver", "executor") for what in ("cores", "memory")
}


class Spark(Framework):
    kind = "sparkjob"
    title = "Spark"
    aliases = ("spark", "sparkapplication")
    roles = ("driver", "executor")
    single_roles = ("driver",)
    command_roles = ()
    gpuless_roles = ("driver",)
    resource = Resource("SparkApplication", "", "spark", None, 7077)
    options = ("spark",)

    def replicas_for_workers(self, job: Job, workers: int) -> dict[str, int]:
        return {"driver": 1, "executor": workers}

    def workers(self, job: Job) -> int:
        return replicas(job, "executor")

    def normalize(self, job: Job) -> Job:
        """Split the command into the application and its arguments, and move sizes from conf to their own fields."""
        spark = settings(job)
        if job.command is not None:
            words = _words(job.command)
            if words and re.search(r"\.(py|jar|[rR])$", words[0]) and not spark.application:
                spark = replace(spark, application=words.pop(0))
            job = replace(job, command=None, args=words or None)
        conf, roles = dict(spark.conf), {name: job.roles.get(name, Role()) for name in self.roles}
        for key in conf.keys() & {*_AS_FIELDS, INSTANCES}:
            if key == INSTANCES and conf[key] == "0":  # No role can hold that, but dynamic allocation may start there.
                continue
            text = conf.pop(key)
            value: Any = f"{mebibytes(job, key)}m" if key.endswith("memory") else _number(text, key)
            if key in _AS_FIELDS:
                spark = replace(spark, **{_AS_FIELDS[key]: value})
            else:
                roles["executor"] = replace(roles["executor"], replicas=value)
        return replace(job, spark=replace(spark, conf=conf), roles=roles)

    def check(self, job: Job) -> Iterator[str]:
        spark = settings(job)
        for role in self.roles:
            if role not in job.roles:
                raise InvalidJobError(("roles", role, "replicas"), f"0 leaves no {role}. Use 1 or more.")
            if job.roles[role].command or job.roles[role].args:
                raise InvalidJobError(("roles", role, "command"), "is set by Spark. Put arguments in the job's args.")
            if process_size(job, role).heap < (least := least_heap(job, role)):
                memory = quote(getattr(spark, f"{role}_memory"))
                problem = f"{memory} is too little for Spark to start. Use {least}m or more."
                yield refuse_unless_operator(job, ("spark", f"{role}_memory"), problem)
        if "spark.master" in spark.conf:  # The operator refuses it too.
            problem = "spark.master is set by Oarlock, or by the operator. Remove it."
            raise InvalidJobError(("spark", "conf", "spark.master"), problem)
        if spark.main_class and language(job) != "Scala":
            yield f"Spark picks the class that runs {quote(spark.application)}, so the main class is not used."
        if not spark.application and job.args and not re.fullmatch(r"[0-9]+", job.args[0]):
            problem = f"{quote(job.args[0])} is not a .py, .jar or .R file. Start with the application."
            raise InvalidJobError(("command",), problem)
        if job.shell != "sh":
            yield "A Spark job has no shell text, so its shell is not used."
        if job.via != "operator":
            _check_standalone(job)
            yield from _operator_only_notices(job)
            if unused := [key for key in spark.conf if key.startswith("spark.kubernetes.") and "Overhead" not in key]:
                yield f"In standalone mode, Spark does not use {join_words(unused, most=5)}. --via operator does."
            if job.image and job.conventions == "arena" and spark.version != launchers.Spark().version:
                yield "The image's own Spark runs: the version is only for --via operator, and for the default image."

    def wire(self, job: Job, role: str) -> Wiring:
        size = process_size(job, "executor")
        oarlock_env: dict[str, Template] = {
            "OARLOCK_SPARK_PART": role,
            "OARLOCK_SPARK_MASTER": address("driver"),
            "OARLOCK_SPARK_HOST": (Host(numeric=True),),
            "OARLOCK_SPARK_FOLDER": (Scratch(),),
            "OARLOCK_SPARK_OFFER": f"--cores {size.cores} --memory {size.heap}m",
        }
        main = training_container(job.roles[role].template or {}, self.resource.container) or {}
        mounts = (each for each in main.get("volumeMounts", ()) if each.get("name", "").startswith(_SPILL_VOLUME))
        if folders := ",".join(each.get("mountPath", "") for each in mounts):
            oarlock_env["SPARK_LOCAL_DIRS"] = folders
        elif folders := settings(job).conf.get("spark.local.dir", ""):
            oarlock_env["OARLOCK_SPARK_LOCAL_DIRS"] = folders
        return Wiring(oarlock_env, {"PYTHONUNBUFFERED": "1"})

    def adjust_role(self, job: Job, role: RolePlan) -> RolePlan:
        spark, size, given = settings(job), process_size(job, role.name), role.resources
        total = size.heap + size.overhead
        resources = replace(
            given, cpu=given.cpu or str(min(size.cores, given.max_cpus or size.cores)).removesuffix(".0")
        )
        if not given.memory:
            resources = replace(
                resources, memory=f"{total}Mi", memory_limit=given.memory_limit or f"{total + DAEMON_MIB}Mi"
            )
        is_driver = role.name == "driver"
        return replace(
            role,
            scripts=["spark.sh"],
            script_args=list(_submit_arguments(job)) if is_driver else [],
            image=role.image or f"docker.io/library/spark:{spark.version}",
            resources=resources,
            bursts=True,
            processes=size.cores,
            home=None,
            account=spark.driver_account if is_driver else _inherited_account(job),
            restart_policy="OnFailure" if not is_driver and role.restart_policy == "Never" else role.restart_policy,
        )

    def needs(self, job: Job) -> Iterator[Need]:
        spark = settings(job)
        yield Need(
            ("kind",), "Java", "Install Java 17 or later, such as Debian's default-jre-headless.", "java", "JAVA_HOME"
        )
        if not job.requirements:
            fix = "Run 'pip install pyspark' and activate that environment, or set SPARK_HOME."
            yield Need(("kind",), "Spark", fix, "spark-submit", "SPARK_HOME")
        path = re.sub(r"^(local|file):/*/", "/", spark.application or "")
        if path and "://" not in path and not path.startswith("/opt/spark/") and not job.sync:
            yield Need(
                ("spark", "application") if path.endswith(".jar") else ("command",),
                quote(path),
                "Check the path, or run the job with --on kubernetes.",
                file=path,
            )

    def success(self, job: Job) -> Success:
        return Success("driver")

    def quorum(self, job: Job) -> Quorum | None:
        return Quorum("executor", 1)

    def serves(self, job: Job, role: str) -> bool:
        return role == "executor"


def _inherited_account(job: Job) -> str | None:
    """Return the driver's service account if the executors name none. Under its operator, Spark does this itself."""

    def in_template(role: str) -> str | None:
        spec = (job.roles[role].template or {}).get("spec", {})
        return spec.get("serviceAccountName") or spec.get("serviceAccount") or None

    if job.via == "operator" or job.pod.service_account or in_template("executor"):
        return None
    return settings(job).driver_account or in_template("driver")


def restarts_always(job: Job) -> bool:
    """Return whether the operator is to start the application again whenever it ends. --retry overrides that."""
    return "type" in (job.operator_fields or {}).get("restartPolicy", ()) and not job.run.retry


def _check_standalone(job: Job) -> None:
    """Refuse what only Spark's operator can run."""
    conf, way_out = settings(job).conf, "or add --via operator."
    for key in (key for key in _RESERVED_CONF if key in conf):
        problem = f"{key} is set by Oarlock, for the job's own cluster. Remove it, {way_out}"
        raise InvalidJobError(("spark", "conf", key), problem)
    if INSTANCES in conf:
        raise InvalidJobError(("spark", "conf", INSTANCES), f"0 leaves no executor. Use 1 or more, {way_out}")
    if restarts_always(job):
        problem = f"'Always' would never let the job end. Use OnFailure or Never, {way_out}"
        raise InvalidJobError(("operator_fields", "restartPolicy", "type"), problem)


def _operator_only_notices(job: Job) -> Iterator[str]:
    fields = job.operator_fields or {}
    if fields.get("dynamicAllocation", {}).get("enabled"):
        executors = pluralize(replicas(job, "executor"), "executor")
        yield f"The job keeps {executors}: dynamicAllocation needs --via operator."
    honoured = ("type", "mode", "pythonVersion", "dynamicAllocation", *(["batchScheduler"] * job.placement.gang))
    if unused := [name for name in operator_field_names(fields) if name not in honoured]:
        yield f"Only --via operator uses the application's {join_words(unused)}."


def _number(text: str, key: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,3}", text):
        raise InvalidJobError(
            ("spark", "conf", key), f"{quote(text)} is not allowed. Use a whole number from 1 to 9,999."
        )
    return int(text)


def _words(command: str | list[str]) -> list[str]:
    try:
        return shlex.split(command) if isinstance(command, str) else list(command)
    except ValueError:
        raise InvalidJobError(("command",), "has a quote that is not closed. Close it.") from None


def _submit_arguments(job: Job) -> Iterator[str]:
    spark, (file, main_class) = settings(job), application(job)
    driver, executor = process_size(job, "driver"), process_size(job, "executor")
    conf = {
        "spark.app.name": job.name,
        # Otherwise the first executor to come up would get all tasks of a short job.
        "spark.scheduler.minRegisteredResourcesRatio": "1.0",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "120s",
        "spark.cores.max": executor.cores * replicas(job, "executor"),
        **spark.conf,
        "spark.driver.cores": driver.cores,
        "spark.driver.memory": f"{driver.heap}m",
        "spark.executor.cores": executor.cores,
        "spark.executor.memory": f"{executor.heap}m",
    }
    options = [("--conf", f"{key}={value}") for key, value in conf.items()]
    options += [(f"--{name.replace('_', '-')}", ",".join(getattr(spark, name))) for name in LISTS]
    options += [("--class", main_class or ""), ("--proxy-user", spark.proxy_user or "")]
    for word in (*(word for option in options if option[1] for word in option), file):
        yield escape_references(word) if job.conventions == "kubernetes" else word
    yield from job.args or ()
