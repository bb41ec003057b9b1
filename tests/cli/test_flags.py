import json
import os
import shlex
from pathlib import Path

import pytest

from oarlock import Mount, Resources
from oarlock.builders.flags import job_flags
from oarlock.core.text import masked_data
from oarlock.frameworks import FRAMEWORKS
from tests.cli.flag_fields import CASES, changed_fields
from tests.cli.flag_values import required_flags, value_for
from tests.support import write_files

FILE = """version: 1
name: job
kind: tfjob
command: from file
env: {A: file, B: file}
resources: {cpu: 2, memory: 1Gi}
roles:
  Worker: {replicas: 2, command: own, image: own, env: {A: own}, resources: {cpu: 3}}
  ps: {}
mounts: [{host_path: /usr}]
run: {retry: 1, suspend: true}
"""


@pytest.mark.parametrize(
    ("line", "replicas"),
    [
        ("pytorchjob", "master-0"),
        ("pytorch --workers 3", "master-0 worker-0 worker-1"),
        ("pytorch --workers 2 --elastic 1:2", "worker-0 worker-1"),
        ("xgboostjob --workers 2", "master-0 worker-0"),
        ("tf --chief --ps 1 --evaluator", "chief-0 worker-0 ps-0 evaluator-0"),
        ("tf --chief --workers 0", "chief-0"),
        ("tf --ps-cpu 2", "worker-0"),
        ("paddlejob --ps 1 --workers 2", "master-0 worker-0 worker-1"),
        ("--workers 2 JAXJob", "worker-0 worker-1"),
    ],
)
def test_counts(cli, line, replicas):
    assert [
        each["name"] for each in json.loads(cli(f"submit {line} --dry-run -o json true").stdout)
    ] == replicas.split()


@pytest.mark.parametrize(
    ("words", "argv"),
    [
        ("'echo $A; ls'", ["sh", "-c", "echo $A; ls"]),
        ("--shell bash ls", ["bash", "-c", "ls"]),
        ("-- echo '$A b' --name x", ["echo", "$A b", "--name", "x"]),
    ],
)
def test_one_word_is_shell_text_and_several_stay_apart(cli, words, argv):
    assert json.loads(cli(f"submit jax --dry-run -o json {words}").stdout)[0]["command"] == argv


def test_flags_win_over_the_file_and_over_its_roles(cli, local):
    Path("job.yaml").write_text(FILE)
    cli("submit -f job.yaml --name other --workers 4 --cpu 1 --ps-cpu 5 -e A=flag --image new --data-dir /etc flag")
    job = local.client.job("other")
    worker = job.roles["worker"]
    assert (job.command, job.image, job.env, job.run.retry) == ("flag", "new", {"A": "flag", "B": "file"}, 1)
    assert (worker.replicas, worker.command, worker.image, worker.env, worker.resources) == (
        4,
        None,
        None,
        {},
        Resources(),
    )
    assert (job.resources, job.roles["ps"].resources) == (Resources(cpu="1", memory="1Gi"), Resources(cpu="5"))
    assert job.mounts == [Mount(host_path="/usr"), Mount(host_path="/etc", path="/etc")]


def test_a_request_from_a_flag_takes_a_lower_limit_of_the_file_with_it(cli):
    Path("job.yaml").write_text("version: 1\nkind: jax\ncommand: a\nresources: {memory_limit: 64Mi, cpu_limit: 4}")
    job = json.loads(cli("convert -f job.yaml --memory 1Gi --cpu 2 -o json").stdout)
    assert (job["roles"]["worker"]["resources"], job["resources"]["cpu_limit"]) == ({"memory_limit": "1Gi"}, "4")


def test_flags_complete_a_file_on_standard_input(cli):
    assert "worker-0" in cli("submit jax -f - --dry-run true", input="version: 1").stdout


@pytest.mark.parametrize("case", CASES, ids=str)
def test_each_flag_sets_its_fields_and_no_other(cli, case):
    def job_file(*cases):
        flags = " ".join(shlex.join(filter(None, (each.flag, each.text))) for each in cases)
        return json.loads(cli(f"convert {case.kind} -o json {flags} 1").stdout)

    assert changed_fields(job_file(*case.beside), job_file(*case.beside, case)) == masked_data(case.fields)


def test_every_flag_has_such_a_case():
    unmatched = {case.flag for case in CASES} ^ {flag.name for flag in job_flags()}
    assert not unmatched, "each flag needs a row of CASES in tests/cli/flag_fields.py"


@pytest.mark.parametrize(
    "flag",
    [flag for flag in job_flags() if flag.name not in ("--data", "--env-from-secret", "--tensorboard")],
    ids=lambda flag: flag.name,
)
def test_every_flag_changes_the_job(cli, local, monkeypatch, flag):
    """arena#1188, arena#1272. Two that a local run refuses are among the errors below."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    monkeypatch.setenv("SPARK_HOME", str(write_files("spark", {"bin/spark-submit": "", "bin/java": ""}).absolute()))
    monkeypatch.setenv("JAVA_HOME", os.environ["SPARK_HOME"])
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{write_files('spark/bin', {'ray': ''}).absolute()}")
    for program in Path("spark/bin").iterdir():  # They are only looked for: the job stays suspended.
        program.chmod(0o755)
    kind = next(framework.kind for framework in FRAMEWORKS if flag.applies_to(framework))
    base = f"submit {kind} --name job --replace --sync-source https://127.0.0.1:9/a 1"
    base += " --elastic 1:1" if flag.name == "--max-restarts" else ""
    base += "".join(f" {name} {value}" for name, value in required_flags(flag, kind).items())
    cli(base if flag.name == "--suspend" else f"{base} --suspend")
    jobs = local.client.crons if flag.path[0] == "schedule" else local.client
    before = jobs.job("job")
    name = cli(f"{base} --suspend {flag.name} {value_for(flag)}").stdout.strip()
    assert jobs.job(name) != before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("jax --name 1test x", "--name: '1test' is not a valid name"),
        ("jax --workers two x", "--workers: 'two' is not allowed"),
        ("jax --workers -1 x", "--workers: '-1' is not allowed"),
        ("jax --workers 10001 x", "from 0 to 10,000"),
        ("jax --workers 257 x", "--workers: gives the job 257 replicas"),
        ("pytorch --workers 0 x", "--workers: 0 leaves no master"),
        ("tf --ps-memory 4GB x", "--ps-memory: '4GB' is not an amount of memory. Did you mean '4Gi'?"),
        ("jax --running-timeout 30 x", "--running-timeout: '30' has no unit"),
        ("jax --env UNSET x", "--env: 'UNSET' is not set in your environment"),
        ("jax --env '1 A=b' x", "--env: '1...' is not a variable's name"),
        ("jax --label a='b c' x", "--label: 'b c' is not a valid label value"),
        ("jax --toleration a=b:Never,Equal x", "--toleration: 'Never' is not one of the choices"),
        ("jax --data claim:/data x", "--data: claim 'claim' needs a cluster"),
        ("jax --env-from-secret a x", "--env-from-secret: needs a cluster's Secrets"),
        ("jax --secret-env A=hunter2 x", "--secret-env: is not a key of a Secret"),
        ("jax --sync-source ./missing x", "does not exist"),
        ("jax -n team x", "needs a cluster. Add --on kubernetes"),
        ("job.yaml", "oarlock submit -f job.yaml"),
        ("jax --sync-mode git x", "--sync-source: is missing"),
        ("jax --sync-source=--upload-pack=x x", "--sync-source: '--upload-pack=x' would be read as a flag"),
        ("jax --gpus 9999 x", "--gpus: 9999 for each replica"),
        ("jax --ps 1 x", "--ps is not a flag of a jaxjob"),
        ("jax --wrokers 2 x", "--workers"),
        ("jax python train.py --lr 1", "after --"),
        ("jax --on mars x", "'mars' is not a backend"),
        ("jax", "COMMAND: is missing"),
        ("pytoch x", "KIND: 'pytoch' is not a kind of job. Did you mean 'pytorchjob'?"),
        ("", "Give a KIND"),
        ("-f missing.yaml", "missing.yaml: cannot be read"),
        ("jax -f job.yaml", "is not the file's kind"),
        ("-f job.yaml --retry x", "Error: --retry: 'x'"),
        ("-f job.yaml --memory-limit 1Mi", "--memory-limit: '1Mi' is below memory"),
        ("-f big.yaml --retry 2", "big.yaml:8: roles.worker.replicas: gives the job 301 replicas"),
    ],
)
def test_bad_input_exits_2_names_what_was_typed_and_creates_nothing(cli, line, message):
    Path("job.yaml").write_text(FILE)
    Path("big.yaml").write_text(FILE.replace("replicas: 2", "replicas: 300"))
    result = cli(f"submit {line}", code=2)
    assert message in result.stderr
    assert not result.stdout
    assert not Path(os.environ["OARLOCK_HOME"]).exists()


def test_help_shows_the_flags_of_the_kind(cli):
    pytorch, tensorflow = cli("submit pytorchjob --help").stdout, cli("submit tfjob --help").stdout
    assert "--nproc-per-node" in pytorch and "--nproc-per-node" not in tensorflow
    assert "--evaluator" in tensorflow and "--evaluator" not in pytorch


def test_a_dry_run_masks_secrets(cli):
    shown = cli("submit jax --dry-run -e HF_TOKEN=hunter2 -e DB=postgres://me:hunter2@host -e SEED=7 true").stdout
    assert "hunter2" not in shown
    assert "SEED: '7'" in shown


def test_flags_taken_from_behind_an_unquoted_command_get_a_notice(cli):
    assert "The command is 'python train.py'" in cli("submit jax --dry-run python train.py --workers 2").stderr
    assert not cli("submit jax --dry-run --workers 2 python train.py").stderr
