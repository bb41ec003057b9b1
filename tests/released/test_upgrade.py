"""Install an earlier release, leave work running under it, upgrade in place, and go on with today's code."""

import os
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psutil
import pytest

from oarlock import Cause, State
from tests.cluster.ticks import make_tick_due, start_tick
from tests.manifests import from_field, resource, role, save
from tests.schedules import NEVER
from tests.serving import ECHO, free_port, update, with_env
from tests.support import FOREVER, PATIENCE, ROOT, eventually, is_alive, oarlock, states, write_files

WHEELS = sorted(Path(__file__).parent.glob("wheels/*.whl"))
UNTIL_GO = 'echo up; until [ -e "$OARLOCK_OUTPUT_DIR/go" ]; do sleep 0.2; done'
SHOW_ATTEMPT = 'echo "attempt $OARLOCK_ATTEMPT"'


class Installation:
    """A folder of packages that holds the earlier release until `upgrade`. The tests' own client is today's."""

    def __init__(self, wheel, folder):
        with zipfile.ZipFile(wheel) as archive:  # That is all there is to installing a pure-Python wheel.
            archive.extractall(folder)
        self.package, self.env = folder / "oarlock", {"PYTHONPATH": str(folder)}

    def run(self, *arguments):
        return oarlock(*arguments, env=os.environ | self.env)

    def upgrade(self):
        shutil.rmtree(self.package)
        shutil.copytree(ROOT / "src/oarlock", self.package)


def version_of(wheel):
    return wheel.name.split("-")[1]


@pytest.fixture(params=WHEELS, ids=version_of)
def old(request, tmp_path):
    return Installation(request.param, tmp_path / "site-packages")


def let_go(site, name):
    status = site.client.get(name)
    output = status.output_dir if status.backend == "local" else site.volume / "oarlock" / status.uid / "output"
    Path(output, "go").touch()


def own_processes(module):
    """Return this test's supervisors or schedulers."""
    lines = ((each, each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))
    home = os.environ["OARLOCK_HOME"]
    return [each for each, line in lines if f"oarlock.backends.local.{module}" in line and home in " ".join(line)]


def test_running_jobs_go_on_and_obey(site, old):
    def submit(name, *arguments):
        old.run("submit", "pytorch", f"--name={name}", *site.flags, *arguments)

    submit("finishes", "--workers=2", UNTIL_GO)
    submit("retries", "--retry=1", f'{UNTIL_GO}; [ $OARLOCK_ATTEMPT = 2 ] || {{ echo "KeyError: 1"; exit 3; }}')
    submit("stopped", FOREVER)
    submit("suspended", "--retry=1", f"[ $OARLOCK_ATTEMPT = 2 ] || {{ {FOREVER}; }}")
    for name in ("finishes", "retries", "stopped", "suspended"):
        site.until_up(name)
    old.upgrade()

    client = site.client
    let_go(site, "finishes"), let_go(site, "retries")
    assert (client.stop("stopped").reason, site.lines(name="stopped")) == ("stopped on request", ["up"])
    assert client.suspend("suspended").state is State.SUSPENDED
    client.resume("suspended")
    assert set(states(client.wait("finishes", timeout=PATIENCE)).values()) == {"SUCCEEDED"}
    status = client.wait("retries", timeout=PATIENCE)
    assert (status.attempt, status.failures[0].message) == (2, "master-0 exited with code 3: KeyError: 1")
    status = client.wait("suspended", timeout=PATIENCE)
    assert (status.attempt, status.failed_attempts) == (2, 0)
    for status in client.list():
        client.delete(status.name)
    assert client.list() == []


def test_suspended_jobs_resume(site, old):
    write_files("code", {"train.sh": f"{SHOW_ATTEMPT}; [ $OARLOCK_JOB$OARLOCK_ATTEMPT != paused1 ] || sleep 600"})
    job = ["submit", "pytorch", *site.flags, "--workers=2", "--code=code"]
    old.run(*job, "--name=paused", "sh train.sh")
    old.run(*job, "--name=unstarted", "--suspend", "--retry=1", "sh train.sh")
    site.until_line("attempt 1", name="paused")
    old.run("suspend", "paused")
    old.upgrade()

    for name, attempt in (("paused", 2), ("unstarted", 1)):
        assert site.client.get(name).state is State.SUSPENDED
        site.client.resume(name)
        assert site.client.wait(name, timeout=PATIENCE).attempt == attempt
        assert site.lines("worker-0", name) == [f"attempt {attempt}"]


@pytest.mark.parametrize("old", WHEELS[1:], indirect=True, ids=version_of)  # The first release had none of these.
def test_a_sweep_a_model_and_a_service_go_on(site, old):
    client = site.client
    trial = 'echo loss={{x}} | tee "$OARLOCK_OUTPUT_DIR/model"; [ {{x}} != 1 ] || exit 0; ' + UNTIL_GO
    old.run("sweep", "job", "--name=lr", *site.flags, "--vary=x=1,2", "--minimize=loss", "--parallel=1", trial)
    flags = [f"--restful-port={free_port()}", f"--env=ECHO={ECHO}", "--env=WORD=old", *site.flags]
    old.run("serve", "custom", "--name=web", *flags, "--wait", 'exec python -c "$ECHO" $PORT')
    eventually(lambda: "lr-t2" in [job.name for job in client.list()])
    site.until_up("lr-t2")
    old.run("model", "create", "--name=m", "--from-job=lr-t1", "--path=model")
    old.upgrade()

    let_go(site, "lr-t2")
    assert [trial.value for trial in client.sweeps.wait("lr", timeout=PATIENCE).trials] == [1, 2]
    assert client.models.version("m:1").lineage.job == "lr-t1"
    update(site, "web", job=with_env(WORD="new"))
    eventually(lambda: client.services.request("web", path="WORD").body == b"new")
    client.services.delete("web")
    eventually(site.has_nothing_of_services)


@pytest.mark.cluster
def test_a_cron_in_a_cluster_goes_on(cluster, old):
    flags = [f"--schedule={NEVER}", "--concurrency-policy=Replace", "--history-limit=1"]
    old.run("cron", "jax", "--name=job", *cluster.flags, *flags, UNTIL_GO)
    old.upgrade()

    by_hand = cluster.client.crons.run("job").name
    cluster.until_up(by_hand)
    make_tick_due(cluster, time.strftime("%S %M %H %d %m *", time.gmtime()))  # No other falls due meanwhile.
    start_tick(cluster, "tick")
    assert cluster.until_state(State.STOPPED, by_hand).reason.startswith("stopped to make way for job-")
    ticked = eventually(lambda: next((run.name for run in cluster.runs() if run.name != by_hand), None))
    cluster.until_up(ticked)
    let_go(cluster, ticked)
    cluster.client.wait(ticked, timeout=PATIENCE)
    eventually(lambda: [run.name for run in cluster.runs()] == [ticked])
    cluster.client.crons.delete("job")
    eventually(cluster.has_nothing_of_crons)


def test_an_old_scheduler_starts_runs_of_old_and_new_crons(local, old, monkeypatch):
    """A script stands in for TensorBoard, since only its start and its end matter here."""
    write_files(".", {"bin/tensorboard": "#!/bin/sh\nexec sleep 600", "code/train.sh": "echo trained"})
    Path("bin/tensorboard").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    cron = ["--schedule=*/2 * * * * *", "--history-limit=1", "--code=code", "--tensorboard", "sh train.sh"]
    old.run("cron", "jax", "--name=keeps-it-up", f"--schedule={NEVER}", "true")
    old.run("cron", "jax", "--name=before", "--suspend", *cron)
    (scheduler,) = eventually(lambda: [each for each in own_processes("scheduler") if "python" in each.name()])
    eventually(lambda: any(file.path.endswith("jobs.db") for file in scheduler.open_files()))  # It has started up.
    old.upgrade()

    oarlock("cron", "jax", "--name=after", *cron)
    local.client.crons.resume("before")
    for name in ("before", "after"):
        run = eventually(lambda name=name: next((each for each in local.runs(name) if each.state.finished), None))
        assert (run.state, list(run.services)) == (State.SUCCEEDED, ["tensorboard"])
    board = eventually(local.tensorboards)[0]
    eventually(lambda: not is_alive(board))  # The history limit has removed its job.
    assert is_alive(scheduler)
    assert Path(os.environ["OARLOCK_HOME"], "state/scheduler.log").read_text() == ""


def test_old_supervisors_that_waited_for_a_gpu_start_their_jobs(local, old, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    one_gpu = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
    manifest = resource(Master=role(command="echo $(POD)", env=[from_field("POD", "metadata.name")], **one_gpu))
    model = ["--model-name=m", "--model-path=m", "--require=accuracy>=0.99"]
    old.run("submit", "jax", "--name=holder", "--gpus=1", FOREVER)
    local.until_up("holder")
    old.run("submit", "-f", save(manifest))
    old.run("evaluate", "model", "--name=scored", "--gpus=1", *model, "echo accuracy,0.95 > $METRICS_PATH")
    local.until_state(State.QUEUING), local.until_state(State.QUEUING, "scored")
    old.upgrade()

    local.client.stop("holder")
    local.client.wait("job", timeout=PATIENCE)
    assert local.lines() == ["job-master-0"]
    assert local.client.wait("scored", timeout=PATIENCE, check=False).failure.cause is Cause.REQUIREMENT
    assert local.client.evaluations.get("scored").values == {"accuracy": 0.95}


LATE_IMPORTS = """
import ast, importlib, pathlib, sys
importlib.import_module(sys.argv[1])
late = set()
for name, module in list(sys.modules.items()):
    if name.startswith("oarlock.backends.local."):
        tree = ast.parse(pathlib.Path(module.__file__).read_text())
        functions = (each for top in tree.body if getattr(top, "name", "") != "LocalCrons" for each in ast.walk(top))
        nodes = (node for each in functions if isinstance(each, ast.FunctionDef) for node in ast.walk(each))
        late |= {ast.unparse(node) for node in nodes if isinstance(node, ast.ImportFrom)}
print(len(late), flush=True)
input()
for statement in sorted(late):
    exec(statement)
"""


@pytest.mark.parametrize("program", ["supervisor", "scheduler"])
def test_every_import_that_an_old_process_makes_late_still_works(old, program):
    """Only commands use `LocalCrons`, and they do not outlive an upgrade."""
    if (old.package / "backends/local" / program).is_dir():
        program += ".loop"
    command = [sys.executable, "-c", LATE_IMPORTS, f"oarlock.backends.local.{program}"]
    with subprocess.Popen(command, env=os.environ | old.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert int(process.stdout.readline()) > 1
        old.upgrade()
        process.communicate(b"\n")
    assert process.returncode == 0


def test_the_scripts_that_an_old_supervisor_runs_are_still_there(tmp_path):
    def run(*command, **env):
        return subprocess.run(command, env={"PATH": os.defpath, **env}, capture_output=True, text=True).stdout

    package = ROOT / "src/oarlock"
    mpi = {"OARLOCK_MPI_FOLDER": str(tmp_path), "OARLOCK_MPI_HOSTS": "localhost", "OARLOCK_MPI_SLOTS": "2"}
    hosts = run("sh", package / "frameworks/scripts/mpi.sh", "cat", tmp_path / "hostfile.hydra", **mpi)
    assert hosts == "localhost:2\n"
    assert "oarlock: cannot run Spark" in run("sh", package / "frameworks/scripts/spark.sh", SPARK_HOME="/absent")
    run(sys.executable, package / "backends/install_requirements.py", tmp_path / "packages", os.devnull)
    assert (tmp_path / "packages/bin/python").exists()
