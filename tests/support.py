"""The tests share a place to run jobs, and ways to wait for them."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from oarlock import Client, Job, Role, RunPolicy, State

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
UPSTREAM, RUNS = ROOT.parent / "shared/upstream", ROOT.parent / "shared/reference/operator-runs"
PATIENCE = int(os.environ.get("TEST_PATIENCE", 120))  # Only a test that fails waits this many seconds.
POLL = 0.2 if os.environ.get("TESTCLUSTER") else 0.03  # A cluster changes more slowly, and each look at it costs more.

FOREVER = "echo up; sleep 600"


def need(available, what):
    """Skip the test if something is not available, or fail it under CI=true."""
    if not available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}; see docs/development.md")


def found_or_skipped(cases):
    """Return test parameters made from ../shared. With none, the test is skipped, or fails under CI=true."""
    return list(cases) or [pytest.param(None, marks=pytest.mark.missing(f"other projects' files in {UPSTREAM}"))]


def recorded_or_skipped(cases):
    """Return test parameters made from the recorded operator runs. CI promises only ../shared/upstream."""
    return found_or_skipped(cases) if RUNS.exists() else [pytest.param(None, marks=pytest.mark.skip(f"needs {RUNS}"))]


def need_shared(folder):
    need(folder.exists(), f"other projects' files in {folder}")


def upstream_jobs(pattern, holding):
    """Return the upstream job files that match the glob and whose text matches the regular expression."""
    files = sorted(UPSTREAM.glob(f"jobs/{pattern}"))
    return [file for file in files if file.is_file() and re.search(holding, file.read_text())]


def quiet(notice):
    """Pass this as `notify` to drop the notices."""


def need_module(name):
    need(find_spec(name), name)


def need_program(name):
    need(shutil.which(name), name)


def eventually(condition, every=POLL):
    """Return the first true value of `condition()`, polling less often as time passes to spare the CPU."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < PATIENCE, "the condition never held"
        time.sleep(max(every, min(waited / 5, 0.3)))
    return value


def is_alive(process):
    """A process shows as a zombie once its main thread has ended. Its files stay open until the others have too."""
    try:
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "init.defaultBranch=main"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def write_files(folder, files):
    for name, content in files.items():
        file = Path(folder, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
    return Path(folder)


def oarlock(*arguments, code=0, **options):
    """Run the real command."""
    command = [sys.executable, "-m", "oarlock", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE * 2, **options)
    assert code is None or done.returncode == code, done.stdout + done.stderr
    assert "oarlock/cli" not in done.stderr, done.stderr  # No traceback of our own.
    return done


def oarlock_json(*arguments, **options):
    return json.loads(oarlock(*arguments, "-o", "json", **options).stdout)


class LocalSite:
    """A site is a backend under test. The contract suite reaches a backend only through these methods."""

    settling = 2
    """The backend has surely noticed the exit of a replica's command after this many seconds."""
    programs = Path(sys.executable).parent

    period, schedule = 4, "*/4 * * * * *"
    """This is the most frequent schedule that a test can follow. Its ticks are `period` seconds apart."""

    flags = ()
    """`oarlock submit` needs these flags on this backend."""

    def __init__(self):
        self.notices = []
        self.client = Client(notify=self.notices.append)

    def job(self, command=None, *, kind="pytorchjob", name="job", run=None, **fields):
        """A role may be given as its count, or as its one replica's command."""
        roles = {
            role: Role(replicas=each)
            if isinstance(each, int)
            else Role(command=each)
            if isinstance(each, str)
            else each
            for role in ("launcher", "chief", "master", "worker", "ps", "evaluator", "executor")
            if (each := fields.pop(role, None)) is not None
        }
        return Job(name=name, kind=kind, command=command, roles=roles, run=RunPolicy(**run or {}), **fields)

    def adapt(self, job):
        """Make a job from a file fit to run here."""
        return job

    def submit(self, command=None, **fields):
        return self.client.submit(self.job(command, **fields))

    def run(self, command=None, **fields):
        return self.submit(command, **fields).wait(timeout=PATIENCE, check=False)

    def lines(self, replica=None, name="job", **options):
        return [line.text for line in self.client.logs(name, replica, **options)]

    def until_line(self, start, replica=None, name="job"):
        return eventually(lambda: next((line for line in self.lines(replica, name) if line.startswith(start)), None))

    def until_state(self, state, name="job"):
        return eventually(lambda: (status := self.client.get(name)).state is state and status)

    def until_up(self, name="job"):
        """Wait until every replica has printed "up", and return the job's status."""
        for replica in self.until_state(State.RUNNING, name).replicas:
            self.until_line("up", replica.name, name)
        return self.client.get(name)

    def kill(self, replica, name="job"):
        os.kill(next(each.pid for each in self.client.get(name).replicas if each.name == replica), signal.SIGKILL)

    def shared_folder(self, tmp_path):
        """Return a folder that the test and the replicas see at the same path."""
        return tmp_path

    def tensorboards(self):
        """Return the TensorBoard processes of this test's jobs, which their environment identifies."""
        home, everything = os.environ["OARLOCK_HOME"], psutil.process_iter(["environ"])
        variables = ((each, each.info["environ"] or {}) for each in everything)
        ours = ((each, env) for each, env in variables if env.get("OARLOCK_HOME") == home)
        return [each for each, env in ours if env.get("OARLOCK_RUN_ID", "").endswith("/tensorboard")]

    def has_no_tensorboard(self):
        return not self.tensorboards()

    def check_tensorboard_is_private(self):
        sockets = [each for process in self.tensorboards() for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} - {"::1"} == {"127.0.0.1"}

    def has_nothing_of_crons(self):
        return not list(Path(os.environ["OARLOCK_HOME"]).glob("state/crons/*"))

    def runners(self):
        """Return the processes that run this test's sweeps and pipelines. Each has two."""
        home, everything = os.environ["OARLOCK_HOME"], psutil.process_iter(["cmdline"])
        lines = ((each, " ".join(each.info["cmdline"] or ())) for each in everything)
        return [each for each, line in lines if f".run_workflow {home}/" in line and is_alive(each)]

    def kill_runner(self):
        """Kill the process that does a workflow's work, and return once another has taken its place."""
        (old,) = eventually(lambda: [each for each in self.runners() if each.parent() in self.runners()])
        old.kill()
        eventually(lambda: len(set(self.runners()) - {old}) != 1)

    def has_nothing_of_workflows(self):
        return not list(Path(os.environ["OARLOCK_HOME"]).glob("state/workflows/*")) and not self.runners()

    def runs(self, cron="job"):
        """Return the cron's runs, oldest first."""
        return self.client.crons.get(cron).runs[::-1]

    def has_nothing_of_services(self):
        home = os.environ["OARLOCK_HOME"]
        lines = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]) if is_alive(each))
        return not list(Path(home).glob("state/services/*")) and not any(f" {home}/state" in line for line in lines)

    def model_folders(self):
        return sorted(Path(os.environ["OARLOCK_HOME"]).glob("state/models/*"))

    def notebook_folder(self, name):
        return Path(os.environ["OARLOCK_HOME"], "state/notebooks", name)

    def provide_secret(self, monkeypatch, name, token):
        monkeypatch.setenv(name.upper().replace("-", "_"), token)

    def answers(self, address):
        """Return whether the address takes connections. In a cluster, it does so a moment after its pods are ready."""
        host, _, port = address.partition(":")
        with socket.socket() as probe:
            probe.settimeout(1)
            return probe.connect_ex((host, int(port))) == 0

    def check_listens_on_loopback(self, status):
        first = psutil.Process(status.instances[0].pid)
        sockets = [each for process in (first, *first.children(recursive=True)) for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}

    def kill_instance(self, instance):
        os.kill(instance.pid, signal.SIGKILL)

    def reach(self, url):
        """Return the host and port at which the test reaches a service's own address."""
        return urlsplit(url).netloc

    def clean_up(self):
        if Path(os.environ["OARLOCK_HOME"], "state/services").exists():
            for service in self.client.services.list():
                self.client.services.delete(service.name, version=service.version, kind=service.kind)
            for notebook in self.client.notebooks.list():
                self.client.notebooks.delete(notebook.name)
        for cron in self.client.crons.list():
            self.client.crons.delete(cron.name, keep_runs=True)
        for part in (self.client.pipelines, self.client.sweeps):
            for workflow in part.list():
                part.delete(workflow.name)
        for status in self.client.list():
            self.client.stop(status.name, grace=0)
            if status.tensorboard:
                self.client.delete(status.name)


def states(status):
    return {replica.name: replica.state.value for replica in status.replicas}


def roles(**counts):
    return {role: Role(replicas=number) for role, number in counts.items()}


def local_row(*values):
    """Return a row of a contract test that runs only locally, since its other rows cover the cluster."""
    return pytest.param(*values, marks=pytest.mark.local_only)
