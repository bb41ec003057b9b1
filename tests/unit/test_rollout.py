import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock.backends.kubernetes.serving.split import replicas_for
from oarlock.core.rollout import Replica, Wanted, step


def replicas(text):
    """`1+` is a ready replica of revision 1, `1-` one that is not ready, and `1x` one that is retiring."""
    return [
        Replica(f"{at}:{word}", int(word[0]), word[1] == "+", word[1] == "x") for at, word in enumerate(text.split())
    ]


@pytest.mark.parametrize(
    ("wanted", "present", "start", "retire"),
    [
        (Wanted(1, 2), "", [1, 1], []),
        (Wanted(1, 2, 1), "1+", [1], []),
        (Wanted(1, 1, 1), "1- 1+", [], ["0:1-"]),
        (Wanted(1, 0, 1), "1+ 1x", [], ["0:1+"]),
        (Wanted(2, 2, 1), "1+ 1+", [2, 2], []),
        (Wanted(2, 2, 1), "1+ 1+ 2+ 2-", [], ["1:1+"]),
        (Wanted(2, 2, 1), "1+ 2- 2-", [1], []),  # An old replica has crashed, while the new ones are never ready.
        (Wanted(3, 1, 1), "1+ 2-", [3], ["1:2-"]),
        (Wanted(2, 1, None), "1-", [2], ["0:1-"]),
        (Wanted(2, 2, 1, max_unavailable=1), "1+ 1+", [2, 2], ["1:1+"]),
        (Wanted(2, 1, 1, is_exclusive=True), "1+", [], ["0:1+"]),
        (Wanted(2, 1, 1, is_exclusive=True), "1x", [], []),
        (Wanted(2, 1, 1, is_exclusive=True), "", [2], []),
    ],
)
def test_what_starts_and_what_retires(wanted, present, start, retire):
    assert step(wanted, replicas(present)) == (start, retire)


@given(st.integers(0, 5), st.lists(st.sampled_from([f"{revision}{state}" for revision in "123" for state in "+-x"])))
def test_no_step_leaves_fewer_ready_than_are_wanted(count, words):
    present = replicas(" ".join(words))
    _, retire = step(Wanted(3, count, 1), present)
    ready = [each for each in present if each.is_ready]
    assert len([each for each in ready if each.name not in retire]) == min(count, len(ready))


@pytest.mark.parametrize(
    ("weights", "total", "counts"),
    [
        ([50, 50], 2, [1, 1]),
        ([90, 10], 2, [1, 1]),
        ([90, 10], 10, [9, 1]),
        ([100, 0], 3, [3, 0]),
        ([34, 33, 33], 0, [1, 1, 1]),
    ],
)
def test_replicas_follow_the_weights(weights, total, counts):
    assert replicas_for(weights, total) == counts
