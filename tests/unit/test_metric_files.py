"""Reading metrics from the files that a job's loggers write."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import InvalidInputError
from oarlock.backends.kubernetes.claim_reader import ClaimReader
from oarlock.client.metric_files import MetricFiles
from oarlock.core.metrics.csv_log import CsvLog
from oarlock.runtime import read_storage
from tests.support import write_files


class Claim(ClaimReader):
    """This reads the working folder with the program that a cluster's reader pod runs."""

    def __init__(self):
        self.bytes_read = 0

    def read_from(self, name, patterns, offsets):
        return super().read_from(patterns, offsets)

    def _run(self, *arguments):
        printed = subprocess.check_output([sys.executable, "-I", read_storage.__file__, *arguments])
        self.bytes_read += len(printed)
        return (printed[at : at + 7000] for at in range(0, len(printed), 7000))


@pytest.fixture
def read():
    def update(files=None):
        write_files("output", files or {})
        reader.update(is_last=False)
        return {name: list(series.values) for name, series in reader.series().items()}

    update.notices, update.claim = [], Claim()
    reader = MetricFiles(update.claim, "job", update.notices.append)
    return update


def test_a_growing_file_is_read_once_and_a_rewritten_one_again(read):
    rows = "step,loss\n" + f"1,0.5{'0' * 1000}\n" * 1200
    assert read({"metrics.csv": rows + "2,0."}) == {"loss": [0.5] * 1200}
    assert read({"metrics.csv": rows + "2,0.25\n"}) == {"loss": [0.5] * 1200 + [0.25]}
    assert read.claim.bytes_read < len(rows) + 1000
    assert read({"metrics.csv": "acc,step,loss\n,1,2\n3,1,\n"}) == {"loss": [2], "acc": [3]}
    assert read({"metrics.csv": "acc,b,step,loss\n,,1,2\n3,,1,\n,4,2,\n"}) == {"loss": [2], "acc": [3], "b": [4]}


def test_a_later_start_goes_on_and_other_folders_stay_apart(read):
    files = {
        "logs/a/version_9/metrics.csv": "step,loss\n1,9\n2,8\n3,7\n",
        "logs/a/version_10/metrics.csv": "step,loss\n3,6\n4,5\n",
        "logs/b/metrics.csv": "epoch,loss,acc\n1,4,3\n",
        "logs/.cache/metrics.csv": "step,hidden\n1,1\n",
    }
    write_files("other", {"metrics.csv": "step,linked\n1,1\n"})
    Path(write_files("output", files), "link").symlink_to("../other")
    assert read() == {"a/loss": [9, 8, 6, 5], "b/loss": [4], "acc": [3]}


@pytest.mark.parametrize(
    ("text", "found", "problem"),
    [
        ("\ufeffStep, loss\r\n\r\n1, 0.5\r\n", {"loss": [0.5]}, None),
        ("step;loss\n1;0,5\n", {}, "has no step or epoch"),
        ("step,loss\n1,2\n2,0,5\n", {"loss": [2]}, "has more cells than names at line 3"),
        ("step,loss\nmean,2\n", {}, "has 'mean' for its step at line 2"),
    ],
)
def test_what_cannot_be_read_is_named_once(read, text, found, problem):
    assert read({"metrics.csv": text}) == read() == found
    assert [f"output/metrics.csv {problem}" in notice for notice in read.notices] == [True] * bool(problem)


def test_events_without_the_extra_give_one_notice(read, monkeypatch):
    monkeypatch.delitem(sys.modules, "oarlock.client.event_log", raising=False)
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    assert read({"a/events.out.tfevents.1": "a", "b/events.out.tfevents.2": "b"}) == read() == {}
    assert ["Install the tensorboard extra" in notice for notice in read.notices] == [True]


@given(
    st.lists(st.sampled_from([b"step", b"a", b",", b"\n", b"\r\n", b"1", b"nan", b'"', b"\xff", b"\0"])),
    st.integers(0, 30),
)
def test_any_csv_gives_the_same_points_however_it_is_divided(pieces, cut):
    def points(*parts):
        log = CsvLog()
        try:
            return str([point for part in parts for point in log.feed(part)] + list(log.feed(b"", is_last=True)))
        except InvalidInputError:
            return None

    data = b"step,a\n1,2\n" + b"".join(pieces)
    assert points(data[:cut], data[cut:]) == points(data) != "[]"
