"""Define the settings of the kinds of job whose roles the user names: JobSets, TrainJobs and Volcano's jobs."""

from typing import Annotated, Literal

from oarlock.job import options
from oarlock.job.options import Flag, option
from oarlock.job.types import Model, Name, Namespace, NonEmpty, PortNumber, Positive


class JobSet(Model, frozen=True, kw_only=True):
    """These are a JobSet's own settings. Each of its replicated jobs is a role."""

    copies: Annotated[
        dict[Name, Positive],
        option(
            "The replicated jobs that are several Jobs, and how many. Those become the roles NAME-0, NAME-1 and on."
        ),
    ] = {}
    subdomain: Annotated[
        Namespace | None, option("What follows a replica's host name in its address. By default, the job's name.")
    ] = None
    coordinator: Annotated[
        NonEmpty | None, option("The pod that the coordinator label names, as REPLICATED_JOB-JOB_INDEX-POD_INDEX.")
    ] = None


class Trainer(Model, frozen=True, kw_only=True):
    """These are the settings that a TrainJob takes from its runtime."""

    policy: Annotated[
        Literal["torch", "jax", "xgboost", "mpi", "none"], option("The framework whose variables the nodes get.")
    ] = "torch"


class Volcano(Model, frozen=True, kw_only=True):
    """These are a Volcano job's own settings. Each of its tasks is a role."""

    plugins: Annotated[
        dict[Literal["env", "svc", "ssh", "pytorch", "tensorflow", "mpi"], list[str]],
        option(
            "Volcano's plugins, with their arguments.",
            Flag("--plugin", "PLUGIN[=ARGUMENTS]", options.parse_named_words),
        ),
    ] = {}
    task_images: Annotated[
        list[NonEmpty],
        option(
            "Make one task for each of these images. With no image at all, ubuntu, nginx and busybox.",
            Flag("--task-images", "A,B", options.parse_words),
        ),
    ] = []
    task_name: Annotated[Name, option("Those tasks are named NAME-0, NAME-1 and on.", Flag("--task-name", "NAME"))] = (
        "task"
    )
    task_port: Annotated[
        PortNumber | None, option("A port for the tasks' containers to declare.", Flag("--task-port", "PORT"))
    ] = None
