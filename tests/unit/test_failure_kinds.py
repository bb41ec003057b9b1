"""The table of kinds of failure."""

import re

import pytest

from oarlock.builders.flags import job_flags
from oarlock.core.error_patterns import HINTS, LOST_CONNECTION, find_complaint, find_errors
from oarlock.core.failures.table import KINDS, look_up
from oarlock.core.states import Cause
from tests.failure_logs import KIND_EXAMPLES


def kind_of(log):
    lines = log.split("\n")
    return (next(find_errors(lines), None) or find_complaint(lines)).kind


def test_every_kind_has_a_name_of_its_own_and_an_example():
    assert sorted(kind.name for kind in KINDS) == sorted(KIND_EXAMPLES), "see tests/data/failures/kinds.json"


def test_a_hundred_kinds_have_a_public_report():
    sources = [each["source"] for each in KIND_EXAMPLES.values() if "source" in each]
    assert len(set(sources)) >= 100
    assert [url for url in sources if not re.fullmatch(r"https://github\.com/[^/]+/[^/]+/(issues|pull)/\d+", url)] == []


@pytest.mark.parametrize("name", KIND_EXAMPLES)
def test_an_example_is_of_its_kind(name):
    assert kind_of(KIND_EXAMPLES[name]["example"]) == name


def test_no_phrase_is_hidden_by_an_earlier_kind():
    phrases = [(kind, phrase) for kind in KINDS if not kind.regex for phrase in kind.phrases.split("|")]
    assert [phrase for kind, phrase in phrases if (match := look_up(phrase)) is None or match.kind is not kind] == []


def test_advice_names_only_flags_that_exist():
    known = {name for flag in job_flags() for name in (flag.name, *flag.flag.names.split())}
    advice = " ".join([*(kind.advice for kind in KINDS), *HINTS.values()])
    named = set(re.findall(r"--[a-zA-Z][\w-]*", advice))
    assert len(named) > 20 and named - known == set()


def test_a_pods_script_and_the_table_agree_on_what_a_lost_connection_is():
    samples = [*re.sub(r"\\|\((\w+)\|[\w|]+\)|\(\w+ \)\?", r"\1", LOST_CONNECTION).replace("exit", "exited").split("|")]
    assert len(samples) > 15
    assert [
        each for each in samples if not (match := look_up(each)) or match.kind.cause is not Cause.LOST_CONNECTION
    ] == []


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("ValueError: the loss is nanoseconds late", ""),
        ("ValueError: expected 429 rows, not 401", ""),
        ("KeyError: 'rank'", ""),
        ("KeyError: 'Q_WEIGHT'", ""),
        ("TypeError: argument of type 'NoneType' is not iterable", ""),
        ("IndexError: list index out of range", ""),
        ("IndexError: index 7 is out of bounds for axis 0 with size 7", ""),
        ("RuntimeError: the agent was killed by the dragon", ""),
        ("ValueError: column 'a' not found", ""),
        ("ValueError: invalid option 'fast'", ""),
        ("RuntimeError: the feature is unavailable", ""),
        ("AttributeError: 'Net' object has no attribute 'module'", ""),
        ('Exception in thread "main" a.AnalysisException: in query: could not find column', ""),
        ("triton.OutOfResources: out of resource: shared memory, Required: 131072\nRuntimeError: no config", ""),
        ("OSError: [Errno 16] Device or resource busy: '/mnt/nfs/out'", ""),
        ("ImportError: libgomp.so.1: cannot allocate memory in static TLS block", "static-tls"),
        ("torch._dynamo.exc.BackendCompilerFailed: RuntimeError: Failed to find C compiler.", "no-compiler"),
        ("RuntimeError: CUDA error: an illegal instruction was encountered", "kernel-fault"),
        (
            "RuntimeError: CUDA error: misaligned address\nCompile so as to enable device-side assertions.",
            "kernel-fault",
        ),
        (
            "RuntimeError: DefaultCPUAllocator: can't allocate memory. If CUDA is out of memory, use tiles",
            "out-of-memory",
        ),
        ("RuntimeError: unable to write to file </torch_1_2_0>: No space left on device (28)", "shared-memory"),
        ("FileNotFoundError: [Errno 2] No such file or directory: '/data/shm/oom.csv'", "missing-file"),
        ("FileNotFoundError: [Errno 2] No such file or directory: '/home/a/.cache/x'", "missing-file"),
        ("bash: line 1: /data/out.log: Permission denied", "permission-denied"),
        ("RuntimeError: DataLoader worker (pid 2) is killed by signal: Segmentation fault.", "crash"),
        ("RuntimeError: DataLoader worker (pid 2) is killed by signal: Terminated.", "told-to-stop"),
        (
            "requests.exceptions.ReadTimeout: HTTPSConnectionPool(host='a.test'): Read timed out.\nTimeoutError: a",
            "timeout",
        ),
        ("urllib3.exceptions.ReadTimeoutError: HTTPSConnectionPool(host='a.test'): Read timed out.", "download-failed"),
        ("requests.exceptions.SSLError: Max retries exceeded with url: /a (CERTIFICATE_VERIFY_FAILED)", "certificate"),
        ("torch.distributed.DistBackendError: NCCL error: remote process exited", "lost-connection"),
        ("AttributeError: module 'numpy' has no attribute 'float'.", "numpy-abi"),
        ("ImportError: cannot import name 'a' from 'b' (most likely due to a circular import)", "circular-import"),
        ("_pickle.UnpicklingError: invalid load key, '<'.", "corrupt-checkpoint"),
        (
            'RuntimeError: Error(s) in loading state_dict for A:\n\tMissing key(s) in state_dict: "a.module.b"',
            "checkpoint-keys",
        ),
    ],
)
def test_near_misses(line, kind):
    assert kind_of(line) == kind
