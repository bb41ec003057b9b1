"""Group the stacks of a job's Python processes, and find the process that the others wait for."""

import base64
import json
import re
import sys
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from oarlock.core.stack_groups import REPORT_PREFIX, Frame, Purpose, StackGroup
from oarlock.core.text import join_words, printable, shorten

WITHOUT_HOOK = "it runs without Oarlock's hook, as it does with OARLOCK_STACKS=0 or if an older release started it"

_MAX_REPORT_BYTES = 4 * 2**20
_MAX_NAME_LENGTH = 160
_MAX_NAMED = 6
_STORED_GROUPS, _STORED_FRAMES, _STORED_PROCESSES = 6, 24, 64
# These match a frame, written as FILE:FUNCTION. A library's file is named from its package on.
_LAUNCHER = (
    r"(torch/distributed/(run|launch)|accelerate/commands/launch|deepspeed/launcher/\w+|"
    r"paddle/distributed/launch/main|horovod/runner/(launch|gloo_run|common/util/safe_shell_exec)|"
    r".*/(mpi_agent|remote_shell|elastic_hosts))\.py:|torch/multiprocessing/spawn\.py:join$"
)
_HELPER = (
    r".*/(data/_utils|dataloader)/worker\.py:_worker_loop|multiprocessing/(resource_tracker\.py:main|pool\.py:worker|"
    r"managers\.py:serve_forever)|concurrent/futures/process\.py:_process_worker|torch/_inductor/compile_worker/|"
    r"pyspark/daemon\.py:manager"
)
_COLLECTIVE = (
    r"(torch/distributed/distributed_c10d|paddle/distributed/(parallel|communication/\w+)|horovod/\w+/mpi_ops|"
    r"deepspeed/comm/comm|xgboost/collective|jax/experimental/multihost_utils|jax/_src/distributed)\.py:"
    r"\w*(reduce|gather|scatter|broadcast|barrier|all_?to_?all|send|recv|init|new_group|sync)\w*$"
)
_BACKWARD = r"torch/autograd/\w+\.py:backward$"  # Gradients are reduced in there, but it also just computes.


class Process(NamedTuple):
    """A Python process of a replica. It has no frames if it gave no stack."""

    pid: int
    ranks: Sequence[str] = ()
    """The values of the variables that may hold its rank."""
    frames: tuple[Frame, ...] = ()
    is_registered: bool = True
    has_ended: bool = False
    """Whether it left its stack behind when it was told to end."""


def read_report(text: str) -> list[Process]:
    """Return the processes in a replica's report. The job's own program may have written anything there."""
    line = next((line for line in text.splitlines() if line.startswith(REPORT_PREFIX)), "")
    try:
        content = zlib.decompressobj().decompress(base64.b64decode(line[len(REPORT_PREFIX) :]), _MAX_REPORT_BYTES)
        return [_process(each) for each in json.loads(content)]
    except (zlib.error, ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        return []


def _process(record: dict[str, Any]) -> Process:
    def text(value: object) -> str:
        return printable(str(value))[-_MAX_NAME_LENGTH:]

    frames = tuple(
        Frame(text(name), text(file), int(at), bool(is_library)) for name, file, at, is_library in record["frames"]
    )
    ranks = tuple(map(text, record.get("ranks", ())))
    return Process(int(record["pid"]), ranks, frames, bool(record.get("registered", True)), "ended" in record)


def group(reports: Mapping[str, Sequence[Process]], serving: Iterable[str] = ()) -> list[StackGroup]:
    """Group the processes of those replicas. The groups that train come first, and of those the odd ones."""
    names: dict[tuple[tuple[Frame, ...], Purpose], list[str]] = {}
    servers = set(serving)
    for replica, processes in reports.items():
        own_names = _trainer_names(replica, trainers(processes))
        for each in (each for each in processes if each.frames):
            name = own_names.get(each.pid, f"{replica} (process {each.pid})")
            names.setdefault((each.frames, "helps" if replica in servers else _purpose(each.frames)), []).append(name)
    groups = [StackGroup(tuple(each), len(each), *key) for key, each in names.items()]
    odd, usual = split(groups)
    order = {place_of(each): at for at, each in enumerate([*odd, *usual])}

    def position(each: StackGroup) -> int:
        return order[place_of(each)] if each.purpose == "trains" else len(order) + (not may_hold_up(each, odd or usual))

    return sorted(groups, key=position)


def may_hold_up(helpers: StackGroup, others: Sequence[StackGroup]) -> bool:
    """Return whether those are helpers in the job's own code, beside one of the others that is in no collective."""
    loop = _find(_HELPER, helpers.frames)
    if not loop or all(frame.is_library for frame in helpers.frames[: helpers.frames.index(loop)]):
        return False
    replicas = {replica_of(name) for each in others if not collective_of(each) for name in each.processes}
    return any(replica_of(name) in replicas for name in helpers.processes)


def trainers(processes: Sequence[Process]) -> list[Process]:
    return [each for each in processes if each.frames and _purpose(each.frames) == "trains"]


def _purpose(frames: Sequence[Frame]) -> Purpose:
    return "helps" if _find(_HELPER, frames) else "launches" if _find(_LAUNCHER, frames) else "trains"


def _find(pattern: str, frames: Sequence[Frame]) -> Frame | None:
    """Return the outermost frame that fits."""
    return next((each for each in reversed(frames) if re.match(pattern, f"{each.file}:{each.function}")), None)


def _trainer_names(replica: str, trainers: Sequence[Process]) -> dict[int, str]:
    if len(trainers) == 1 and not trainers[0].has_ended:  # Only one of several ranks leaves its stack behind.
        return {trainers[0].pid: replica}
    for at, title in enumerate(("rank", "local rank", "rank", "rank")):
        ranks = {each.pid: "".join(each.ranks[at : at + 1]) or "0" for each in trainers}
        if len(set(ranks.values())) == len(trainers):
            return {pid: f"{replica} ({title} {rank})" for pid, rank in ranks.items()}
    return {}


def replica_of(process: str) -> str:
    return process.partition(" ")[0]


def collective_of(group: StackGroup) -> str | None:
    """Return the name of the call in which the group waits for its peers, if it is in one."""
    frame = _find(_COLLECTIVE, group.frames)
    return frame.function if frame else None


def split(groups: Sequence[StackGroup]) -> tuple[list[StackGroup], list[StackGroup]]:
    """Merge the groups that train in one place, and return the odd ones, oddest first, and the usual ones.

    A GPU's collective calls return at once, so their ranks wait at some later line. Then only their number tells. If no
    place stands out, all count as odd.
    """
    places: dict[str, StackGroup] = {}
    for each in (each for each in groups if each.purpose == "trains"):
        known = places.get(place := place_of(each), replace(each, processes=(), count=0))
        places[place] = replace(known, processes=known.processes + each.processes, count=known.count + each.count)

    def weight(group: StackGroup) -> tuple[bool, int, bool]:
        return bool(collective_of(group)), group.count, bool(_find(_BACKWARD, group.frames))

    ranked = sorted(places.values(), key=weight)
    if len(ranked) > 1 and weight(ranked[-1]) == weight(ranked[-2]):
        others = [each for each in ranked if not collective_of(each)]
        return (others, ranked[len(others) :]) if others else (ranked, [])
    return ranked[:-1], ranked[-1:]


def place_of(group: StackGroup) -> str:
    """Return where the group is, in words that can follow "in": the innermost frame of the job's own code."""
    own = next((each for each in group.frames if not each.is_library), group.frames[0])
    line = f"({own.file.rpartition('/')[2]}:{own.line})"
    if collective := collective_of(group):
        return f"`{collective}` {line}"
    inner = next((each for each in group.frames if not _is_standard_library(each)), own)
    inside = f"importing {inner.file}" if inner.function == "<module>" else f"inside `{inner.function}`"
    return f"`{own.function}` {line}" + ("" if inner == own else f", {inside}")


def _is_standard_library(frame: Frame) -> bool:
    return frame.is_library and re.split(r"[/.]", frame.file)[0] in {*sys.stdlib_module_names, "<frozen importlib"}


def headline(groups: Sequence[StackGroup]) -> str | None:
    """Return a sentence, without its full stop, that says where the processes that train are."""
    odd, usual = split(groups)
    if not odd and not usual:
        return None
    parts = [f"{name_processes(each, most=3)} {_verb(each, each.count)} in {place_of(each)}" for each in odd[:3]]
    if rest := sum(each.count for each in odd[3:]):
        parts.append(f"{rest:,} more {'is' if rest == 1 else 'are'} elsewhere")
    if count := sum(each.count for each in usual):
        who = usual[0].processes[0] if count == 1 else f"the other {count:,}" if odd else f"all {count:,} processes"
        calls = dict.fromkeys(f"`{collective_of(each)}`" for each in usual)
        where = join_words(calls, most=3) if odd and collective_of(usual[0]) else place_of(usual[0])
        parts.append(f"{who} {_verb(usual[0], count)} in {where}")
    return shorten("; ".join(parts), 400)


def _verb(group: StackGroup, count: int) -> str:
    one, many = ("waits", "wait") if collective_of(group) else ("is", "are")
    return one if count == 1 else many


def name_processes(group: StackGroup, most: int = _MAX_NAMED) -> str:
    named = group.processes[:most]
    return join_words([*named, f"{group.count - len(named):,} more"] if group.count > len(named) else named)


def for_storing(groups: Sequence[StackGroup]) -> tuple[StackGroup, ...]:
    """Return as much of the groups as a failure has room for. The usual group is kept, and the job's own frames."""
    usual = [place_of(each) for each in split(groups)[1]]
    first_usual = [each for each in groups if each.purpose == "trains" and place_of(each) in usual][:1]
    kept = [*first_usual, *(each for each in groups if each not in first_usual)][:_STORED_GROUPS]

    def cut(group: StackGroup) -> StackGroup:
        inner = _STORED_FRAMES // 2
        outer = [each for each in group.frames[inner:] if not each.is_library or len(group.frames) <= _STORED_FRAMES]
        frames = (*group.frames[:inner], *outer[:inner])
        return replace(group, processes=group.processes[:_STORED_PROCESSES], frames=frames)

    return tuple(cut(each) for each in groups if each in kept)
