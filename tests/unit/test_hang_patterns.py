import pytest

from oarlock.core.hang_patterns import hang_hint


def member(rank, size):
    return f"Initializing distributed: GLOBAL_RANK: {rank}, MEMBER: {rank + 1}/{size}"


@pytest.mark.parametrize(
    ("lines", "size"),
    [
        (["TPU available: False, using: 0 TPU cores", member(0, 2)], 2),
        ([member(0, 16), member(1, 16)], 16),
        ([f"[INFO] - {member(0, 4)}", "UserWarning: something else"], 4),
        (["All distributed processes registered. Starting with 2 processes", member(0, 3)], 3),
    ],
)
def test_lightnings_wait_for_its_processes_is_known(lines, size):
    assert f"Lightning is waiting for {size} processes" in hang_hint(lines)


@pytest.mark.parametrize(
    "lines",
    [
        [],
        ["epoch 1/2"],
        [member(1, 2)],  # A rank other than 0 may print nothing more in a healthy run.
        [member(0, 1)],
        [member(0, 2), member(1, 2), "-" * 100, "distributed_backend=gloo"],
        [member(0, 2), "All distributed processes registered. Starting with 2 processes"],
    ],
)
def test_other_silences_get_no_hint(lines):
    assert hang_hint(lines) is None
