"""Tell a launcher of the job's hosts, unless its command line does: `deepspeed|horovodrun WORDS...`.

Both take the last value of a repeated option, so defaults go in front of the user's words.
This runs under the job's own Python, which may be old and has only its standard library.
"""

import contextlib
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING or __package__:
    from oarlock.runtime.scripts import mpi_agent as agent
    from oarlock.runtime.scripts.remote_shell import run_real
else:
    import mpi_agent as agent
    from remote_shell import run_real

# These options take no value. Of horovodrun's many, only the common ones matter: see `split_options`.
SWITCHES = (
    *("--module", "--no_python", "--no_local_rank", "--no_ssh", "--no_ssh_check", "--force_multi", "--save_pid"),
    *("--elastic_training", "--bind_cores_to_rank", "-q", "--quiet"),
    *("--gloo", "--mpi", "--verbose", "--disable-cache", "--autotune", "--tcp", "-cb", "--check-build"),
)
ARENA_SCRIPTS = ("/usr/local/bin/discover_hosts.sh", "/etc/edl/discover_hosts.sh")
REPLICA_VARIABLES = ("HOSTNAME", "OARLOCK_POD_IP", "OARLOCK_REPLICA")
SIOCGIFADDR = 0x8915


def split_options(words: "list[str]") -> "tuple[list[tuple[str, list[str]]], list[str]]":
    """Return the launcher's options, each with its name and its words, and then the program with its arguments.

    After a switch that is not known, the program's first word is taken for a value, and its second ends the options.
    """
    options, rest = [], list(words)
    while rest and rest[0].startswith("-") and rest[0] != "--":
        stands_alone = "=" in rest[0] or rest[0] in SWITCHES or "".join(rest[1:2]).startswith("--")
        length = 1 if stands_alone else 2
        options.append((rest[0].partition("=")[0], rest[:length]))
        del rest[:length]
    return options, rest


def values_of(options: "list[tuple[str, list[str]]]") -> "dict[str, str]":
    return {name: words[1] if len(words) > 1 else words[0].partition("=")[2] for name, words in options}


def number(name: str) -> int:
    return int(os.environ["OARLOCK_MPI_" + name])


def has_one_host() -> bool:
    return os.environ.get("OARLOCK_MPI_HOSTS") == "localhost"


def deepspeed(words: "list[str]") -> "list[str]":
    hostfile = agent.folder() / "hostfile.openmpi"
    if not has_one_host():  # Given a single host, DeepSpeed would run the ranks here, in the launcher.
        return ["--hostfile", str(hostfile), "--force_multi", *words]
    options, program = split_options(words)
    given = values_of(options)
    defaults = ["--master_port", os.environ["OARLOCK_MPI_PORT"]]
    named = given.get("--hostfile") or given.get("-H")
    if named and Path(named).exists() and not hostfile.samefile(named):
        return [*defaults, *words]

    gpus = [each for each in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if each]
    defaults += ["--master_addr", "127.0.0.1", "--no_ssh_check"]
    if given.keys() & {"-i", "--include", "-e", "--exclude"}:
        if gpus:
            sys.exit("oarlock: error: --include and --exclude would pick GPUs that are not the job's. Use --num_gpus")
        return [*defaults, "--hostfile", str(hostfile), *words]

    # All workers' ranks run here, so the counts for each worker become one count.
    workers = number("WORKERS")
    nodes = min(positive(given.get("--num_nodes")) or workers, workers)
    ranks = nodes * (positive(given.get("--num_gpus") or given.get("--num_accelerators")) or number("SLOTS") // workers)
    replaced = ("--hostfile", "-H", "--num_nodes", "--num_gpus", "--num_accelerators")
    kept = [word for name, option in options if name not in replaced for word in option]
    if not gpus:
        return [*defaults, "--hostfile", str(hostfile), "--num_gpus", str(ranks), *kept, *program]
    # With a host file or a count, DeepSpeed would use the machine's first GPUs rather than the job's.
    if ranks > len(gpus):
        sys.exit("oarlock: error: --num_gpus asks for more GPUs than the job has. Lower it, or raise --gpus")
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[:ranks])
    return [*defaults, "--hostfile", os.devnull, *kept, *program]


def positive(text: "str | None") -> int:
    """Return a count, or 0 for DeepSpeed's -1, which means all."""
    try:
        return max(int(text or 0), 0)
    except ValueError:
        sys.exit("oarlock: error: deepspeed needs a number of nodes or GPUs, and not " + repr(text))


def horovodrun(words: "list[str]") -> "list[str]":
    script = str(agent.folder() / "discover_hosts.sh")
    for path in (path for path in ARENA_SCRIPTS if not Path(path).exists()):
        words = [word.replace(path, script) if word.rpartition("=")[2] == path else word for word in words]
    given = values_of(split_options(words)[0]).keys()
    has_hosts = given & {"-H", "--hosts", "-hostfile", "--hostfile", "--host-discovery-script"}
    keep_variables_from_ranks()

    if "OARLOCK_MPI_LEAST" not in os.environ:
        hostfile = [] if has_hosts else ["--hostfile", str(agent.folder() / "hostfile.openmpi")]
        ranks = number("SLOTS") * len(os.environ["OARLOCK_MPI_HOSTS"].split())
        return ["-np", str(ranks), "--disable-cache", *hostfile, *words]  # Its cache knows hosts only by their names.
    least = str(number("LEAST") * number("SLOTS"))
    defaults = ["-np", least] + ([] if has_hosts else ["--host-discovery-script", script, "--min-np", least])
    if not given & {"--network-interface", "--network-interfaces"}:
        defaults += interface_option()
    return [*defaults, *words]


def keep_variables_from_ranks() -> None:
    """Remove what must not reach the workers. horovodrun passes on all its variables, and may print them."""
    key = agent.folder() / "key"
    if "OARLOCK_JOB_KEY" in os.environ:
        key.touch(0o600)
        key.write_text(os.environ.pop("OARLOCK_JOB_KEY"))
    if not has_one_host():
        if "OARLOCK_POD_IP" not in os.environ:  # Only pods have this folder at the same path.
            os.environ.pop("OARLOCK_STACKS_DIR", None)
        for name in REPLICA_VARIABLES:
            os.environ.pop(name, None)
        if not os.environ.get("CUDA_VISIBLE_DEVICES"):  # The launcher has no GPUs, which would hide the workers' too.
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)


def interface_option() -> "list[str]":
    """Name the network interface where Horovod cannot find it: it needs two hosts for that, on two machines."""
    addresses = [address[0] for address in agent.elastic_hosts().values() if address]
    if "127.0.0.1" in addresses:
        return ["--network-interface", "lo0" if sys.platform == "darwin" else "lo"]
    if len(addresses) != 1:
        return []
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe, contextlib.suppress(OSError):
        probe.connect((addresses[0], 9))  # This sends nothing, but picks the address from which the worker is reached.
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                found = fcntl.ioctl(probe, SIOCGIFADDR, struct.pack("256s", name.encode()))[20:24]
                if socket.inet_ntoa(found) == probe.getsockname()[0]:
                    return ["--network-interface", name]
    return []


if __name__ == "__main__":
    sys.exit(run_real(sys.argv[1], {"deepspeed": deepspeed, "horovodrun": horovodrun}[sys.argv[1]](sys.argv[2:])))
