"""`-e NAME` gives replicas the submitter's value, and shows it to nobody."""

import base64
import json

import pytest

from tests.support import eventually, oarlock, write_files

VALUE = "hunter2 $(HOME) 'é'"


def test_the_value_reaches_replicas_and_reruns_and_nothing_else(site, monkeypatch):
    monkeypatch.setenv("HUB", VALUE)
    monkeypatch.setenv("OMP_NUM_THREADS", "7")  # Oarlock has a default for this one.
    flags = ["-e", "HUB", "-e", "OMP_NUM_THREADS", "--cpu=100m"]
    line = ["submit", "job", "--name=job", *site.flags, *flags, 'echo "$HUB $OMP_NUM_THREADS"']
    shown = [oarlock(*line, "--dry-run"), oarlock(*line, "--wait")]
    assert site.lines() == [f"{VALUE} 7"]
    shown += [oarlock("get", "job", "-o", form) for form in ("json", "job")]

    monkeypatch.setenv("HUB", "newer")
    shown += [oarlock("rerun", "job", "--dry-run"), oarlock("rerun", "job", "--wait")]
    oarlock("rerun", "job", "-e", "HUB", "--wait")
    assert [site.lines(name=name) for name in ("job-2", "job-3")] == [[f"{VALUE} 7"], ["newer 7"]]
    shown += [oarlock("diff", "job", "job-3")]
    assert "passed on as secrets are not compared: HUB and OMP_NUM_THREADS." in shown[-1].stdout

    text = "".join(each.stdout + each.stderr for each in shown)
    text += json.dumps(site.objects("jobs,pods,configmaps")) if site.flags else ""
    assert "hunter2" not in text and base64.b64encode(VALUE.encode()).decode() not in text


def test_a_crons_runs_have_the_value_of_when_it_was_created(site, monkeypatch):
    monkeypatch.setenv("HUB", VALUE)
    oarlock("submit", "job", "--name=job", *site.flags, "--schedule=@yearly", "-e", "HUB", 'echo "$HUB"')
    monkeypatch.delenv("HUB")
    oarlock("cron", "run", "job", "--wait")
    assert eventually(lambda: site.lines(name=site.runs()[0].name)) == [VALUE]


def test_a_variable_that_is_not_set_is_refused(site):
    error = oarlock("submit", "job", *site.flags, "-e", "ABSENT", "true", code=2).stderr
    assert "--env: 'ABSENT' is not set in your environment" in error
    assert site.client.list() == []


@pytest.mark.parametrize(
    ("fields", "flags", "expected"),
    [
        ("env: {A: file}", ["-e", "A"], "pass_env:\n- A"),
        ("secret_env: {A: a/b}", ["--pass-env=A", "-e", "A"], "pass_env:\n- A"),
        ("pass_env: [A]", ["-e", "A=flag"], "env:\n  A: flag"),
    ],
)
def test_a_flag_overrides_how_the_file_sets_a_variable(fields, flags, expected):
    write_files(".", {"job.yaml": f"version: 1\nkind: job\ncommand: 'true'\n{fields}"})
    text = oarlock("convert", "-f", "job.yaml", *flags).stdout
    assert expected in text and text.count("env:") == 1
