"""Parameters, and how their values reach a command."""

import contextlib
import os
import random
import subprocess

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oarlock import InvalidInputError, InvalidJobError, Job, Sweep
from oarlock.client.workflows.placeholders import Placeholders, is_plain
from oarlock.core.workflows.space import grid_point, grid_size, parse_parameter, random_point
from oarlock.job.reading import read_job
from tests.workflows import NASTY


@pytest.mark.parametrize(
    ("given", "texts", "values"),
    [
        ("adam, sgd", ["adam", "sgd"], ["adam", "sgd"]),
        ("1e-3,010,5,true,None", ["1e-3", "010", "5", "true", "None"], [0.001, "010", 5, True, None]),
        ("3.1,3.10", ["3.1", "3.10"], ["3.1", "3.10"]),
        ("../a,b..c", ["../a", "b..c"], ["../a", "b..c"]),
        (["a,b", ""], ["a,b", ""], ["a,b", ""]),
        ("-1..1", ["-1", "0", "1"], [-1, 0, 1]),
        ("2..9:3", ["2", "5", "8"], [2, 5, 8]),
        ("0..0.3:0.1", ["0.0", "0.1", "0.2", "0.3"], [0, 0.1, 0.2, 0.3]),
    ],
)
def test_the_values_of_a_parameter(given, texts, values):
    parameter = parse_parameter("x", given)
    numbers = [parameter.at(position) for position in range(parameter.size)]
    assert (list(map(parameter.text, numbers)), list(map(parameter.value, numbers))) == (texts, values)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("8..2", "does not rise"),
        ("1..1", "does not rise"),
        ("0..1:log", "Start it above 0"),
        ("1..abc", "is not a range"),
        ("1...2", "is not a range"),
        ("1..", "is not a range"),
        ("nan..1", "is not a range"),
        ("1..5:lin", "is not a range"),
        ("1..5:0", "step that does not fit"),
        ("1..5:-1", "step that does not fit"),
        ("1..5:9", "step that does not fit"),
        ("1..5:1e-99", "step that does not fit"),
        ("0..1e99", "too wide"),
        ("1..5,7", "the range '1..5' in a list"),
        ("a,,b", "empty value"),
        ("", "empty value"),
        ([], "no values"),
        ("a,b,a", "'a' twice"),
    ],
)
def test_bad_values_are_refused(given, words):
    with pytest.raises(InvalidInputError, match=words):
        parse_parameter("x", given)


NUMBERS = st.sampled_from(
    ["0", "1", "-3", "7", "1000", "0.1", "1e-9", "2.5e3", "1000000.1", "1000000.2", "1e15", "-.5"]
)


@given(NUMBERS, NUMBERS, st.sampled_from(["", ":log", ":2", ":0.05"]), st.integers())
def test_a_value_that_is_drawn_is_within_its_range_and_reads_back(low, high, scale, seed):
    with contextlib.suppress(InvalidInputError):
        parameter = parse_parameter("x", f"{low}..{high}{scale}")
        drawn = parameter.draw(random.Random(seed))
        assert float(low) <= drawn <= float(high) and float(parameter.text(drawn)) == drawn
        assert isinstance(drawn, int) == parameter.is_whole


def test_from_python_the_values_may_be_any_collection():
    def read(values):
        return read_job(Job(kind="job", sweep=Sweep(parameters={"x": values}))).sweep.parameters["x"]

    assert read(range(2)) == read(numpy.arange(2)) == read((0, 1)) == ["0", "1"]
    assert read(numpy.linspace(0, 1, 3)) == ["0.0", "0.5", "1.0"] and read([True]) == ["true"]
    for values, words in (({"min": 1}, "Give a list of values, or a range"), (range(10**9), "the most is 10,000")):
        with pytest.raises(InvalidJobError, match=words):
            read(values)


def test_a_log_scale_draws_each_decade_as_often():
    parameter, source = parse_parameter("x", "1e-4..1:log"), random.Random(0)
    assert 430 < sum(parameter.draw(source) < 0.01 for _ in range(1000)) < 570


def test_random_search_finds_the_last_point_and_then_none():
    parameters = [parse_parameter("x", "1..100"), parse_parameter("y", "1..50")]
    points = {grid_point(parameters, position) for position in range(grid_size(parameters))}
    assert len(points) == 5000 and random_point(parameters, "", points) is None
    assert random_point(parameters, "", points - {(17, 3)}) == (17, 3)


def filled(value, **fields):
    """Return the job as a trial gets it."""
    placeholders = Placeholders("marker", {"x": is_plain(value)}, lambda name: "which is unknown.")
    job = placeholders.in_job(Job(kind="job", **fields))
    token = placeholders.token("x")
    words = [job.command] if isinstance(job.command, str) else [*job.command, *(job.args or ())]
    return [word.replace(token, value) for word in words], {
        name: each.replace(token, value) for name, each in job.env.items()
    }


PLACES = {
    "printf '[%s]' {{x}} a{{ x }}b": "[V][aVb]",
    """printf '[%s]' "a {{x}} 'b" 'a {{x}} "b'""": "[a V 'b][a V \"b]",
    """printf '[%s]' "$(printf '<%s>' {{x}} '{{x}}' "{{x}}")" {{x}}""": "[<V><V><V>][V]",
    """printf '[%s]' \\" {{x}} "\\"{{x}}" '\\'{{x}}""": '["][V]["V][\\V]',
    "# it's a comment\n(printf '[%s]' a#b {{x}})": "[a#b][V]",
    "cat <<-END; cat <<'A'\nit's {{x}}\n\tEND\n\"\nA\nprintf '[%s]' {{x}}": "it's V\n\"\n[V]",
    """printf '[%s]' $((1 << (2))) "$unset{{x}}" $unset{{x}} {{{{x}}""": "[4][V][V][{{x}}]",
    "printf '[%s]' {{x}}>&1": "[V]",
    "case {{x}} in *) printf '[%s]' {{x}};; esac": "[V]",
}


def run_in_shell(shell, value):
    (script,), env = filled(value, command="\n".join(PLACES))
    printed = subprocess.run(
        [shell, "-c", script], env=env | {"PATH": os.defpath}, capture_output=True, check=True
    ).stdout
    assert printed.decode() == "".join(PLACES.values()).replace("V", value)


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("value", [*NASTY, "2", "a=b", "-n", "~"])
def test_a_value_is_one_word_of_text_in_a_real_shell(shell, value):
    run_in_shell(shell, value)
    assert not os.listdir()  # noqa: PTH208


@settings(max_examples=40)
@given(st.text("a1 \t\n'\"\\$`(){}*?;&|<>#!~=", max_size=8))
def test_so_is_any_value(value):
    run_in_shell("sh", value)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"command": ["train", "--x={{x}}"], "args": ["{{x}}"]}, ["train", "--x=a b", "a b"]),
        (
            {"command": ["/bin/bash", "-o", "pipefail", "-ec"], "args": ["t {{x}}", "{{x}}"]},
            ["/bin/bash", "-o", "pipefail", "-ec", 't "${OARLOCK_VALUE_X}"', "a b"],
        ),
        ({"command": ["sh", "train.sh", "-c", "{{x}}"]}, ["sh", "train.sh", "-c", "a b"]),
    ],
)
def test_among_separate_arguments_only_a_shells_text_is_quoted(fields, words):
    assert filled("a b", **fields)[0] == words


@pytest.mark.parametrize("command", ["echo $(({{x}} + 1))", "cat <<'A'\n{{x}}\nA", "echo \\{{x}}"])
def test_a_place_where_only_a_plain_value_stays_text_refuses_others(command):
    assert filled("7", command=command)[0] == [command.replace("{{x}}", "7")]
    with pytest.raises(InvalidJobError, match="cannot be kept as text"):
        filled("a[$(b)]", command=command)
