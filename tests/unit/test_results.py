"""The readers of an evaluation's files and of requirements."""

import csv
import io
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import InvalidInputError
from oarlock.core.measures import better, parse_requirement
from oarlock.core.results import read_file, read_results

EXPECTED = {"accuracy": 0.93, "rows": 1250.0}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "text",
    [
        '{"accuracy": 0.93,\n"rows": 1250}',
        '[{"accuracy": "0.93", "rows": 1250}]',
        '{"accuracy": 0.1}\n\n{"accuracy": 0.93, "rows": 1250}\n',
        '{"metrics": [{"name": "accuracy", "numberValue": 0.93, "format": "RAW"}, {"name": "rows", "value": 1250}]}',
        "accuracy,rows\n0.93,1250",
        '\n"accuracy", "rows"\n\n9.3e-1, "1,250"\n,\n',
        "accuracy;rows;\n0,93;1.250;",
        "sep=|\naccuracy|rows\n93 %|1 250",
        'accuracy,rows\n"0,93",1250',
        "# by hand\naccuracy\trows\n0.93\t1250",
        "Results of the test\naccuracy;rows\n0,93;1250",
        ",accuracy,rows\n0,0.93,1250",
        ",metric,value\n0,accuracy,0.93\n1,rows,1250",
        '{"accuracy": {"0": 0.93}, "rows": {"0": 1250}}',
        ",0\naccuracy,0.93\nrows,1250",
        "Metric;Value\naccuracy;0,93\nrows;1250",
        "accuracy,0.93\nrows,1250",
        "```csv\nvalue,metric,remark\n0.93,accuracy,good\n1250,rows,\n```",
    ],
)
def test_files_as_people_save_them(text, end, encoding):
    assert read_file(text.replace("\n", end).encode(encoding)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('{"a": {"b": {"c": 1}, "d": [2, 3]}}', {"a.b.c": 1, "a.d.0": 2, "a.d.1": 3}),
        ('{"a": 1, "b": null, "c": true, "d": "high"}', {"a": 1, "b": None, "c": "true", "d": "high"}),
        ("a,b,c,d\n1,,N/A,high", {"a": 1, "b": None, "c": None, "d": "high"}),
        ("accuracy\n0,93", {"accuracy": 0.93}),
        ("a;b\n1,250;1.234,5", {"a": 1.25, "b": 1234.5}),
        ("epoch,loss,f1\n1,0.5,1\n2,0.25,", {"epoch": 2, "loss": 0.25, "f1": 1}),
        ("class,f1\ncat,0.5\ndog,0.25", {"cat.f1": 0.5, "dog.f1": 0.25}),
    ],
)
def test_shapes(text, values):
    assert read_file(text.encode()) == values


@pytest.mark.parametrize("text", ['{"a": NaN, "b": -Infinity}', '{"a": "nan", "b": "-inf"}', "a;b\nNaN;-inf"])
def test_nan_is_not_zero_and_meets_no_requirement(text):
    values = read_file(text.encode())
    assert math.isnan(values["a"]) and values["b"] == -math.inf
    assert {parse_requirement(f"a{test}0").describe_miss(values) for test in ("<", ">=", "!=", "==")} == {"it is NaN"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", "is empty"),
        (b"{}", "holds no numbers"),
        (b"a,b\n", "holds no numbers"),
        (b'{"a": 1,\n"b": }', "is not valid JSON at line 2"),
        (b"{'a': 1}", "use json.dump"),
        (b'{"a": 1, "a": 2}', "has 'a' twice"),
        (b'{"a.b": 1, "a": {"b": 2}}', "has 'a.b' twice"),
        (b"a,b\n0,93,0,5", "at line 2: it has more cells than the row of names"),
        (b'a,b\n"1,250",3', "'1,250', which may be a fraction or thousands"),
        (b"\x89PNG\r\n\x1a\n\0\0", "is not text"),
        pytest.param(b"[" * 100_000, "is nested over", id="deep"),
        pytest.param(b'{"%s": [1]}' % (b"a" * 1000), "a name of over", id="long"),
    ],
)
def test_what_cannot_be_read_is_named_with_its_path(content, message):
    with pytest.raises(InvalidInputError, match=f"^/out/a.json .*{message}"):
        read_results({"a.json": content}, "/out")


def test_in_a_folder_a_name_that_files_share_gets_theirs():
    files = {"test.json": b'{"f1": 1, "auc": 3}', "val.csv": b"f1\n2"}
    assert read_results(files, "") == {"test.f1": 1, "auc": 3, "val.f1": 2}


NAMES = st.from_regex(r"[a-z]{1,8}_[a-zé0-9 ,;]{0,8}x", fullmatch=True)


@given(st.dictionaries(NAMES, st.floats(allow_nan=False), min_size=2), st.sampled_from(["json", ",", ";", "\t"]))
def test_what_a_program_writes_is_read_back(values, form):
    text = io.StringIO()
    if form == "json":
        json.dump(values, text)
    else:
        cells = [repr(value).replace(".", "," if form == ";" else ".") for value in values.values()]
        csv.writer(text, delimiter=form, quoting=csv.QUOTE_ALL).writerows([values, cells])
    assert read_file(text.getvalue().encode()) == values


PIECES = st.sampled_from([*"{}[]\":,;\t\n\r.%-#=' 01ae", "NaN", "name", "sep=", "epoch", "1e999", "\\ud800", "000"])


@given(st.binary() | st.lists(PIECES).map(lambda pieces: "".join(pieces).encode()))
def test_any_file_gives_numbers_or_our_error(content):
    try:
        assert float in map(type, read_file(content).values())
    except InvalidInputError as error:
        assert str(error).endswith(".")


@pytest.mark.parametrize(
    ("text", "miss"),
    [
        ("accuracy>=0.9", ""),
        (" Accuracy >= .9 ", ""),
        ("accuracy>0.9", "it is 0.9"),
        ("close>=0.9", "it is 0.89999999"),
        ("acuracy>0", "there is no such result. Did you mean 'accuracy'?"),
        ("text>0", "it is 'high', not a number"),
        ("blank<1", "it is empty"),
    ],
)
def test_requirements(text, miss):
    assert (
        parse_requirement(text).describe_miss({"accuracy": 0.9, "close": 0.89999999, "text": "high", "blank": None})
        == miss
    )


@given(st.text() | st.lists(st.sampled_from([*"<>=!a1. ", "nan"])).map("".join))
def test_any_text_gives_a_requirement_or_our_error(text):
    try:
        requirement = parse_requirement(text)
        assert requirement.metric and math.isfinite(requirement.bound)
    except InvalidInputError as error:
        assert "is not a requirement" in str(error)


def test_a_name_tells_which_way_is_better():
    assert {better(name) for name in ("loss", "val_loss", "test.logloss", "errorRate", "RMSE")} == {"lower"}
    assert {better(name) for name in ("top1_acc", "cat.f1-score", "roc_auc", "mAP", "mAP@50")} == {"higher"}
    assert {better(name) for name in ("lr", "rows", "accuracy_std", "accumulate")} == {None}
