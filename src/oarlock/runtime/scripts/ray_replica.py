"""Be one replica of a Ray job: `ray_replica.py COMMAND...`.

Every replica runs a node of the job's own Ray cluster, whose token is the job's key. What `ray start` prints is shown
only if the node ends by itself. The head also runs the command, as its own child, so that the command's output and exit
code are the replica's. Both backends send SIGTERM to every process, so none is passed on here.

This runs in the job's own Python, which may be as old as 3.8. It does not import Ray, which would take 100 MB.
"""

from __future__ import annotations

import json
import os
import re
import resource
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent
_LONGEST_FOLDER = 36  # A socket's path may have 103 bytes on macOS and 107 on Linux, and Ray adds up to 67 to this.
_OPEN_FILES = 65536
_LEAST_OBJECT_STORE = 80 * 2**20
_OBJECT_STORE_SHARE = 0.3
_STARTS = 5
_TOO_SLOW = "current node timed out during startup|No node info found for head node"
_WORKER_PORTS = ("min-worker-port", "max-worker-port")
_TAKE_A_TRUTH_VALUE = ("include-dashboard", "include-log-monitor", "log-color")


def say(text: str) -> None:
    print(f"oarlock: {text}", flush=True)


def start_params(given: dict[str, str], *, is_head: bool, nodes_here: int | None) -> dict[str, str]:
    """Complete the job's parameters of `ray start`. `nodes_here` is given if all nodes share this machine."""
    params = {"include-dashboard": "false"} if is_head else {}
    if nodes_here is None:  # Ray's own range for its workers' ports might hold the head's.
        free_ports = {} if given.keys() & _WORKER_PORTS else dict.fromkeys(_WORKER_PORTS, "0")
        return {**params, **free_ports, **given}
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    params.update({"num-cpus": str(max(cores // nodes_here, 1)), "memory": str(memory // nodes_here)})
    params.update(dict.fromkeys((*_WORKER_PORTS, "dashboard-agent-listen-port"), "0"))
    fixed = [name for name in given if name.endswith(("-port", "-port-list", "-host"))]
    if fixed:
        say(f"on one machine, Ray takes free ports on loopback, so it does not get the job's {', '.join(fixed)}")
    params.update({name: value for name, value in given.items() if name not in fixed})
    if params.get("include-dashboard", "").lower() == "true":
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            params["dashboard-port"] = str(probe.getsockname()[1])
    return params


def as_flags(params: dict[str, str]) -> Iterator[str]:
    """Yield flags as KubeRay writes them: true and false turn a switch on and off, and variables are filled in."""
    for name, value in params.items():
        if value.lower() not in ("true", "false"):
            yield f"--{name}=" + os.path.expandvars(re.sub(r"\$\((\w+)\)", r"${\1}", value))
        elif name in _TAKE_A_TRUTH_VALUE:
            yield f"--{name}={value.lower()}"
        elif value.lower() == "true":
            yield f"--{name}"


def largest_object_store(memory: str) -> int | None:
    """Ray would take its share of the whole machine's memory, and move to disk if /dev/shm is too small for that."""
    sizes = [int(memory) * _OBJECT_STORE_SHARE] if memory.isdigit() else []
    with suppress(OSError):
        if (room := shutil.disk_usage("/dev/shm").free * 0.9) > _LEAST_OBJECT_STORE:
            sizes.append(room)
    return max(int(min(sizes)), _LEAST_OBJECT_STORE) if sizes else None


def kill_with_children(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def short_path(folder: Path, cleanup: ExitStack) -> str:
    """Return a path to the folder that leaves room for the names of Ray's sockets."""
    if len(bytes(folder)) <= _LONGEST_FOLDER:
        return str(folder)
    by_descriptor = Path(f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_RDONLY)}")
    if by_descriptor.is_dir():  # Unlike a link, this cannot be left behind.
        return str(by_descriptor)
    link = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), "ray")
    link.symlink_to(folder)
    return str(link)


def allow_many_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host, int(port)), timeout=2).close()
    except OSError:
        return False
    return True


class Replica:
    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.folder = Path(os.environ["OARLOCK_RAY_FOLDER"])
        self.node: subprocess.Popen[bytes] | None = None
        self.is_told_to_end = False
        signal.signal(signal.SIGTERM, self.note_signal)

    def note_signal(self, *_: object) -> None:
        self.is_told_to_end = True

    def wait_until(self, condition: Callable[[], object]) -> None:
        """Wait, but end the replica if it is told to, or if its node ends."""
        while not self.is_told_to_end and not condition():
            if self.node and self.node.poll() is not None:
                self.report_lost_node()
            time.sleep(0.1)
        if self.is_told_to_end:
            sys.exit(128 + signal.SIGTERM)

    def report_lost_node(self) -> None:
        time.sleep(0.5)  # The node may only have been the first to get a SIGTERM.
        if not self.is_told_to_end:
            for log in (*self.folder.glob("session_latest/logs/raylet.err"), self.folder / "node.log"):
                print(*log.read_text(errors="replace").splitlines()[-40:], sep="\n")
            say(f"Ray's node has ended by itself. Its logs are in {self.folder}/session_latest/logs")
            sys.exit(1)

    def start_node(self, *, is_head: bool) -> None:
        settings, one_host = json.loads(os.environ["OARLOCK_RAY_NODE"]), os.environ.get("OARLOCK_RAY_ONE_HOST")
        params = start_params(settings["params"], is_head=is_head, nodes_here=int(one_host) if one_host else None)
        address = os.environ["RAY_ADDRESS"]
        params.update({"head": "true", "port": address.rpartition(":")[2]} if is_head else {"address": address})
        params.update({"block": "true", "node-ip-address": os.environ["OARLOCK_RAY_HOST"]})
        params["temp-dir"] = short_path(self.folder, self.cleanup)
        # Ray tells each task how many threads it may use, unless a variable already says so for the whole replica.
        env = {key: each for key, each in os.environ.items() if not key.endswith("_THREADS") or key in settings["keep"]}
        if size := largest_object_store(params.get("memory", "")):
            env.setdefault("RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES", str(size))
        self.cleanup.callback(self.remove_bulky_files)
        self.bring_up(list(as_flags(params)), env)

    def bring_up(self, flags: Sequence[str], env: dict[str, str]) -> None:
        """Return once the node is up, or has failed. On a busy machine it may miss deadlines that Ray has fixed."""
        log, is_up = self.folder / "node.log", (self.folder / "ray_current_cluster").exists
        for starts_left in reversed(range(_STARTS)):
            with log.open("wb") as output:
                node = self.start("ray_node.py", *flags, env=env, stdout=output, stderr=output)
            self.wait_until(lambda node=node: is_up() or node.poll() is not None)  # type: ignore[misc]
            if is_up() or not starts_left or not re.search(_TOO_SLOW, log.read_text(errors="replace")):
                break
            say("Ray's node was too slow to start, and starts again")
            kill_with_children(node)
        self.node = node

    def start(self, script: str, *arguments: str, **options: Any) -> subprocess.Popen[bytes]:
        """Start one of our scripts. It is killed at the end with all that it started, as Ray takes long to stop."""
        process = subprocess.Popen([sys.executable, str(_HERE / script), *arguments], start_new_session=True, **options)
        self.cleanup.callback(kill_with_children, process)
        return process

    def remove_bulky_files(self) -> None:
        for pattern in ("runtime_resources", "ray_spilled_objects*", "sockets"):
            for folder in self.folder.glob(f"session_2*/{pattern}"):
                shutil.rmtree(folder, ignore_errors=True)
        for latest in self.folder.glob("session_latest"):  # It leads through the short path, which is about to go.
            name = Path(os.readlink(latest)).name  # noqa: PTH115 (Python 3.8)
            latest.unlink()
            latest.symlink_to(name)

    def serve(self) -> None:
        self.wait_until(lambda: answers(os.environ["RAY_ADDRESS"]))  # Ray's own attempts are many seconds apart.
        self.start_node(is_head=False)
        self.wait_until(lambda: False)

    def prepare_command(self) -> Any:
        """Return the command's variables and folder, once the cluster is ready for it."""
        self.wait_until((self.folder / "ray_current_cluster").exists)
        answer, descriptor = os.pipe()
        helper = self.start("ray_entrypoint.py", str(descriptor), pass_fds=[descriptor])
        os.close(descriptor)
        self.wait_until(lambda: select.select([answer], [], [], 0)[0])
        with os.fdopen(answer) as lines:
            line = lines.readline()
        if not line:
            self.wait_until(lambda: helper.poll() is not None)
            sys.exit(1)
        return json.loads(line)

    def lead(self, words: Sequence[str]) -> int:
        self.start_node(is_head=True)
        surroundings = self.prepare_command()
        try:
            command = subprocess.Popen(words, **surroundings)
        except OSError as error:
            say(f"cannot run {words[0]!r}: {error.strerror}")
            return 127 if isinstance(error, FileNotFoundError) else 126
        self.cleanup.callback(command.kill)
        with suppress(SystemExit):
            self.wait_until(lambda: command.poll() is not None)
        if command.poll() is None and not self.is_told_to_end:
            return 1
        code = command.wait()  # After a SIGTERM, it may be saving its work.
        return code if code >= 0 else 128 - code


def main(words: Sequence[str]) -> None:
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=os.environ["OARLOCK_JOB_KEY"])
    allow_many_open_files()
    with ExitStack() as cleanup:
        replica = Replica(cleanup)
        replica.folder.mkdir(parents=True, exist_ok=True)
        (replica.folder / "ray_current_cluster").unlink(missing_ok=True)  # An earlier run may have left it.
        if "OARLOCK_RAY_ENTRYPOINT" in os.environ:
            sys.exit(replica.lead(words))
        replica.serve()


if __name__ == "__main__":
    main(sys.argv[1:])
