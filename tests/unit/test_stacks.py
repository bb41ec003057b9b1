"""Grouping stacks, naming the odd process, and blaming a hang."""

import base64
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import Cause, ReplicaStatus, State
from oarlock.client.stacks import busy_helpers
from oarlock.core import hangs, stacks
from oarlock.core.records import encode
from oarlock.core.stack_groups import REPORT_PREFIX, Frame
from oarlock.core.stacks import Process
from oarlock.runtime.scripts.take_stacks import report


def stack(*frames):
    """Each frame is `file:line:function`, the innermost first. A file that starts with a slash is the job's own."""
    parts = (frame.split(":") for frame in frames)
    return tuple(Frame(function, file, int(line), not file.startswith("/")) for file, line, function in parts)


MAIN, C10D = "/w/train.py:90:<module>", "torch/distributed/distributed_c10d.py"
FETCH = stack("/w/data.py:41:fetch_batch", MAIN)
DOWNLOAD = stack("ssl.py:1:read", "urllib3/response.py:7:stream", *("/w/data.py:41:fetch_batch", MAIN))
REDUCE = stack(f"{C10D}:5:all_reduce", "torch/distributed/c10d_logger.py:8:wrapper", "/w/train.py:12:step", MAIN)
REDUCE_AS_LEAD = (*REDUCE[:-1], *stack("lightning/launchers.py:3:launch", MAIN))
BARRIER = stack(f"{C10D}:9:barrier", "/w/train.py:30:save", MAIN)
ITEM = stack("/w/train.py:14:step", MAIN)
BACKWARD = stack("torch/autograd/__init__.py:3:backward", "/w/train.py:11:step", MAIN)
LOADER = stack("selectors.py:4:select", "torch/utils/data/_utils/worker.py:3:_worker_loop", *("/w/data.py:9:go", MAIN))
TORCHRUN = stack("torch/distributed/elastic/api.py:1:_invoke_run", "torch/distributed/run.py:9:main")
EXITING = stack("threading.py:1:_shutdown")


def replicas_in(*places):
    """Each place is a stack, or a list with one for each process of the replica."""
    return {
        f"worker-{at}": [
            Process(pid, (str(at * 8 + pid), str(pid)), frames)
            for pid, frames in enumerate(place if isinstance(place, list) else [place])
        ]
        for at, place in enumerate(places)
    }


IN_FETCH = "in `fetch_batch` (data.py:41)"


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ([REDUCE, FETCH, *[REDUCE] * 62], f"worker-1 is {IN_FETCH}; the other 63 wait in `all_reduce`"),
        ([REDUCE, FETCH], f"worker-1 is {IN_FETCH}; worker-0 waits in `all_reduce`"),
        ([FETCH, FETCH, REDUCE], f"worker-0 and worker-1 are {IN_FETCH}; worker-2 waits in `all_reduce`"),
        ([REDUCE_AS_LEAD, FETCH, REDUCE], f"worker-1 is {IN_FETCH}; the other 2 wait in `all_reduce`"),
        ([REDUCE, DOWNLOAD], f"worker-1 is {IN_FETCH}, inside `stream`; worker-0 waits in `all_reduce`"),
        ([BARRIER, REDUCE, REDUCE], "worker-0 waits in `barrier` (train.py:30); the other 2 wait in `all_reduce`"),
        ([BARRIER, REDUCE], "worker-0 waits in `barrier` (train.py:30); worker-1 waits in `all_reduce` (train.py:12)"),
        ([BARRIER, REDUCE, FETCH], f"worker-2 is {IN_FETCH}; the other 2 wait in `barrier` and `all_reduce`"),
        ([ITEM, ITEM, FETCH], f"worker-2 is {IN_FETCH}; the other 2 are in `step` (train.py:14)"),
        ([BACKWARD, FETCH], f"worker-1 is {IN_FETCH}; worker-0 is in `step` (train.py:11), inside `backward`"),
        ([REDUCE, REDUCE], "all 2 processes wait in `all_reduce` (train.py:12)"),
        ([FETCH], f"worker-0 is {IN_FETCH}"),
        ([stack("torch/nn.py:1:<module>", MAIN)], "worker-0 is in `<module>` (train.py:90), importing torch/nn.py"),
        (
            [[TORCHRUN, REDUCE, REDUCE, LOADER], [TORCHRUN, REDUCE, FETCH, LOADER]],
            f"worker-1 (rank 10) is {IN_FETCH}; the other 3 wait in `all_reduce`",
        ),
        ([[TORCHRUN, REDUCE], [TORCHRUN, FETCH, LOADER]], f"worker-1 is {IN_FETCH}; worker-0 waits in `all_reduce`"),
        ([[TORCHRUN], [()]], None),
    ],
)
def test_the_headline_names_the_odd_process(places, expected):
    groups = stacks.group(replicas_in(*places))
    assert stacks.headline(groups) == expected
    assert stacks.headline(stacks.for_storing(groups)) == expected


def test_equal_stacks_are_one_group_and_the_odd_one_comes_first():
    groups = stacks.group(replicas_in([TORCHRUN, REDUCE], [TORCHRUN, FETCH], [TORCHRUN, REDUCE]))
    assert [(each.count, each.frames, each.purpose) for each in groups] == [
        (1, FETCH, "trains"),
        (2, REDUCE, "trains"),
        (3, TORCHRUN, "launches"),
    ]


def test_a_data_loader_that_holds_up_the_odd_replica_is_pointed_out_and_kept():
    reading = (*stack("/w/data.py:7:read_from_nfs"), *LOADER[1:])
    idle = [(*stack(f"selectors.py:{at}:select"), *LOADER[1:]) for at in range(9)]
    stored = stacks.for_storing(stacks.group(replicas_in([REDUCE, *idle], [FETCH, LOADER, reading], [REDUCE, LOADER])))
    assert stored[2].frames == reading
    (sentence,) = busy_helpers(stored)
    assert sentence.endswith("`read_from_nfs` (data.py:7): worker-1 (process 2).")


def test_a_server_is_never_the_odd_one():
    groups = stacks.group(replicas_in(FETCH, REDUCE, REDUCE), serving=["worker-0"])
    assert stacks.headline(groups) == "all 2 processes wait in `all_reduce` (train.py:12)"


def test_what_is_stored_is_bounded_and_keeps_the_odd_and_the_usual_group():
    deep = stack(*[f"{'d' * 150}.py:1:{'f' * 150}"] * 90)
    places = [(*stack(f"/w/data.py:{at}:fetch_batch"), *deep) for at in range(50)]
    stored = stacks.for_storing(stacks.group(replicas_in(*places, *[REDUCE] * 2000)))
    assert len(encode(stored)) < 40_000
    assert (stored[0].count, stored[-1].count, stored[-1].frames) == (1, 2000, REDUCE)
    assert stacks.name_processes(stored[-1], most=1) == "worker-50 and 1,999 more"


FRAMES = st.lists(st.tuples(*[st.text("abc/._", max_size=20)] * 2, st.integers(0, 9999), st.booleans()), max_size=5)


@given(st.dictionaries(st.integers(1, 2**22), FRAMES, max_size=5))
def test_a_report_is_read_back_as_it_was_written(frames_by_pid):
    text = report([{"pid": pid, "frames": frames} for pid, frames in frames_by_pid.items()])
    assert {each.pid: each.frames for each in stacks.read_report(f"noise\n{text}\nmore")} == {
        pid: tuple(Frame(*each) for each in frames) for pid, frames in frames_by_pid.items()
    }


JSON_PIECES = st.sampled_from(['[{"pid":', '"frames":', "[", "]", "}", ",", "1", '"a"', "null", "1e999", '"ranks":'])


@given(st.lists(JSON_PIECES).map("".join), st.text())
def test_any_text_gives_processes_or_none(content, junk):
    assert stacks.read_report(REPORT_PREFIX + junk) == []
    packed = base64.b64encode(zlib.compress(content.encode())).decode()
    assert all(isinstance(each, Process) for each in stacks.read_report(REPORT_PREFIX + packed))


def test_a_report_that_must_be_short_keeps_the_oldest_processes_and_their_inner_frames():
    def frames(pid):
        return [[f"f{hash((pid, at))}", "/w/a.py", at, False] for at in range(100)]

    text = report([{"pid": pid, "frames": frames(pid)} for pid in range(50, 0, -1)], 2000)
    kept = stacks.read_report(text)
    assert len(text) <= 2000 + len(REPORT_PREFIX)
    assert kept
    assert [each.pid for each in kept] == list(range(1, len(kept) + 1))
    assert [frame.line for frame in kept[0].frames] == list(range(25))


def test_control_codes_in_a_report_are_removed():
    (process,) = stacks.read_report(report([{"pid": 1, "frames": [["\x1b[2Jf", "a\x07.py", 1, False]]}]))
    assert str(process.frames[0]).isprintable()


TIMED_OUT = "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 5000ms for recv operation"
WATCHDOG = "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE)"
LOST = "RuntimeError: Connection closed by peer [127.0.0.1]:4242"


def explain(*replicas):
    """Each replica is its last line, or None if it had to be stopped, and then its processes' stacks."""
    statuses, tails = [], {}
    for at, (line, *_) in enumerate(replicas):
        state, code = (State.FAILED, 1) if line else (State.STOPPED, 143)
        statuses.append(ReplicaStatus(name=f"worker-{at}", role="worker", index=at, state=state, exit_code=code))
        statuses[-1].ended_at, tails[f"worker-{at}"] = 100.0 + at, [line or "step 3"]
    reports = replicas_in(*(places for _, *places in replicas))
    for status in (each for each in statuses if each.state is State.FAILED):
        reports[status.name] = [each._replace(has_ended=True) for each in reports[status.name]]
    return hangs.explain_failure(statuses, tails.__getitem__, lambda: reports)


NEVER = "never reached a collective call"


@pytest.mark.parametrize(
    ("replicas", "culprit", "message"),
    [
        (
            [[TIMED_OUT], [None, FETCH], [LOST]],
            "worker-1",
            f"worker-1 {NEVER}, and was {IN_FETCH}. worker-0 timed out waiting for it",
        ),
        ([[TIMED_OUT], [None, REDUCE], [None, FETCH]], "worker-2", f"worker-2 {NEVER}, and was {IN_FETCH}."),
        ([[WATCHDOG], [None, ITEM], [None, ITEM], [None, FETCH]], "worker-3", f"worker-3 {NEVER}, and was {IN_FETCH}"),
        ([[TIMED_OUT], [None], [TIMED_OUT]], "worker-1", f"worker-1 {NEVER}. worker-0 and worker-2 timed out"),
        ([[TIMED_OUT], [None], [None]], "worker-1", f"one or more of worker-1 and worker-2 {NEVER}"),
        ([[TIMED_OUT], [None, REDUCE], [None]], "worker-2", f"worker-2 {NEVER}. "),
        ([[TIMED_OUT], [None, BARRIER]], "worker-0", "worker-0 timed out"),
        ([[WATCHDOG, EXITING, FETCH, REDUCE]], "worker-0", f"worker-0 (rank 1) {NEVER}, and was {IN_FETCH}. Its peers"),
        ([[TIMED_OUT, EXITING, FETCH]], "worker-0", f"worker-0 (rank 1) {NEVER}"),
        ([[TIMED_OUT], [TIMED_OUT]], "worker-0", "worker-0 timed out"),
        ([["TimeoutError: no answer from the queue"], [None, FETCH]], "worker-0", "worker-0 timed out"),
    ],
)
def test_a_collectives_timeout_is_blamed_on_who_never_came(replicas, culprit, message):
    found = explain(*replicas)
    assert (found.cause, found.replica) == (Cause.TIMEOUT, culprit)
    assert found.message.startswith(message)


@pytest.mark.parametrize("its_stack", [[FETCH], []])
def test_a_replica_that_lost_its_connection_only_on_being_stopped_is_still_the_absent_one(its_stack):
    ends = [(State.STOPPED, LOST), (State.FAILED, TIMED_OUT), (State.FAILED, LOST)]
    statuses = [
        ReplicaStatus(name=f"worker-{at}", role="worker", index=at, state=state, exit_code=1, ended_at=100.0 - at)
        for at, (state, _) in enumerate(ends)
    ]
    found = hangs.explain_failure(statuses, lambda name: [ends[int(name[-1])][1]], lambda: replicas_in(its_stack))
    assert found.message.startswith(f"worker-0 {NEVER}{f', and was {IN_FETCH}' if its_stack else '.'}")
    assert found.casualties == ("worker-1", "worker-2")


def test_a_replicas_own_error_comes_before_a_peers_timeout():
    found = explain([TIMED_OUT], ["ValueError: bad batch"], [None, FETCH])
    assert (found.cause, found.replica) == (Cause.ERROR, "worker-1")


@pytest.mark.parametrize(
    ("places", "culprit"),
    [
        ([REDUCE, FETCH], "worker-1"),
        ([REDUCE, REDUCE], None),
        ([ITEM, FETCH], None),
        ([[], []], None),
        ([[]], "worker-0"),
    ],
)
def test_a_stall_blames_a_replica_only_if_it_stands_out(places, culprit):
    reports = replicas_in(*places)
    statuses = [ReplicaStatus(name=name, role="worker", index=0) for name in reports]
    found = hangs.explain_stall(statuses, lambda name: [f"of {name}"], reports, 600)
    assert (found.cause, found.replica, found.last_lines) == (Cause.STALLED, culprit, (f"of {culprit or 'worker-0'}",))
    assert found.message.startswith("no replica printed for 10m")
