"""Finding the error that a failure began with, among all that a replica printed. The logs are model-written."""

import random
import re
import subprocess
import sys
import time

import pytest

from oarlock import Cause
from oarlock.core.blame import DEEP_LINES, TAIL_LINES, find_buried_error
from oarlock.core.error_patterns import find_errors
from oarlock.core.failures.table import KINDS
from tests.failure_logs import (
    CASES,
    CAUSE,
    CONTEXT,
    KIND_EXAMPLES,
    LOST,
    STEPS,
    UNSEEN,
    blame_logs,
    buried,
    torchrun,
    traceback,
)

BUG = "ValueError: bad batch"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
WATCHDOG = "[rank0]:[E312 09:14:01.9 ProcessGroupNCCL.cpp:616] [Rank 0] Watchdog caught collective operation timeout"
HARMLESS = "df: /root/.triton/autotune: No such file or directory"
IN_WORKER = "ValueError: Caught ValueError in DataLoader worker process 0.\nOriginal "
SPAWNED = "torch.multiprocessing.spawn.ProcessRaisedException: \n\n-- Process 1 terminated with the following error:\n"
SUBPROCESS = traceback("subprocess.CalledProcessError: Command '['python', 'a.py']' returned non-zero exit status 1.")
JAVA_FRAMES = "\n\tat org.apache.spark.Task.run(Task.scala:141)\n\t... 9 more\n"
SPARK_TASK = (
    "org.apache.spark.SparkException: Job aborted due to stage failure: Task 0 in stage 1.0 failed 4 times, most "
    "recent failure: Lost task 0.3 in stage 1.0 (TID 7) (192.0.2.7 executor 1): "
)
PY4J = traceback(f"py4j.protocol.Py4JJavaError: An error occurred while calling o84.count.\n: {SPARK_TASK}")

# Each takes the last line of a traceback, and returns the log in which something wraps that error.
WRAPPERS = {
    "torchrun": lambda error: traceback(error, "[rank1]: ") + torchrun(),
    "torchrun, peers first": lambda error: (
        f"{traceback(LOST, '[rank0]: ')}\n{traceback(error, '[rank1]: ')}{torchrun()}"
    ),
    "torchrun, no prefixes": lambda error: f"{traceback(error)}\n{traceback(LOST)}{torchrun()}",
    "torchrun, recorded": lambda error: torchrun(said=traceback(error, "  ").lstrip()),
    "torchrun, tee": lambda error: traceback(error, "[default1]:[rank1]: ") + torchrun(),
    "torchrun, peers time out": lambda error: f"{traceback(error, '[rank1]: ')}\n{WATCHDOG}{torchrun(-6)}",
    "torchrun, peers go on": lambda error: (
        f"{traceback(error, '[rank1]: ')}\n{STEPS}\n{traceback(LOST, '[rank0]: ')}{torchrun()}"
    ),
    "accelerate": lambda error: f"{traceback(error)}\n{SUBPROCESS}",
    "deepspeed": lambda error: (
        f"{traceback(error, 'worker-1: ')}\n"
        "[2026-03-12 09:14:00,960] [INFO] [launch.py:319:sigkill_handler] Killing subprocess 70\n"
        "[2026-03-12 09:14:09,101] [ERROR] [launch.py:325:sigkill_handler] ['python'] exits with return code = 1"
    ),
    "spawn": lambda error: traceback(SPAWNED + traceback(error)),
    "data loader": lambda error: traceback(IN_WORKER + traceback(error)),
    "process pool": lambda error: (
        f'concurrent.futures.process._RemoteTraceback: \n"""\n{traceback(error)}\n"""{CAUSE}{traceback(error)}'
    ),
    "ray": lambda error: (
        traceback("ray.exceptions.RayTaskError(ValueError): \x1b[36mray::fit()\x1b[39m (pid=7, ip=192.0.2.1)")
        + f'\n  File "a.py", line 1, in fit\n    step()\n{error}{CAUSE}'
        + traceback("ray.train.base_trainer.TrainingFailedError: The Ray Train run failed.")
    ),
    "ray worker": lambda error: traceback(error, "\x1b[36m(RayTrainWorker pid=7, ip=192.0.2.1)\x1b[0m "),
    "vllm": lambda error: (
        traceback(error, "(EngineCore_0 pid=7) ERROR 03-12 09:14:01 [core.py:708] ")
        + "\n"
        + traceback("RuntimeError: Engine core initialization failed. See root cause above.")
    ),
    "hydra": lambda error: (
        f"Error executing job with overrides: []\n{traceback(error)}{CAUSE}"
        + traceback("hydra.errors.InstantiationException: Error in call to target 'a.Net':\nfull_key: model")
    ),
    "pyspark": lambda error: (
        f"{PY4J}org.apache.spark.api.python.PythonException: {traceback(error)}{JAVA_FRAMES}"
        f"Caused by: org.apache.spark.api.python.PythonException: {traceback(error)}{JAVA_FRAMES}"
        "26/03/12 09:14:07 INFO SparkContext: Invoking stop() from shutdown hook"
    ),
    "mpi": lambda error: (
        traceback(error, "[1,3]<stderr>:") + "\nPrimary job  terminated normally, but 1 process returned"
    ),
    "srun": lambda error: traceback(error, " 3: "),
    "timestamps": lambda error: traceback(error, "2026-03-12T09:14:01.123456789Z "),
    "exception group": lambda error: (
        "  + Exception Group Traceback (most recent call last):\n"
        "  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)\n"
        f"  +-+---------------- 1 ----------------\n{traceback(error, '    | ')}\n    +{'-' * 36}"
    ),
    "rich": lambda error: (
        "╭──── Traceback (most recent call last) ────╮\n│ a.py:9 in step │\n"
        f"│   9 │ raise MemoryError('no space left on device') │\n╰────╯\n\x1b[1;91m{error}\x1b[0m"
    ),
    "behind a bar": lambda error: f" 3%|▍ | 1/38 [00:01<01:57, 1.1s/it]\r 4%|▍ | 2/38 [00:02<01:57, 1.1s/it]{error}",
    "interleaved": lambda error: "\n".join(
        line
        for pair in zip(
            *(traceback(*each).split("\n") for each in [(error, "[rank1]: "), (LOST, "[rank0]: ")]), strict=True
        )
        for line in pair
    ),
    "failed clean-up": lambda error: traceback(error) + CONTEXT + traceback(LOST),
    "destructor": lambda error: (
        f"{traceback(error)}\nException ignored in: <function Engine.__del__ at 0x7f>\n"
        + traceback("KeyError: 'a'")
        + CONTEXT
        + traceback("ImportError: sys.meta_path is None, Python is likely shutting down")
    ),
    "atexit": lambda error: f"{traceback(error)}\nError in atexit._run_exitfuncs:\n{traceback('OSError: closed')}",
    "resource tracker": lambda error: (
        f"{traceback(error)}\n"
        + traceback("KeyError: '/psm_1'").replace("/app/train", "multiprocessing/resource_tracker")
    ),
    "thread": lambda error: f"{traceback(error)}\nException in thread Thread-2:\n{traceback('OSError: closed')}",
    "crash at exit": lambda error: f"{traceback(error)}\nSegmentation fault (core dumped)",
    "script goes on": lambda error: f"{traceback(error)}\ncp: cannot stat 'model.pt': No such file or directory",
    "tracker's summary": lambda error: (
        traceback(error) + "".join(f"\nwandb: {name} 1" for name in ["epoch", "step", "loss"] * 3) + f"\n{HARMLESS}"
    ),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize(("error", "cause"), [(BUG, Cause.ERROR), (OOM, Cause.GPU_OUT_OF_MEMORY)], ids=["bug", "oom"])
def test_the_root_error_is_unwrapped_and_its_replica_is_blamed(wrap, error, cause):
    failure = blame_logs(traceback(LOST), wrap(error))
    assert (failure.replica, failure.cause, failure.casualties) == ("worker-1", cause, ("worker-0",))
    assert failure.message.partition("1: ")[2].startswith(error) or failure.message.endswith(f"): {error}")
    assert any(error in line for line in failure.last_lines)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_first_line_names_the_cause_and_the_advice_fits(case):
    failure = blame_logs(case["log"], code=case["exit"])
    assert re.search(case["cause"], failure.message, re.IGNORECASE)
    assert re.search(case["advice"] or ".", failure.hint, re.IGNORECASE)


@pytest.mark.parametrize(
    ("log", "said", "advice"),
    [
        (traceback("KeyError: 'a'") + CAUSE + traceback(BUG), f"KeyError: 'a' (then {BUG})", "Fix the error"),
        (traceback("ModuleNotFoundError: No module named 'apex'") + CONTEXT + traceback(BUG), f": {BUG}", "Fix the"),
        (traceback(OOM) + CONTEXT + traceback("AttributeError: no writer"), OOM, "smaller batches"),
        (traceback("_queue.Empty") + CONTEXT + traceback(BUG), f": {BUG}", "Fix the error"),
        (traceback("AssertionError"), "AssertionError in: loss = model(batch)", "Fix the error"),
        (traceback("app.Refusal: not today"), "app.Refusal: not today", "Fix the error"),
        (traceback("XGBoostError: [09:14:01] data.cc:1: \nthe labels are odd"), "the labels are odd", "Fix the error"),
        (
            traceback("tensorflow.InvalidArgumentError: Graph execution error:\n\nDetected at node a defined at:")
            + '\n  File "a.py", line 1, in fit\n\nIncompatible shapes: [2] vs. [3]\n\t [[{{node a}}]]',
            "Graph execution error: Incompatible shapes",
            "shapes",
        ),
        (f"{PY4J}java.lang.NumberFormatException: For input string: a{JAVA_FRAMES}", "For input string: a", "Fix"),
        (
            f'Exception in thread "main" a.JobException: failed{JAVA_FRAMES}Caused by: a.ParseException: row 7',
            "a.ParseException: row 7 (then",
            "Fix the error",
        ),
        (f"RuntimeError: {'very ' * 80}long: No space left on device", "No space left on device", "disk space"),
        ("terminate called after throwing an instance of 'std::logic_error'\n  what():  odd", ": odd", "Fix the error"),
        ("terminate called after throwing an instance of 'std::bad_alloc'", "bad_alloc", "--memory"),
        ("F0312 09:14:01.1 41 shape.cc:9] Check failed: size > 0", "Check failed: size > 0", "Fix the error"),
        ("Usage: a.py [OPTIONS]\n\nError: No such option: --lr", "No such option: --lr", "flags"),
        ("╭─ Error ─────╮\n│ Missing option '--data'. │\n╰─────╯", "Missing option '--data'.", "flags"),
        ("./a: error while loading shared libraries: libx.so.1: cannot open", "libx.so.1", "LD_LIBRARY_PATH"),
        ("run.sh: line 3:    71 Killed                  python a.py", "Killed", "--memory"),
        (
            f"{HARMLESS}\n{traceback(LOST, '[rank0]: ')}{torchrun(-9, 'Signal 9 (SIGKILL) received')}",
            "SIGKILL",
            "--memory",
        ),
        (f"{HARMLESS}\n{traceback(LOST, '[rank0]: ')}{torchrun(-11)}", "killed by SIGSEGV", "PYTHONFAULTHANDLER"),
        (torchrun(-7, "Signal 7 (SIGBUS) received by PID 69"), "SIGBUS", "--share-memory"),
        (f"{HARMLESS}\n{traceback('RuntimeError: CUDA error: device-side assert triggered')}", "assert", "BLOCKING"),
        (f"{traceback('ImportError: no apex')}\nFalling back to torch\nLoss is nan", "Loss is nan", "learning rate"),
        (f"{traceback('OSError: handled')}\n{STEPS}\nLoss is nan, stopping", "Loss is nan", "learning rate"),
        ("2026-03-12 09:14:01,100 - INFO - Loss is NaN, stopping", "Loss is NaN", "learning rate"),
        (f"{STEPS}\nstep 8 loss=nan", "loss=nan", "learning rate"),
        (
            f"{HARMLESS}\n{STEPS}\nERROR:root:the shard list is odd{torchrun()}",
            "the shard list is odd",
            "Fix the error",
        ),
        (torchrun(), "failed (exitcode: 1) local_rank: 1", "Fix the error"),
        (
            traceback("RuntimeError: \n  The setup is odd. To see more, run:\n  a --check"),
            "The setup is odd",
            "Fix the",
        ),
        (KIND_EXAMPLES["label-range"]["example"], "failed. (then RuntimeError: CUDA error: device-side", "A label"),
        ("2026-03-12 09:14:01 ShardError: [7] is odd\n2026-03-12 09:14:02 bye", "ShardError: [7] is odd", "Fix the"),
        (traceback("ValidationError: 1 validation error for C\nlr\n  Field required"), "lr: Field required", "schema"),
        (f"{traceback(BUG)}\n{traceback('RuntimeError: Training failed with exit code 1')}", BUG, "Fix the error"),
        (traceback("UnknownError: Graph execution error:\n\nNode: 'a/b'\nThe size is odd"), "The size is odd", "Fix"),
        (traceback("ValueError: Exception encountered when calling A.call().\n\nIt is odd"), "It is odd", "Fix"),
        ("starting\nThe size must be even", "The size must be even", "Fix the error"),
        (f"starting\n{SUBPROCESS}", "CalledProcessError", "Fix the error"),
    ],
)
def test_what_is_said_and_advised(log, said, advice):
    failure = blame_logs(log)
    assert said in failure.message and advice in failure.hint


@pytest.mark.parametrize(
    "log",
    [
        f"{STEPS}\nval error: 0.25\ntop-1 error rate 12.5%",
        f"CUDA out of memory in this batch\n{STEPS}",
        "CUDA out of memory, skipping the batch",
        "a.py:9: UserWarning: Failed to load image Python extension: undefined symbol: _ZN3c10",
        "2026-03-12 09:14:01.100200: W dso_loader.cc:64] libnvinfer.so.7: cannot open shared object file",
        "2026-03-12 09:14:01,100 - INFO - will stop if the loss is NaN",
        "[2026-03-12 09:14:01,100] [INFO] [a.py:1:f] Connection refused",
        "2026-03-12 09:14:01.100 | WARNING  | a:f:1 - Too many requests",
        "a:1:1 [0] NCCL INFO NET/Plugin: libnccl-net.so: cannot open shared object file: No such file or directory",
        "03/12/2026 09:14:01 - INFO - __main__ - Connection refused",
        "[Gloo] Rank 0 is connected to 1 peer ranks.",
        "step 9 val_acc: nan loss: 0.5",
        "the warm-up exited with code 0",
    ],
)
def test_harmless_lines_are_not_given_as_the_reason(log):
    assert blame_logs(log, code=3).message == "worker-0 exited with code 3"


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (f"{traceback('KeyError: 1')}\n{STEPS}\n{traceback(LOST, '[rank0]: ')}{torchrun()}", Cause.LOST_CONNECTION),
        (f"sh: 1: git: not found\n{traceback(LOST, '[rank0]: ')}{torchrun()}", Cause.LOST_CONNECTION),
        (f"{WATCHDOG}\n{traceback(LOST, '[rank1]: ')}{torchrun(-6, 'Signal 6 (SIGABRT) received')}", Cause.TIMEOUT),
        (
            traceback("RuntimeError: [gloo/a.cc:81] Timed out waiting 2000ms for recv operation to complete"),
            Cause.TIMEOUT,
        ),
        (traceback("RuntimeError: [Rank 0]: Ranks 1 failed to pass monitoredBarrier in 2000 ms"), Cause.TIMEOUT),
        (
            "terminate called after throwing an instance of 'gloo::IoException'\n" * 2
            + "  what():  [gloo/a.cc:81] Timed out waiting 2000ms for send operation to complete\n" * 2,
            Cause.TIMEOUT,
        ),
    ],
)
def test_a_replica_that_only_missed_its_peers_is_a_casualty(log, cause):
    assert next(find_errors(log.splitlines())).cause is cause
    assert blame_logs(log, BUG).casualties == ("worker-0",)


def test_of_ranks_with_errors_of_their_own_the_first_is_named():
    log = f"{traceback(BUG, '[rank3]: ')}\n{traceback('KeyError: 1', '[rank0]: ')}{torchrun()}"
    assert blame_logs(log).message.endswith(BUG)


@pytest.mark.parametrize(("code", "advice"), [(135, "--share-memory"), (132, "AVX"), (139, "PYTHONFAULTHANDLER")])
def test_a_crash_gets_its_signals_advice(code, advice):
    assert advice in blame_logs("", code=code).hint


def test_any_kind_is_found_in_any_wrapper_and_after_any_noise():
    chance, noise = random.Random(1), [STEPS, HARMLESS, "a.py:1: UserWarning: out of shared memory", "loading"]
    own = {kind.name for kind in KINDS if kind.cause not in (Cause.LOST_CONNECTION, Cause.TIMEOUT) and kind.weight < 3}
    raised = [name for name in sorted(own) if re.fullmatch(r"[\w.]+Error: .*", KIND_EXAMPLES[name]["example"])]
    assert len(raised) > 80
    for _ in range(600):
        name, wrapper = chance.choice(raised), chance.choice(list(WRAPPERS))
        log = "\n".join([*chance.choices(noise, k=3), WRAPPERS[wrapper](KIND_EXAMPLES[name]["example"])])
        alone = blame_logs(KIND_EXAMPLES[name]["example"])
        assert blame_logs(log).hint == alone.hint, (name, wrapper)


@pytest.mark.parametrize(
    "piece", [" ", "a.", "A", "[", "(a ", "-", "1", "sh: ", "it/s", "exec: ", "0: ", "Error", "a/"]
)
def test_long_odd_lines_are_read_quickly(piece):
    words = "not found permission denied killed nan loss keyerror syntax error"
    lines = [start + piece * (1900 // len(piece)) + words for start in ("", "Error: ", "sh: ", "2026-03-12 09:14:01 ")]
    began = time.process_time()
    blame_logs("\n".join(f"{line} {number}" for number in range(10) for line in lines))
    assert time.process_time() - began < 2


def test_only_the_first_few_logs_that_show_no_error_of_their_own_are_read_deeper():
    def search(logs):
        read = []

        def deep_tail(name):
            read.append(name)
            return logs[name].splitlines()[-DEEP_LINES:]

        return find_buried_error(logs, lambda name: logs[name].splitlines()[-TAIL_LINES:], deep_tail), read

    casualty, culprit = buried(LOST), "setting up\n" * 500 + buried(OOM)
    (name, count), read = search({"a": casualty, "b": culprit, "c": casualty})
    assert (name, read) == ("b", ["a", "b"])
    assert OOM in "".join(culprit.splitlines()[-count:]) and count < 600
    assert search({"a": traceback(BUG), "b": culprit}) == (None, [])
    found, read = search({str(index): casualty for index in range(1000)})
    assert (found, len(read)) == (None, 8)
    assert search({"a": f"{traceback(BUG)}\n{STEPS}\n{casualty}"})[0] is None  # It outlived that error.


def test_the_table_is_not_loaded_until_a_log_is_read():
    program = (
        "import sys, oarlock.backends.status, oarlock.client.diagnosis, oarlock.backends.kubernetes.jobs;"
        "print(*[name for name in sys.modules if name.startswith('oarlock.core.failures.')])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout == b"\n"


def test_the_goals_are_met_on_logs_that_no_kind_was_written_from():
    """Do not mend a miss here by its case, or these logs stop measuring anything."""
    found = [(case, blame_logs(case["log"], code=case["exit"])) for case in UNSEEN]
    causes = sum(bool(re.search(case["cause"], each.message, re.IGNORECASE)) for case, each in found)
    advice = sum(bool(re.search(case["advice"], each.hint, re.IGNORECASE)) for case, each in found)
    assert causes >= 0.95 * len(UNSEEN)
    assert advice >= 0.75 * len(UNSEEN)
