import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import Cause, ReplicaStatus, State
from oarlock.core.blame import blame
from oarlock.core.error_patterns import HINTS

LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:547] Connection closed by peer [127.0.0.1]:4000"


def explain(*ends):
    """Each end is a worker's (time, exit code or state, log)."""
    replicas = [
        ReplicaStatus(
            name=f"worker-{index}",
            role="worker",
            index=index,
            state=how if isinstance(how, State) else State.FAILED if how else State.SUCCEEDED,
            exit_code=None if isinstance(how, State) else how,
            signal={134: "SIGABRT", 137: "SIGKILL"}.get(how),
            ended_at=1000 + time,
        )
        for index, (time, how, _) in enumerate(ends)
    ]
    return blame(replicas, lambda name: ends[int(name[-1])][2].splitlines())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", Cause.GPU_OUT_OF_MEMORY),
        ("torch.AcceleratorError: CUDA error: uncorrectable ECC error encountered", Cause.HARDWARE),
        ("RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution", Cause.HARDWARE),
        ("XlaRuntimeError: INTERNAL: CUDA_ERROR_ECC_UNCORRECTABLE", Cause.HARDWARE),
        ("Unable to determine the device handle for GPU 0000:3B:00.0: GPU is lost.", Cause.HARDWARE),
        ("RuntimeError: CUDA error: an illegal memory access was encountered", Cause.ERROR),
        ("numpy._core._exceptions._ArrayMemoryError: Unable to allocate 8 TiB", Cause.OUT_OF_MEMORY),
        ("[rank0]: torch.distributed.DistBackendError: NCCL error in: ProcessGroupNCCL.cpp:3356", Cause.NCCL),
        ("ncclInvalidUsage: Duplicate GPU detected\nncclUnhandledCudaError: Call to CUDA function failed.", Cause.NCCL),
        ("  what():  [enforce fail at gloo/transport/tcp/pair.cc:456] op.preamble.length <= op.nbytes", Cause.GLOO),
        ("torch.distributed.DistStoreError: Timed out after 3 seconds waiting for clients", Cause.TIMEOUT),
        ("OSError: [Errno 28] No space left on device", Cause.DISK_FULL),
        ("UserWarning: ModuleNotFoundError: No module named 'apex'\nKeyError: 'lr'", Cause.ERROR),
        ("ModuleNotFoundError: No module named 'apex'\nKeyError: 'lr'", Cause.ERROR),
        ("ModuleNotFoundError: No module named 'x'\ntorch.distributed.errors.ChildFailedError: ", Cause.MISSING_MODULE),
        (LOST, Cause.LOST_CONNECTION),
        (
            "  what():  [gloo/pair.cc:584] TIMEOUT self_rank = 0\nFatalError: `Process abort signal` is detected",
            Cause.TIMEOUT,
        ),
    ],
)
def test_the_latest_error_in_the_log_names_the_cause(line, cause):
    assert explain((0, 1, f"epoch=1\n{line}\nbye")).cause is cause


def test_every_cause_has_advice():
    assert [cause for cause in Cause if cause not in HINTS] == [], "add it to HINTS in core/error_patterns.py"


@given(st.permutations(range(4)))
def test_the_order_of_exits_does_not_move_the_blame(times):
    logs = [(1, LOST), (134, LOST), (1, "ValueError: bad batch"), (1, LOST)]
    failure = explain(*((time, *each) for time, each in zip(times, logs, strict=True)))
    assert (failure.replica, set(failure.casualties)) == ("worker-2", {"worker-0", "worker-1", "worker-3"})


def test_of_two_own_errors_the_first_is_named():
    assert explain((2, 1, "KeyError: 1"), (1, 1, "KeyError: 2")).replica == "worker-1"


def test_a_kill_is_not_explained_by_an_old_error_in_the_log():
    assert explain((0, 137, "KeyError: 'handled'")).cause is Cause.SIGNAL


def test_a_loss_that_an_elastic_job_outlived_is_not_blamed():
    assert explain((0, 137, ""), (3600, 1, "ValueError: later")).replica == "worker-1"


def test_a_rank_that_left_early_is_named():
    failure = explain((1, 1, LOST), (0, 0, "done"))
    assert (failure.replica, failure.cause) == ("worker-1", Cause.LEFT_EARLY)


def test_being_stopped_is_no_fault():
    stopped = "torch.distributed.elastic.multiprocessing.api.SignalException: Process 7 got signal: 15"
    assert explain((0, 1, LOST), (1, State.STOPPED, stopped)).replica == "worker-0"


@given(st.lists(st.tuples(st.integers(0, 99), st.sampled_from([0, 1, 127, 137, State.STOPPED]), st.text()), max_size=4))
def test_any_logs_give_a_failure_that_is_safe_to_print(others):
    failure = explain((5, 1, "\x1b[2J"), *others)
    assert failure.message.startswith(failure.replica)
    assert "\x1b" not in failure.message + "".join(failure.last_lines)
