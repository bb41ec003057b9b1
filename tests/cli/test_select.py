"""The rules of selecting jobs. tests/contract/test_select.py runs them on each backend."""

import inspect
import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import Client, Crons, InvalidInputError, JobNotFoundError, JobStatus, Metric, State
from oarlock.client.metrics import best_first
from oarlock.client.selection import Selector
from tests.support import FOREVER, PATIENCE
from tests.terminal import terminal

COMMANDS = ["list", "wait", "stop", "delete --yes", "prune --yes", "metrics"]


def status(labels, state=State.FAILED):
    return JobStatus(name="a", uid="1", kind="jaxjob", backend="local", state=state, created_at=0, labels=labels)


def names(result):
    return [job["name"] for job in json.loads(result.stdout)]


@pytest.mark.parametrize(
    ("names", "labels", "states", "matches"),
    [
        (None, None, None, True),
        ("a", "team=x", "failed", True),
        (["b", "a"], {"team": "x", "note": ""}, ["Running", State.FAILED], True),
        (None, "team=x, note=", "stopped,FAILED", True),
        ("ab", None, None, False),
        (None, ["team=x", "seed=1"], None, False),
        (None, "team=", None, False),
        (None, "seed=", None, False),
        ("a", "team=x", "running", False),
    ],
)
def test_a_job_must_match_every_part(names, labels, states, matches):
    assert Selector.of(names, labels, states).matches(status({"team": "x", "note": ""})) is matches


@given(st.lists(st.text("ab=,!/ .\n") | st.text(), max_size=3))
def test_no_text_selects_a_job_without_labels(texts):
    try:
        selector = Selector.of(None, texts, None)
    except InvalidInputError as error:
        assert str(error).startswith("labels: ")
    else:
        assert not selector.matches(status({}))
        assert selector.matches(status(dict(selector.labels)))


@given(st.lists(st.sampled_from(["failed", "RUNNING", ",", " ", ""]) | st.text(max_size=3), max_size=4).map("".join))
def test_only_the_states_that_are_written_are_selected(text):
    try:
        states = Selector.of(None, None, text).states
    except InvalidInputError as error:
        assert str(error).startswith("status: ")
    else:
        assert states == {state for state in State if state in text.upper()} != set()


@pytest.mark.parametrize("command", COMMANDS)
def test_an_empty_or_malformed_selector_is_refused(cli, local, command):
    local.submit("true", run={"suspend": True})
    for flags, error in {
        "-l ''": "--label: '' selects no label. Write KEY=VALUE",
        "-l team": "--label: 'team' selects no label",
        "-l =a": "'=a' selects no label",
        "-l team!=a": "'team!=a' selects no label",
        "-l team=a,": "'' selects no label",
        "-l 'team=a b'": "'a b' is not a valid label value",
        "-l a=1 -l a=2": "a cannot be both '1' and '2'",
        "--status ''": "--status: '' is not a job's status. Use pending,",
        "--status=faild": "Did you mean 'failed'?",
    }.items():
        assert error in cli(f"{command} {flags}", code=2).stderr
    assert "is named ''" in cli(f"{command} ''", code=1).stderr
    assert command == "list" or "Say which jobs" in cli(command, code=2).stderr
    cli(f"{command} -l team=", code=int(command in ("wait", "metrics")))
    assert local.client.get("job").state is State.SUSPENDED


def test_python_refuses_an_empty_selector_too(local):
    local.run("true")
    for selector in ({"names": []}, {"labels": {}}, {"labels": ""}, {"labels": {"a": 1}}, {"status": ()}):
        with pytest.raises(InvalidInputError, match=f"^{next(iter(selector))}: "):
            local.client.prune(0, **selector)
    with pytest.raises(JobNotFoundError, match="Did you mean 'job'"):
        local.client.prune(0, names=["job", "jobs"])
    assert len(local.client.list()) == 1


@pytest.mark.parametrize("command", ["delete", "prune"])
def test_deleting_by_selector_needs_a_yes(cli, local, command):
    local.run("true")
    refusal = cli(f"{command} --status succeeded", code=2, input="y\n").stderr
    assert "job   SUCCEEDED" in refusal
    assert "stdin is no terminal on which to ask. Add --yes to delete 1 job" in refusal
    for answer in (b"\n", b"no\n", b"\x04"):
        with terminal(command, "--status", "succeeded") as tty:
            tty.until("Delete 1 job? [y/N]")
            os.write(tty.descriptor, answer)
            tty.until("Nothing was deleted.")
            assert tty.process.wait(PATIENCE) == 1
    result = cli(f"{command} --status succeeded --yes --purge")
    assert (result.stdout, result.stderr, local.client.list()) == ("job is deleted\n", "", [])


def test_several_names_go_on_past_one_that_fails(cli, local):
    local.run("echo loss=1", name="good")
    local.run("false", name="bad")
    local.submit(FOREVER, name="slow")
    assert json.loads(cli("wait good -o json").stdout)["name"] == "good"
    assert names(cli("wait --status succeeded -o json")) == ["good"]
    assert names(cli("wait good bad -o json", code=1)) == ["good", "bad"]
    late = cli("wait slow good --timeout 1s -o json", code=1)
    assert (names(late), "slow has not ended after 1s" in late.stderr) == (["good"], True)
    for command in ("list", "wait", "metrics", "prune"):
        result = cli(f"{command} nothing good -o json", code=1)
        assert ('"good"' in result.stdout, "is named 'nothing'" in result.stderr) == (True, True)
    assert "so it is not pruned" in cli("prune slow").stderr
    assert [job.name for job in local.client.list()] == ["slow", "bad"]


@pytest.mark.parametrize(
    ("direction", "order"), [("lower", "low tie high nan none"), ("higher", "high low tie nan none")]
)
def test_the_best_job_comes_first(direction, order):
    values = {"nan": [float("nan")], "none": [], "high": [3.0, 0.5], "low": [0.0, 2.0], "tie": [2.0, 0.0]}
    jobs = {job: {"x": Metric(name="x", better=None, values=each)} if each else {} for job, each in values.items()}
    assert list(best_first("metric", "X", jobs, direction)) == order.split()


def test_sort_needs_a_metric_and_a_direction(cli, local):
    for name, value in (("one", 1), ("two", 2)):
        local.run(f"echo step=1 loss={value} wins={value}", name=name)
    assert "--sort: no metric is named 'los'. Did you mean 'loss'?" in cli("metrics one two --sort los", code=2).stderr
    assert "Add --higher wins or --lower wins." in cli("metrics one two --sort wins", code=2).stderr
    rows = cli("metrics one two --sort wins --higher wins").stdout.splitlines()[1:]
    assert [row.split()[:2] for row in rows] == [["wins", "two"], ["wins", "one"], ["loss", "two"], ["loss", "one"]]
    with pytest.raises(InvalidInputError, match="better: 'up' is not a direction"):
        local.client.rank("wins", "one", better="up")


def test_only_a_terminal_gets_a_list_without_empty_columns(cli, local):
    def header(last_row):
        with terminal("list") as tty:
            tty.until(last_row)
        return tty.shown.decode().splitlines()[0].split()

    local.run("true")
    assert header("job ") == ["NAME", "STATUS", "TRAINER", "DURATION"]
    assert cli("list").stdout.splitlines()[0].split()[4:] == ["GPU(Requested)", "GPU(Allocated)", "NODE", "REASON"]
    local.run("false", name="bad")
    assert header("job ") == ["NAME", "STATUS", "TRAINER", "DURATION", "REASON"]


def test_cp_still_copies_the_whole_folder_where_that_was_meant(cli, local):
    local.run("cd $OARLOCK_OUTPUT_DIR; mkdir run.v1; echo 1 > run.v1/last.pt; touch results model.pt")
    Path("old.d").mkdir()
    for line in ("job results", "job run.v1", "job model.pt/", "job old.d", "job lr-0.1", "job:. all.pt"):
        copy = Path(cli(f"cp {line}").stdout.strip())
        assert sorted(file.name for file in copy.iterdir()) == ["model.pt", "results", "run.v1"]
    assert "To copy only its results, write job:results." in cli("cp job again/results").stderr
    assert Path(cli("cp job run.v1/last.pt").stdout.strip()).read_text() == "1\n"
    assert Path(cli("cp job new/model.pt").stdout.strip()).is_file()
    assert "Write them as job:model.pt best.pt" in cli("cp job model.pt best.pt", code=2).stderr


NAMED = [
    (holder, name)
    for holder in (Client, Crons)
    for name, method in vars(holder).items()
    if name[0] != "_" and inspect.isfunction(method) and "name" in inspect.signature(method).parameters
]


@pytest.mark.parametrize("on", ["local", "kubernetes"])
@pytest.mark.parametrize(("holder", "method"), NAMED)
def test_a_name_that_is_not_text_is_our_own_error(on, holder, method):
    client = Client(on)
    call = getattr(client if holder is Client else client.crons, method)
    for name in (5, b"job", ["job"], *[None] * (method != "top")):
        with pytest.raises(InvalidInputError, match=r"^name: .* is not a name\. Give it as text"):
            call(name).__enter__()


def test_so_is_any_other_argument_that_names_something(local):
    job = local.submit("true")
    for argument, call in {
        "second": lambda: local.client.diff("job", None),
        "new_name": lambda: job.rerun(new_name=5),
        "replica": lambda: job.logs(0),
        "name": lambda: local.client.evaluations.get(None),
        "names": lambda: local.client.evaluations.compare(["a", None]),
    }.items():
        with pytest.raises(InvalidInputError, match=re.escape(f"{argument}: ")):
            call()
