"""The services that a job asks for. A backend runs each one from the job's submission until its deletion."""

from typing import NamedTuple

from oarlock.core.errors import FieldPath
from oarlock.job.model import TENSORBOARD_IMAGE, Job, Resources


class SharedFolder(NamedTuple):
    """A folder, or a URL, that the replicas write to and a service may read."""

    field: FieldPath
    """The setting that an error about the folder names."""
    in_output: str
    """By default, it is this folder within the job's output folder."""
    local_path: str | None = None
    cluster_path: str | None = None
    """These replace that default. A relative path starts at the replicas' working folder."""
    pattern: str = "*"
    """Where pods share no volume, the files that match this are copied to the service as they grow."""


class Service(NamedTuple):
    """A web server that listens on its own loopback address. It has no rule for success, and never fails its job."""

    name: str
    """This is stored in labels and file names. It is also the name of the command that connects to the service."""
    short_name: str
    """This ends the names of its objects in a cluster, which leaves it 7 characters at most."""
    title: str
    field: FieldPath
    """The section of the job that asks for the service."""
    command: tuple[str, ...]
    """Its words may contain `{folder}` and `{port}`."""
    port: int
    """Its port in a cluster. Locally it gets one that is free."""
    package: str
    """What pip installs to get its program on this machine."""
    image: str | None
    default_image: str
    resources: Resources
    reads: SharedFolder

    def argv(self, folder: str, port: int) -> list[str]:
        return [word.format(folder=folder, port=port) for word in self.command]


def logdir_of(job: Job) -> SharedFolder:
    """Return the folder that replicas get as OARLOCK_LOGDIR."""
    folder, asked = SharedFolder(("tensorboard", "logdir"), "tensorboard", pattern="*tfevents*"), job.tensorboard
    return (
        folder._replace(local_path=asked.logdir, cluster_path=asked.logdir or "/training_logs")
        if asked.enabled
        else folder
    )


def services_of(job: Job) -> list[Service]:
    return [_tensorboard(job)] if job.tensorboard.enabled else []


def _tensorboard(job: Job) -> Service:
    return Service(
        name="tensorboard",
        short_name="board",
        title="TensorBoard",
        field=("tensorboard",),
        command=("tensorboard", "--logdir={folder}", "--host=127.0.0.1", "--port={port}"),
        port=6006,
        package="tensorboard",
        image=job.tensorboard.image,
        default_image=TENSORBOARD_IMAGE,
        resources=Resources(cpu="50m", cpu_limit="2", memory="256Mi", memory_limit="4Gi"),
        reads=logdir_of(job),
    )
