"""The stand-ins for ssh and pdsh, and an elastic job's hosts, against real agents on loopback."""

import os
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import Role, State
from oarlock.job.plan import SCRIPTS
from oarlock.runtime.scripts import remote_shell
from tests.support import PATIENCE, eventually, write_files

HOSTS = ("127.0.0.2", "127.0.0.3") if sys.platform == "linux" else ("127.0.0.1",)
needs_two_hosts = pytest.mark.skipif(len(HOSTS) < 2, reason="needs more loopback addresses")


def is_running(*words):
    return list(words) in [each.info["cmdline"] for each in psutil.process_iter(["cmdline"])]


@pytest.fixture
def launch():
    """Runs shell text as the launcher of two workers, on a machine whose real ssh only says how it was called."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (write_files("real", {"ssh": '#!/bin/sh\necho real "$@"'}) / "ssh").chmod(0o755)
    shared = os.environ | {
        "PATH": f"{Path('real').absolute()}:{os.environ['PATH']}",
        "OARLOCK_JOB_KEY": "key",
        "OARLOCK_MPI_PORT": str(port),
        "OARLOCK_MPI_HOSTS": " ".join(HOSTS),
        "OARLOCK_MPI_SLOTS": "1",
        "OARLOCK_MPI_FORMAT": "openmpi",
    }

    def replica(part, name, **variables):
        folder = str(Path(f"it's {name}").absolute())
        return shared | {"OARLOCK_MPI_PART": part, "OARLOCK_MPI_FOLDER": folder, "WHOSE": name} | variables

    def run(text, **options):
        command = ["sh", SCRIPTS / "mpi.sh", "sh", "-c", text]
        environment = replica("launcher", "launcher")
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE, **options)

    with ExitStack() as stack:
        for index, host in enumerate(HOSTS):
            environment = replica("worker", f"worker-{index}", OARLOCK_POD_IP=host)
            stack.callback(stack.enter_context(subprocess.Popen(["sh", SCRIPTS / "mpi.sh"], env=environment)).kill)
        yield run


@needs_two_hosts
def test_ssh_reaches_the_jobs_hosts_and_leaves_others_to_the_real_one(launch):
    text = """
        ssh -o A=b root@127.0.0.2 -p 22 'echo $WHOSE; echo aside >&2; exit 3'; echo $?
        head -c 3000000 /dev/zero | ssh 127.0.0.3 wc -c
        head -c 3000000 /dev/zero | ssh 127.0.0.3 exit 4; echo $?
        echo 'ssh -n 127.0.0.2 "echo \\$WHOSE"' | ssh 127.0.0.3
        ssh localhost 'echo $WHOSE'
        ssh git@example.invalid 'a  b'
        ssh -L 1:a:1 127.0.0.2
    """
    done = launch(text, stdin=subprocess.DEVNULL)
    assert done.stdout.splitlines() == [
        *("worker-0", "3", "3000000", "4", "worker-0", "launcher"),
        *("real git@example.invalid a  b", "real -L 1:a:1 127.0.0.2"),
    ]
    assert done.stderr == "aside\n"


@needs_two_hosts
def test_pdsh_labels_whole_lines_and_fills_in_each_host(launch):
    done = launch("""pdsh -S -f 9 -w '127.0.0.[2-3],localhost' 'printf "%n %h "; sleep 0.1; printf $WHOSE; exit %n'""")
    assert sorted(done.stdout.splitlines()) == [
        "127.0.0.2: 0 127.0.0.2 worker-0",
        "127.0.0.3: 1 127.0.0.3 worker-1",
        "localhost: 2 localhost launcher",
    ]
    assert done.returncode in (1, 2)


@needs_two_hosts
def test_pdsh_ends_the_other_hosts_commands_once_one_has_failed(launch):
    impatient = "import sys; from oarlock.runtime.scripts import remote_shell as r; r.LINGER = 1"
    impatient += "; sys.exit(r.pdsh(sys.argv[1:]))"
    pdsh = shlex.join([sys.executable, "-c", impatient, "-S", "-w", "127.0.0.2,127.0.0.3,localhost"])
    text = "if [ %n = 1 ]; then until [ -e 0 -a -e 2 ]; do sleep 0.1; done; exit 7; fi; touch %n; exec sleep 617"
    assert launch(f"{pdsh} '{text}'").returncode == 7
    eventually(lambda: not is_running("sleep", "617"))


@pytest.mark.parametrize(
    ("written", "host"),
    [
        ("j-task-1.j", "j-task-1.j"),
        ("root@j-task-1", "j-task-1.j"),
        ("j-task-1.j.team.svc.cluster.local", "j-task-1.j"),
        ("127.0.0.1", "localhost"),
        ("j-task-10.j", None),
        ("j-task-1.json", None),
        ("localhost.example.invalid", None),
        ("", None),
    ],
)
def test_a_host_may_be_written_in_several_ways(monkeypatch, written, host):
    monkeypatch.setenv("OARLOCK_MPI_HOSTS", "localhost j-task-0.j j-task-1.j")
    monkeypatch.setenv("OARLOCK_MPI_FOLDER", ".")
    assert remote_shell.job_host(written) == host


@given(st.lists(st.from_regex(r"[a-z][a-z0-9.-]{0,8}", fullmatch=True)), st.text("a,[]-019", max_size=12))
def test_a_list_of_hosts_is_read_back_and_no_text_breaks_the_reader(hosts, text):
    assert remote_shell.host_list(",".join([*hosts, "n[08-10,3].j"])) == [*hosts, "n08.j", "n09.j", "n10.j", "n3.j"]
    assert all(remote_shell.host_list(text))


@given(st.lists(st.sampled_from(["-x", "-qT", "-p22", "-o A=b", "-i key"])), st.integers(0, 5), st.text("a -"))
def test_the_options_of_ssh_may_stand_on_either_side_of_the_host(options, at, argument):
    before, after = (" ".join(part).split() for part in (options[:at], options[at:]))
    assert remote_shell.parse_ssh([*before, "host", *after, "ls", argument])[1:] == ("host", f"ls {argument}")


def test_an_etjob_lists_a_replaced_worker_under_a_new_name_and_fails_below_its_fewest(local):
    command = """
        cat /etc/edl/hostfile; ssh 127.1.0.2 'echo up $OARLOCK_REPLICA'
        until grep -q 127.1.0.3 /job/hostfile; do sleep 0.1; done
        /etc/edl/discover_hosts.sh; ssh 127.1.0.2 true; echo gone $?
        ssh 127.1.0.3 'echo back $OARLOCK_REPLICA'; sleep 600
    """
    worker = Role(replicas=2, restart_policy="OnFailure")
    fields = {"elastic": {"min_replicas": 2}, "mpi": {"slots_per_worker": 2}, "run": {"backoff_limit": 1}}
    job = local.submit(command, kind="etjob", launcher=1, worker=worker, **fields)
    second = local.until_line("up", "launcher-0").split()[1]
    local.kill(second)
    assert local.until_line("back", "launcher-0") == f"back {second}"
    assert [line for line in local.lines("launcher-0") if not line.startswith(("oarlock:", "up", "back"))] == [
        *("127.1.0.1:2", "127.1.0.2:2"),
        *("127.1.0.1:2", "127.1.0.3:2", "gone 255"),
    ]
    local.kill(second)
    status = job.wait(check=False)
    assert (status.state, status.failures[0].replica) == (State.FAILED, second)
