"""Stand in for `ssh` and `pdsh`, by running commands through the agents of mpi_agent.py: `ssh|pdsh WORDS...`.

A host that is not the job's is left to the real program.
This runs under the job's own Python, which may be old and has only its standard library.
"""

import contextlib
import fcntl
import getopt
import os
import queue
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING or __package__:
    from oarlock.runtime.scripts import mpi_agent as agent
else:
    import mpi_agent as agent

SSH_OPTIONS = "1246ACGKMNTVXYafgknqstvxyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
SSH_ONLY = ("-D", "-f", "-G", "-L", "-N", "-O", "-R", "-s", "-W", "-w")  # These ask for more than a command's run.
PDSH_OPTIONS = "SNKbkf:l:R:t:w:x:"
BETWEEN_LOSSES = 2
LINGER = 10  # Once one of pdsh's hosts has failed, the others have this many seconds to print their own errors.


def run_real(program: str, words: "list[str]") -> int:
    """Become the program that a stand-in hides. If there is none, return the exit code of a missing command."""
    ours = str(agent.folder() / "bin")
    found = shutil.which(program, path=os.pathsep.join(each for each in os.get_exec_path() if each != ours))
    if found:
        os.execv(found, [found, *words])
    agent.write(agent.STDERR, (program + ": command not found\n").encode())
    return 127


def leave_to_real(program: str, words: "list[str]", reason: str) -> int:
    code = run_real(program, words)
    agent.say("its stand-in for", program, "only runs commands on the job's hosts, and", reason)
    return code


def job_host(written: str) -> "str | None":
    """Return the job's name for a host, which may be written with a user, with more or less of its domain, or as its
    address.
    """
    host = written.rpartition("@")[2]
    names = os.environ.get("OARLOCK_MPI_HOSTS", "").split()
    if host in ("localhost", "127.0.0.1", socket.gethostname()):
        return "localhost"
    if host in names or host in agent.elastic_hosts():
        return host
    names = [name for name in names if name != "localhost"]
    if re.fullmatch(r"[0-9.]+|.*:.*", host):
        return next((name for name in names if host in addresses_of(name)), None)
    return next((name for name in names if host == name.partition(".")[0] or host.startswith(name + ".")), None)


def addresses_of(name: str) -> "list[object]":
    try:
        return [each[4][0] for each in socket.getaddrinfo(name, None)]
    except OSError:
        return []


def parse_ssh(words: "list[str]") -> "tuple[set[str], str, str]":
    """Return the options, the host and the command. As with OpenSSH, options may also follow the host."""
    before, rest = getopt.getopt(words, SSH_OPTIONS)
    after, command = getopt.getopt(rest[1:], SSH_OPTIONS)
    return {name for name, _ in before + after}, "".join(rest[:1]), " ".join(command)


def ssh(words: "list[str]") -> int:
    try:
        options, written, command = parse_ssh(words)
    except getopt.GetoptError as error:
        return leave_to_real("ssh", words, str(error))
    host = job_host(written)
    if not host:
        return leave_to_real("ssh", words, repr(written) + " is none of them")
    for option in options.intersection(SSH_ONLY):
        return leave_to_real("ssh", words, "has no " + option)
    command = command or "exec sh"  # It reads its commands from the input.
    has_input = "-n" not in options and sys.stdin is not None
    if host == "localhost":
        return agent.exit_code(subprocess.call(agent.shell(command), stdin=None if has_input else subprocess.DEVNULL))
    try:
        return agent.run(host, command, has_input=has_input)
    except OSError as error:
        if host in agent.elastic_hosts():
            wait_for_turn(host)
        return agent.report_lost(host, error)


def wait_for_turn(host: str) -> None:
    """Have an elastic job's lost hosts reported one by one, each after the launcher has seen it leave the host file.

    Horovod blames a loss that it hears of while it regroups on the new group, and may then give up.
    """
    with (agent.folder() / "lost").open("a+") as reported:
        fcntl.flock(reported, fcntl.LOCK_EX)
        reported.seek(0)
        if host not in reported.read().split():
            time.sleep(BETWEEN_LOSSES)
            print(host, file=reported)


class PrefixedLines:
    """This prints one host's output in whole lines, so that those of several hosts do not mix."""

    printing = threading.Lock()

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix.encode()
        self.unfinished = {agent.STDOUT: b"", agent.STDERR: b""}

    def write(self, channel: int, piece: bytes) -> None:
        # A progress bar ends its lines with a carriage return alone.
        lines = (self.unfinished[channel] + piece).splitlines(keepends=True)
        self.unfinished[channel] = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        with self.printing:
            agent.write(channel, b"".join(self.prefix + line for line in lines))

    def close(self) -> None:
        for channel in [channel for channel, rest in self.unfinished.items() if rest]:
            self.write(channel, b"\n")


def host_list(text: str) -> "list[str]":
    """Return the hosts of a list such as `a,worker-[0-2,5].job`."""
    hosts = []
    for item in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", text):
        ranged = re.fullmatch(r"([^\[]*)\[([0-9]{1,4}(?:-[0-9]{1,4})?(?:,[0-9]{1,4}(?:-[0-9]{1,4})?)*)\](.*)", item)
        if not ranged:
            hosts.append(item)
            continue
        start, spans, end = ranged.groups()
        for bounds in (span.split("-") for span in spans.split(",")):
            numbers = range(int(bounds[0]), int(bounds[-1]) + 1)
            hosts += [start + str(number).zfill(len(bounds[0])) + end for number in numbers]
    return hosts


def for_host(command: str, host: str, position: int) -> str:
    values = {"%n": str(position), "%h": host, "%%": "%"}
    return re.sub(r"%[nh%]", lambda found: values[found.group()], command)


def run_one(written: str, command: str, prefix: str, codes: "queue.Queue[int]") -> None:
    host, lines, code = job_host(written) or written, PrefixedLines(prefix), agent.LOST
    try:
        with contextlib.closing(lines):
            code = run_here(command, lines) if host == "localhost" else agent.run(host, command, lines.write)
    except OSError as error:
        agent.report_lost(host, error)
    finally:
        codes.put(code)


def run_here(command: str, lines: PrefixedLines) -> int:
    """Run a command on this machine as an agent would, from a process that ends it once this one is gone."""
    ours, theirs = socket.socketpair()
    with theirs:
        subprocess.Popen([sys.executable, "-I", agent.__file__, "execute", command], stdin=theirs.fileno())
    with ours:
        return agent.follow(ours, lines.write, has_input=False)


def pdsh(words: "list[str]") -> int:
    try:
        options, command = getopt.getopt(words, PDSH_OPTIONS)
    except getopt.GetoptError as error:
        return leave_to_real("pdsh", words, str(error))
    given, text = {name for name, _ in options}, " ".join(command)
    excluded = host_list(",".join(value for name, value in options if name == "-x"))
    hosts = host_list(",".join(value for name, value in options if name == "-w"))
    hosts = [host for host in hosts if host not in excluded]
    if not hosts or not text or not all(map(job_host, hosts)):
        return leave_to_real("pdsh", words, "needs a command, and -w with only such hosts")
    # Told to stop, DeepSpeed kills its ranks by name, and so those of other jobs too. Ours end with their pdsh anyway.
    if re.match(r"pkill -f .*deepspeed\.launcher\.launch", text):
        return 0

    codes = queue.Queue()  # type: queue.Queue[int]
    for position, host in enumerate(hosts):
        prefix = "" if "-N" in given else host + ": "
        agent.in_background(run_one, host, for_host(text, host, position), prefix, codes)
    if not given & {"-S", "-k"}:
        for _ in hosts:
            codes.get()
        return 0
    return first_failure(codes, len(hosts))


def first_failure(codes: "queue.Queue[int]", count: int) -> int:
    """Wait for the exit codes. The real pdsh would wait for ever for ranks that wait for a failed one."""
    failure, deadline = 0, 0.0
    with contextlib.suppress(queue.Empty):
        for _ in range(count):
            code = codes.get(timeout=max(deadline - time.monotonic(), 0) if failure else None)
            if code and not failure:
                failure, deadline = code, time.monotonic() + LINGER
    return failure


if __name__ == "__main__":
    try:
        status = {"ssh": ssh, "pdsh": pdsh}[sys.argv[1]](sys.argv[2:])
    except KeyboardInterrupt:
        status = 130
    os._exit(status)  # Threads may still be printing, which an orderly exit cannot bear.
