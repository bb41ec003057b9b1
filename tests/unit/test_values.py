import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import InvalidInputError
from oarlock.cli.param_types import parse_time
from oarlock.config import parse_backend, parse_devices
from oarlock.core import values
from oarlock.core.text import format_duration, printable, without_credentials
from oarlock.job import options
from tests.support import ROOT

PARSERS = [
    *(function for module in (values, options) for name, function in vars(module).items() if name.startswith("parse_")),
    parse_backend,
    parse_devices,
    parse_time,
]


@pytest.mark.parametrize("parse", PARSERS, ids=lambda parse: parse.__name__)
@given(st.text() | st.text("0123456789.eE+-smhdMGiKk=:,/ TZ٣"))
def test_any_text_gives_a_value_or_a_one_line_error(parse, text):
    try:
        assert parse(text) is not None
    except InvalidInputError as error:
        assert str(error).isprintable()


@given(st.integers(0, 999), st.integers(0, 999), st.integers(0, 999), st.integers(0, 999))
def test_a_duration_is_the_sum_of_its_parts(days, hours, minutes, seconds):
    assert (
        values.parse_duration(f"{days}d{hours}h{minutes}m{seconds}s")
        == ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    )


@given(st.integers(0, 3599))
def test_a_span_under_an_hour_reads_back(seconds):
    assert values.parse_duration(format_duration(seconds)) == seconds


@given(st.integers(2, 999), st.sampled_from([("M", 10**6), ("G", 10**9), ("Mi", 2**20), ("Gi", 2**30), ("e6", 10**6)]))
def test_memory_units(number, unit):
    assert values.parse_memory(f"{number}{unit[0]}") == number * unit[1]


@given(st.integers(1, 10**6))
def test_millicores(number):
    assert values.parse_cpu(f"{number}m") == values.parse_cpu(number / 1000) == number / 1000


@given(st.text())
def test_a_refused_name_comes_with_one_that_is_accepted(text):
    try:
        name = values.parse_name(text)
    except InvalidInputError as error:
        name = re.search(r"Try '(.*)'\.$", str(error))[1]
    assert values.parse_name(name) == name


@given(st.text().filter(lambda key: "=" not in key), st.text())
def test_a_pair_splits_at_the_first_equals_sign(key, value):
    assert options.parse_pair(f"{key}={value}") == {key: value}


@given(
    st.fixed_dictionaries(
        {"key": st.just("a.b/c")}, optional=dict.fromkeys(("value", "effect", "operator"), st.just("X"))
    )
)
def test_a_toleration_reads_back_from_arenas_full_form(parts):
    text = "{key}={value}:{effect},{operator}".format(**{"value": "", "effect": "", "operator": "", **parts})
    assert options.parse_toleration(text) == parts


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (values.parse_duration, "30", "no unit. Write 30s"),
        (values.parse_duration, "-5s", "not a duration"),
        (values.parse_duration, "99999d", "too long"),
        (values.parse_memory, "4GB", "Did you mean '4Gi'"),
        (values.parse_memory, "512m", "0.512 bytes.*Did you mean '512Mi'"),
        (values.parse_memory, "4", "4 bytes"),
        (values.parse_cpu, "0", "not a number of CPUs"),
        (values.parse_cpu, "nan", "not a number of CPUs"),
        (values.parse_name, "My_Job", "Try 'my-job'"),
        (values.parse_name, "a" * 50, "at most 49"),
        (values.parse_name, "job\n", "not a valid name"),
        (values.parse_variable_name, "TOKEN=hunter2", r"^'TOKEN\.\.\.'"),
    ],
)
def test_errors_show_the_way_out(parse, text, message):
    with pytest.raises(InvalidInputError, match=message):
        parse(text)


@given(st.text(st.characters(max_codepoint=0xA0) | st.sampled_from("\x1b[]m;")))
def test_printable_text_holds_no_control_character(text):
    assert not re.search(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]", printable(text))
    assert "\x1b" not in re.sub(r"\x1b\[[0-9;]*m", "", printable(text, colours=True))


def test_credentials_are_masked():
    assert without_credentials("at https://me:p@ss@host/a@b") == "at https://***@host/a@b"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_a_short_fuzz_run_of_every_parser():
    done = subprocess.run([sys.executable, "-m", "tests.fuzz", "150"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "job_file" in done.stdout, done.stdout + done.stderr
