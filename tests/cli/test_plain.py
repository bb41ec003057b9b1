"""The kind job on the command line, where "job" is also an ordinary word."""

import json
from pathlib import Path

import pytest

from oarlock import PlainJobBuilder, load_job
from tests.support import write_files


@pytest.fixture(autouse=True)
def files(clean_environment):
    texts = {"jax.yaml": "{version: 1, kind: jaxjob, command: a}", "bare.yaml": "{version: 1, command: a}"}
    write_files(".", texts | {"job": texts["jax.yaml"], "plain.yaml": "{version: 1, kind: job, command: a}"})


@pytest.mark.parametrize(
    ("line", "kind", "command"),
    [
        ("job b", "job", "b"),
        ("--name job JOB --workers 1 job", "job", "job"),
        ("--name job jax job", "jaxjob", "job"),
        ("-f plain.yaml", "job", "a"),
        ("job -f plain.yaml b", "job", "b"),
        ("--name job job -f bare.yaml", "job", "a"),
        ("-f job", "jaxjob", "a"),
        ("--name job -f jax.yaml", "jaxjob", "a"),
        ("-f jax.yaml job", "jaxjob", "job"),
        ("--workingDir job -f jax.yaml job", "jaxjob", "job"),
        ("--file=jax.yaml -- job run", "jaxjob", ["job", "run"]),
        ("-f plain.yaml -- job run", "job", ["job", "run"]),
        ("-f jax.yaml jax job", "jaxjob", "job"),
    ],
)
def test_the_word_job_is_the_kind_only_where_it_can_be_nothing_else(cli, line, kind, command):
    job = json.loads(cli(f"convert -o json {line}").stdout)
    assert (job["kind"], job["command"]) == (kind, command)


def test_the_word_job_after_a_file_gets_a_notice_unless_it_follows_the_dashes(cli):
    assert "put it before the file" in cli("convert -f plain.yaml job b").stderr
    assert not cli("convert -f plain.yaml -- job b").stderr


def test_help_takes_no_value_of_a_flag_for_the_kind(cli):
    assert "--nproc-per-node" in cli("submit --name job pytorchjob --help").stdout
    assert "--nproc-per-node" in cli("submit --name job --help").stdout
    assert "--nproc-per-node" not in cli("submit job --help").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("submit job --workers 2 a", "--workers: 2 is not allowed: the kind job has exactly one replica. Use 1, or"),
        ("submit job --workers 0 a", "--workers: 0 is not allowed"),
        ("submit job --ps 1 a", "--ps is not a flag of a job"),
        ("submit job --via operator a", "--via: Oarlock gives plain jobs to no operator"),
        ("convert job --image a --to kubeflow a", "KIND: Oarlock has no custom resource for plain jobs"),
        ("submit job -f jax.yaml", "'job' is not the file's kind"),
        ("submit job", "COMMAND: is missing"),
        ("submit jobs a", "Did you mean 'job'?"),
        ("submit tjob a", "Did you mean 'tfjob'?"),
    ],
)
def test_what_makes_no_sense_is_refused(cli, local, line, message):
    assert message in cli(line, code=2).stderr
    assert local.client.list() == []


def test_a_port_gets_a_notice(cli):
    assert "its port is not used" in cli("convert job --worker-port 80 a").stderr


def test_the_builder_and_a_converted_file_give_the_same_job(cli):
    Path("out.yaml").write_text(cli("convert job --name a --retry 1 b").stdout)
    assert load_job("out.yaml") == PlainJobBuilder().name("a").retry(1).command("b").build()


def test_a_cron_takes_the_kind(cli, local):
    cli("cron job --name job --schedule @yearly 'echo ran'")
    assert cli("cron list -T job").stdout.splitlines()[1].split()[:2] == ["job", "Job"]
    assert "ran" in cli("cron run job --follow").stdout
