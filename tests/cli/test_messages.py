"""What the command line says: the commands that it suggests, its progress, and text in any script."""

import ast
import json
import os
import re

import click
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from oarlock import Diagnosis, JobStatus, ReplicaStatus, State
from oarlock.cli.main import oarlock as root
from oarlock.cli.suggestions import with_flags
from oarlock.cli.views.jobs import diagnosis_with_flags, status_line
from oarlock.cli.views.progress import showing_progress
from oarlock.cli.views.serializers import to_json
from oarlock.core.text import printable, quote
from oarlock.formats.document import to_yaml
from tests.support import ROOT, oarlock

FLAGS = " --on kubernetes -n team"


def context(**given):
    ctx = click.Context(root)
    ctx.meta["oarlock.client"] = given or {"on": "kubernetes", "namespace": "team", "kind": "jaxjob"}
    return ctx


@pytest.mark.parametrize(
    "message",
    [
        "oarlock resume job^",
        "Its stacks are kept: oarlock why job --stacks^",
        "To forget that: oarlock suspend job^, then resume it.",
        "Evaluate it once it has: oarlock wait a^ && oarlock rerun b^",
        "Check it with 'oarlock doctor^', then: oarlock rerun job^",
        "The job's name isn't known. 'oarlock cron list^' shows them all.",
        "No job is named 'oarlock list'. 'oarlock list^' shows them all.",
        "Try: oarlock attach job^ -- ls -n",
        "To follow it: oarlock logs -f job^\nTo stop it: oarlock stop job^",
        "Open it: oarlock tensorboard job --on kubernetes --namespace=team",
        "'oarlock config unset x' removes it. 'oarlock submit tfjob --help' lists its flags.",
        "If no kubectl or oarlock is changing it, remove it. It said: oarlock cannot run",
        "command: 'echo see: oarlock list. Then' is too long.",
        "job is FAILED\n  Try: oarlock list",
    ],
)
def test_the_flags_go_where_the_mark_is(message):
    completed = with_flags(message.replace("^", ""), context())
    assert completed == message.replace("^", FLAGS) == with_flags(completed, context())


def test_only_missing_flags_are_added_and_their_values_are_quoted():
    ctx = context(namespace="team", context="a;b", kubeconfig=r"/my \1 config")
    assert with_flags("oarlock get a -n own", ctx) == r"oarlock get a -n own --context 'a;b' --config '/my \1 config'"


@given(st.lists(st.sampled_from(["oarlock list", ": ", ". ", "'", '"', "\\", "\n", "with ", " shows"])).map("".join))
def test_a_quoted_value_is_never_rewritten(value):
    message = f"name: {quote(value)} is wrong. Try: oarlock list"
    assert with_flags(message, context()) == message + FLAGS


def messages_in_the_source():
    for file in (ROOT / "src/oarlock").rglob("*.py"):
        if file.parent.name == "server" or file.name == "suggestions.py":
            continue
        nodes = list(ast.walk(ast.parse(file.read_text())))
        skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}  # These are docstrings.
        skipped |= {part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
        for node in set(nodes) - skipped:
            if isinstance(node, ast.JoinedStr):
                yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def test_every_command_that_the_source_suggests_is_in_a_form_that_gets_the_flags():
    ctx = context()
    takers = [
        name for name in root.list_commands(ctx) if "on" in [each.name for each in root.get_command(ctx, name).params]
    ]
    suggestion = rf"\boarlock (?:{'|'.join(takers)})\b(?![^']*--help)"
    found = {text.strip() for text in messages_in_the_source() if re.search(suggestion, text)}
    assert len(found) > 15
    assert [text for text in found if with_flags(text, ctx).count(FLAGS) < len(re.findall(suggestion, text))] == []


@pytest.mark.parametrize(("state", "added"), [(State.FAILED, FLAGS), (State.RUNNING, "")])
def test_a_diagnosis_keeps_the_programs_words(state, added):
    said = "oarlock logs job"
    details = f"Attempt 1 failed: worker-0 exited with code 1: {said}", f"The words before it: {said}"
    diagnosis = Diagnosis(name="job", state=state, summary=f"a: {said}", details=details, last_lines=(said,), hint=said)
    with context():
        shown = diagnosis_with_flags(diagnosis)
    assert (shown.summary, shown.last_lines) == (diagnosis.summary, (said,))
    assert (shown.details, shown.hint) == ((details[0], details[1] + added), said + FLAGS)


def test_hints_errors_and_notices_carry_the_flags_and_logs_do_not(cli, local):
    local.submit("true", name="paused", run={"suspend": True})
    assert cli("--on local why paused").stdout.endswith("Try: oarlock resume paused --on local\n")
    assert cli("why paused").stdout.endswith("Try: oarlock resume paused\n")
    assert "'oarlock list --on local' shows" in cli("get nothing --on local", code=1).stderr
    assert "'oarlock list --on local' shows" in cli("stop -l a=b --on local").stderr
    assert "then: oarlock logs RUN --on local" in cli("--on local cron logs", code=2).stderr
    result = cli("submit jax --name job --on local --retry 1 --follow 'echo ValueError: oarlock list; false'", code=1)
    assert "ValueError: oarlock list" in result.stderr
    assert "oarlock list --on" not in result.output


@pytest.mark.parametrize(
    ("code", "states", "counts"),
    [
        ("Running", "RUNNING SUCCEEDED", " (1 running, 1 succeeded)"),
        ("Running", "FAILED FAILED FAILED", ""),
        ("Starting", "FAILED PENDING", ""),
        ("Stopping", "FAILED RUNNING", ""),
        ("ReplicasLost", "FAILED FAILED", ""),
        ("ReplicasLost", "FAILED RUNNING", " (1 failed, 1 running)"),
    ],
)
def test_progress_counts_failed_replicas_only_if_the_job_goes_on_without_them(code, states, counts):
    replicas = tuple(ReplicaStatus(name="a", role="a", index=0, state=State(each)) for each in states.split())
    fields = {"name": "job", "uid": "1", "kind": "jaxjob", "backend": "local", "created_at": 0}
    status = JobStatus(**fields, state=State.RUNNING, reason_code=code, replicas=replicas)
    assert status_line(status, counts=True) == f"job is RUNNING{counts}"


def test_an_image_that_cannot_be_pulled_is_reported_once_and_with_advice(capsys):
    fields = {"name": "job", "uid": "1", "kind": "jaxjob", "backend": "kubernetes", "created_at": 0, "replicas": ()}
    with showing_progress(beside_logs=False) as progress:
        for reason in ("not found", "backing off", "not found"):
            progress(JobStatus(**fields, state=State.PENDING, reason_code="HelperImagePull", reason=reason))
    said, advice = capsys.readouterr().err.splitlines()
    assert said == "job is PENDING: not found" and advice.startswith("Try: Set OARLOCK_HELPER_IMAGE")


@given(st.text() | st.text("é学🙂 \\\n\x1b\x7f\x85\x9b\xa0\u2028\u202e\u2066\ufeff"))
def test_any_text_is_read_back_and_holds_no_control_character(text):
    for write, read in ((to_yaml, yaml.safe_load), (to_json, json.loads)):
        written = write({text: [text]})
        assert read(written) == {text: [text]}
        assert all(printable(line) == line for line in written.split("\n"))


@pytest.mark.parametrize("output", ["yaml", "json"])
def test_convert_writes_any_script_as_it_is_in_any_locale(output):
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = oarlock("convert", "jax", "-o", output, "-e", "A=é\x1b", "echo 学习 🙂", env=env, encoding="utf-8")
    assert "echo 学习 🙂" in done.stdout
    assert re.search(r'"é\\(e|u001b)"', done.stdout)
