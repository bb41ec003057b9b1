import os
import tempfile
from pathlib import Path
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from oarlock.backends.local.logs import log_file
from oarlock.backends.local.logs.log_file import LogReader, LogWriter, tail

CHUNKS = st.lists(st.text("ab\r\n", min_size=1, max_size=9).map(str.encode), max_size=12)


def written(folder, chunks, after_each=lambda: None):
    """Chunk n arrives at time n + 1."""
    writer = LogWriter(Path(folder, "a.log"))
    for number, chunk in enumerate(chunks, 1):
        with mock.patch("time.time", return_value=float(number)):
            writer.write(chunk)
        after_each()
    writer.close()
    return LogReader(Path(folder, "a.log"))


@given(CHUNKS, st.integers(1, 7))
def test_following_gives_each_line_once_however_the_bytes_arrive(chunks, block):
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(log_file, "_BLOCK", block):
        follower, lines = LogReader(Path(folder, "a.log")), []
        written(folder, chunks, lambda: lines.extend(follower.read(final=False)))
        lines += follower.read(final=True)
    assert [line for _, line in lines] == b"".join(chunks).splitlines(keepends=True)
    assert [time for time, _ in lines] == sorted(time for time, _ in lines)


@given(CHUNKS, st.integers(0, 6), st.integers(1, 7))
def test_tail_is_the_last_lines(chunks, count, block):
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(log_file, "_BLOCK", block):
        reader = written(folder, chunks)
        reader.skip_to_last(count)
        with Path(folder, "a.log").open("rb") as log:
            expected = log.readlines()[-count:] if count else []
        assert b"".join(line for _, line in reader.read(final=True)) == b"".join(expected)


def test_a_line_has_the_time_at_which_it_was_finished(tmp_path):
    reader = written(tmp_path, [b"one\ntw", b"o\n", b"three\n"])
    reader.skip_to_time(2)
    assert list(reader.read(final=True)) == [(2, b"two\n"), (3, b"three\n")]


def test_an_endless_line_comes_in_pieces(tmp_path):
    pieces = [len(line) for _, line in written(tmp_path, [b"x" * 5 * 2**19]).read(final=True)]
    assert pieces == [2**20, 2**20, 2**19]


def test_the_tail_of_a_progress_bar_is_its_last_state(tmp_path):
    written(tmp_path, [b"start\r\n\r10%\r50%\r100%\n\xff"])
    assert tail(tmp_path / "a.log", 5) == ["start", "100%", "\ufffd"]


def test_output_lost_to_a_full_disk_is_reported_as_a_gap(tmp_path):
    writer = LogWriter(tmp_path / "a.log")
    writer.write(b"before\n")
    with mock.patch.object(os, "write", side_effect=OSError(28, "No space left on device")):
        writer.write(b"12345\n")
        writer.write(b"789\n")
    writer.write(b"after\n")
    writer.close()
    before, _, gap, after = tail(tmp_path / "a.log", 9)
    assert (before, after) == ("before", "after")
    assert "10 bytes are missing" in gap
