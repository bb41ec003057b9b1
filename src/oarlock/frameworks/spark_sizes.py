"""Work out a Spark job's application, and the sizes of its driver and executors."""

import math
import re
from typing import NamedTuple

from oarlock.core.errors import FieldPath, InvalidInputError, InvalidJobError
from oarlock.core.text import quote
from oarlock.core.values import parse_cpu, parse_jvm_memory, parse_memory
from oarlock.job import launchers
from oarlock.job.model import Job

MIB = 2**20
DAEMON_MIB = 256
"""The master or the worker daemon needs this much beyond what Spark itself counts."""

_EXAMPLES = "local:///opt/spark/examples/jars/spark-examples_2.12-3.5.0.jar"
_RESERVED = 300 * MIB
_MIN_HEAP = 472
"""Spark refuses a JVM that reports under 1.5 times what it reserves, and some collectors report less than they have."""
_MIN_OVERHEAD = 384


class Size(NamedTuple):
    """This is the size of the driver or of one executor. Memory is in MiB."""

    cores: int
    heap: int
    overhead: int


def settings(job: Job) -> launchers.Spark:
    return job.spark or launchers.Spark()


def application(job: Job) -> tuple[str, str | None]:
    """Return the application's file and main class, with Arena's defaults."""
    spark = settings(job)
    file = spark.application or _EXAMPLES
    is_examples = file.rpartition("/")[2].startswith("spark-examples")
    return file, spark.main_class or ("org.apache.spark.examples.SparkPi" if is_examples else None)


def language(job: Job) -> str:
    file = application(job)[0].lower()
    return "Python" if file.endswith(".py") else "R" if file.endswith(".r") else "Scala"


def process_size(job: Job, role: str) -> Size:
    """Size a role's process as Spark's Kubernetes mode does.

    Where Spark's own sizes are left at their defaults, the replica's cpu and memory decide.
    """
    spark, standard, own = settings(job), launchers.Spark(), job.roles[role].resources
    cores, memory = getattr(spark, f"{role}_cores"), getattr(spark, f"{role}_memory")
    if (cpu := own.cpu or job.resources.cpu) and cores == standard.driver_cores and job.conventions == "arena":
        cores = max(int(parse_cpu(cpu)), 1)
    heap, factor = parse_jvm_memory(memory) // MIB, _overhead_factor(job, role)
    fixed = mebibytes(job, f"spark.{role}.memoryOverhead")
    off_heap_mib = _outside_the_heap(job) if role == "executor" else 0
    if total := own.memory or job.resources.memory:
        available = parse_memory(total) // MIB - DAEMON_MIB - off_heap_mib
        fitting = min(available - _MIN_OVERHEAD, int(available / (1 + factor))) if fixed is None else available - fixed
        if fitting < heap:
            at: FieldPath = () if total == job.resources.memory else ("roles", role)
            problem = f"leaves the {role} {max(fitting, 0)} MiB of heap after Spark's overhead, and it needs {heap}."
            raise InvalidJobError((*at, "resources", "memory"), f"{quote(total)} {problem} Raise it.")
        heap = fitting if memory == standard.driver_memory else heap
    return Size(cores, heap, (max(int(heap * factor), _MIN_OVERHEAD) if fixed is None else fixed) + off_heap_mib)


def least_heap(job: Job, role: str) -> int:
    """Return the smallest heap, in MiB, with which Spark starts a role's process."""
    conf, key = settings(job).conf, "spark.testing.reservedMemory"
    reserved = conf.get(key, "0" if "spark.testing" in conf else str(_RESERVED))
    if not re.fullmatch(r"[0-9]{1,18}", reserved):
        raise InvalidJobError(("spark", "conf", key), f"{quote(reserved)} is not a number of bytes. Write only digits.")
    if role == "driver" and "spark.testing.memory" in conf:  # Spark then believes that, and does not ask the JVM.
        return 1
    return max(math.ceil(int(reserved) * _MIN_HEAP / _RESERVED), 1)


def mebibytes(job: Job, key: str) -> int | None:
    """Return the size in one of Spark's properties in MiB, or None if it is not set."""
    conf = settings(job).conf
    try:
        return parse_jvm_memory(conf[key]) // MIB if key in conf else None
    except InvalidInputError as error:
        raise InvalidJobError(("spark", "conf", key), str(error)) from None


def _outside_the_heap(job: Job) -> int:
    python = mebibytes(job, "spark.executor.pyspark.memory") if language(job) == "Python" else None
    is_off_heap = settings(job).conf.get("spark.memory.offHeap.enabled", "").lower() == "true"
    off_heap = settings(job).conf.get("spark.memory.offHeap.size", "0") if is_off_heap else "0"
    in_bytes = off_heap.isascii() and off_heap.isdigit()  # For this property alone, a bare number means bytes.
    return (python or 0) + (int(off_heap[:18]) // MIB if in_bytes else mebibytes(job, "spark.memory.offHeap.size") or 0)


def _overhead_factor(job: Job, role: str) -> float:
    conf = settings(job).conf
    for key in (f"spark.{role}.memoryOverheadFactor", "spark.kubernetes.memoryOverheadFactor"):
        if key in conf:
            if not re.fullmatch(r"[0-9]{0,2}\.?[0-9]{1,9}", conf[key]):
                raise InvalidJobError(("spark", "conf", key), f"{quote(conf[key])} is not a factor. Write it like 0.2.")
            return float(conf[key])
    return 0.1 if language(job) == "Scala" else 0.4
