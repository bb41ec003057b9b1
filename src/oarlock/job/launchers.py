"""Define the settings of the kinds of job that have a launcher of their own: Spark, MPI, and those built on MPI's."""

from typing import Annotated, Literal

from oarlock.core import values
from oarlock.job import options
from oarlock.job.options import Flag, checked, option
from oarlock.job.types import Model, NonEmpty, ObjectName, Positive, pairs

JvmMemory = Annotated[str, checked(values.parse_jvm_memory, "[0-9]+([kKmMgGtTpP][bB]?)?")]


def _list_flag(name: str) -> Flag:
    return Flag(name, "A,B", options.parse_words)


class Spark(Model, frozen=True, kw_only=True):
    """This describes a Spark application. Its arguments are the job's args. Sizes are in JVM units: 500m is 500 MiB."""

    application: Annotated[
        NonEmpty | None,
        option(
            "The jar, Python or R file, unless the COMMAND starts with it. By default, Spark's examples.",
            Flag("--jar", "FILE"),
        ),
    ] = None
    main_class: Annotated[
        NonEmpty | None,
        option("The class to run. By default the jar's own, or SparkPi.", Flag("--main-class", "CLASS")),
    ] = None
    conf: Annotated[dict[NonEmpty, str], option("Spark's properties.", pairs("--conf"))] = {}
    jars: Annotated[list[NonEmpty], option("More jars, for the driver and the executors.", _list_flag("--jars"))] = []
    py_files: Annotated[
        list[NonEmpty], option("More .py and .zip files to import from.", _list_flag("--py-files"))
    ] = []
    files: Annotated[list[NonEmpty], option("Files for the executors' working folders.", _list_flag("--files"))] = []
    packages: Annotated[list[NonEmpty], option("Maven coordinates of more jars.", _list_flag("--packages"))] = []
    driver_cores: Annotated[Positive, option("The driver's cores.", Flag("--driver-cpu-request", "N"))] = 1
    driver_memory: Annotated[JvmMemory, option("The driver's heap.", Flag("--driver-memory-request", "JVM-SIZE"))] = (
        "500m"
    )
    executor_cores: Annotated[Positive, option("Each executor's cores.", Flag("--executor-cpu-request", "N"))] = 1
    executor_memory: Annotated[
        JvmMemory, option("Each executor's heap.", Flag("--executor-memory-request", "JVM-SIZE"))
    ] = "500m"
    driver_account: Annotated[
        ObjectName | None,
        option(
            "The driver's service account, which executors inherit. Under Spark's operator, spark if unset.",
            Flag("--driver-service-account", "NAME"),
        ),
    ] = None
    version: Annotated[
        NonEmpty,
        option(
            "The version that the operator is told, and the tag of the default image.", Flag("--spark-version", "X.Y.Z")
        ),
    ] = "3.5.0"
    proxy_user: Annotated[NonEmpty | None, option("The user to impersonate.")] = None


class MPI(Model, frozen=True, kw_only=True):
    """This says where mpirun puts its ranks."""

    slots_per_worker: Annotated[
        Positive | None, option("Ranks on each worker. By default its GPUs, else 1.", Flag("--slots-per-worker", "N"))
    ] = None
    launcher_is_worker: Annotated[bool, option("Run ranks on the launcher too.", Flag("--launcher-is-worker"))] = False
    implementation: Annotated[
        Literal["OpenMPI", "Intel", "MPICH"],
        option(
            "The format of /etc/mpi/hostfile, and what the operator is told. mpirun finds its hosts either way.",
            Flag("--mpi-implementation", "OpenMPI|Intel|MPICH"),
        ),
    ] = "OpenMPI"
    gpu_topology: Annotated[
        bool, option("Ask Alibaba Cloud's scheduler for well-connected GPUs.", Flag("--gputopology"))
    ] = False
    mounts_on_launcher: Annotated[
        bool, option("For Arena's scripts: the launcher always has the job's mounts.", Flag("--mounts-on-launcher"))
    ] = False


class RemoteShell(Model, frozen=True, kw_only=True):
    """These are Arena's settings for the kinds whose launcher reaches its workers with ssh."""

    secret: Annotated[
        ObjectName | None,
        option("For Arena's scripts: each job has a key of its own instead.", Flag("--ssh-secret", "SECRET")),
    ] = None
    spot_instance: Annotated[bool, option("For Arena's scripts: an etjob outlasts lost workers without it.")] = False
