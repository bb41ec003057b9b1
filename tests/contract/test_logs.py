from datetime import UTC, datetime

import pytest

from oarlock import InvalidInputError
from tests.support import PATIENCE


def test_following_at_once_waits_for_the_replica_and_ends_with_the_job(site):
    """sdk#182"""
    job = site.submit("seq 3; sleep 1; seq 4 20000; printf unfinished")
    assert [line.text for line in job.logs(follow=True)] == [*map(str, range(1, 20001)), "unfinished"]


def test_following_goes_on_through_retries(site):
    job = site.submit('echo "try $OARLOCK_ATTEMPT"; exit 1', run={"retry": 2})
    assert [(line.attempt, line.text) for line in job.logs(follow=True, attempt=1)] == [
        (1, "try 1"),
        (2, "try 2"),
        (3, "try 3"),
    ]


def test_all_replicas_are_interleaved_by_time(site):
    def turn(number):
        before = f'until [ -e "$OARLOCK_OUTPUT_DIR/{number - 1}" ]; do sleep 0.05; done; ' if number > 1 else ""
        return f'{before}echo {number}; sleep 0.5; touch "$OARLOCK_OUTPUT_DIR/{number}"; '

    site.run(master=turn(1) + turn(3), worker=turn(2) + turn(4))
    lines = [(line.replica, line.text) for line in site.client.logs("job", all=True)]
    assert lines == [("master-0", "1"), ("worker-0", "2"), ("master-0", "3"), ("worker-0", "4")]


def test_one_replica_is_chosen_by_its_short_or_full_name(site):
    site.run("echo $OARLOCK_REPLICA; echo error >&2", master=1, worker=2)
    assert sorted(site.lines()) == ["error", "master-0"]
    assert site.lines("worker-1") == site.lines("job-worker-1") != site.lines("worker")
    with pytest.raises(InvalidInputError, match=r"no replica 'worker-2'. Use master-0, worker-0 or worker-1"):
        site.lines("worker-2")
    with pytest.raises(InvalidInputError, match="no attempt 2"):
        site.lines(attempt=2)


def test_tail_and_since(site):
    job = site.submit("echo a; echo b; sleep 2; echo c; echo d")
    job.wait(timeout=PATIENCE)
    assert [site.lines(tail=number) for number in (0, 1, 3, 9)] == [[], ["d"], ["b", "c", "d"], ["a", "b", "c", "d"]]
    pause = datetime.fromtimestamp(list(job.logs())[2].time - 0.2, UTC)
    assert site.lines(since=pause) == ["c", "d"]
    assert site.lines(since=pause, tail=1) == ["d"]
    assert site.lines(since="1h") == ["a", "b", "c", "d"]
    assert site.lines(since=datetime(2999, 1, 1, tzinfo=UTC)) == []


def test_writing_to_dev_stderr_erases_nothing(site):
    site.run("echo one; sleep 0.2; echo two > /dev/stderr; sleep 0.2; echo three > /dev/stdout")
    assert site.lines() == ["one", "two", "three"]
