"""In a Horovod job, the launcher runs `horovodrun`, which starts ranks on the workers with our stand-in for ssh."""

from oarlock.frameworks.base import KindFlag
from oarlock.frameworks.ssh_launched import SSHLaunched
from oarlock.job.options import Flag


class Horovod(SSHLaunched):
    kind = "horovodjob"
    title = "Horovod"
    aliases = ("horovod", "hj")
    program = "horovodrun"
    host_folders = {"/openmpi/generated": "job"}
    flags = (KindFlag(Flag("--ssh-port", "PORT"), ("roles", "worker", "port"), "As --worker-port."),)
