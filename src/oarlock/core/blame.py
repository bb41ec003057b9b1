"""Find the replica that an attempt's failure began with.

The order of exits is not enough. A replica that raises closes its connections at once but may take seconds
to exit, so the peers that merely lost it are often gone first.
"""

import re
import signal
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple, Protocol

from oarlock.core import failures
from oarlock.core.error_patterns import (
    DISRUPTION_HINTS,
    HINTS,
    ErrorMatch,
    failed_rank,
    find_complaint,
    find_errors,
    signal_hint,
)
from oarlock.core.stack_groups import StackGroup
from oarlock.core.states import Cause, Disruption, State, is_interruption
from oarlock.core.text import printable, shorten, without_secrets

TAIL_LINES = 200
"""This much of each log is read, since launchers and native stack traces bury the error under many lines."""
DEEP_LINES = 5000
"""This much is read of the few logs in which other ranks' tracebacks may have pushed the error further back."""

_MAX_DEEP_READS = 8
_TRACEBACK_LINES = 100
_SHOWN_LINES = 10
_MAX_LINE_LENGTH = 400
_NATIVE_FRAME = r" *(@ +0x[0-9a-f]+ |\[bt\] |frame #[0-9]+: |\tat [\w$./<>]+\(|\t\.\.\. [0-9]+ more|[-=]{60,}$)"
_RECENT_SECONDS = 30  # An elastic job may have outlived a failure that is older than this.
_SILENT_HINT = "Its last lines name no error that Oarlock knows. Look up what that exit code means to the program."
_CAUSED_BY_A_PEER = (Cause.LOST_CONNECTION, Cause.TIMEOUT)
_WITHOUT_CODE = {
    Cause.EVICTED: "was evicted",
    Cause.DELETED: "was deleted from outside",
    Cause.NODE_LOST: "lost {node}",
    Cause.REJECTED: "was rejected",
    Cause.SETUP: "failed before its command started",
}
_DISRUPTIONS = {
    Disruption.DRAIN: "was evicted as {node} was drained",
    Disruption.PREEMPTION: "was preempted",
    Disruption.QUEUE_PREEMPTION: "was preempted by its queue",
    Disruption.QUEUE_EVICTION: "was evicted by its queue",
    Disruption.DISK_PRESSURE: "was evicted, since {node} was short of disk space",
    Disruption.MEMORY_PRESSURE: "was evicted, since {node} was short of memory",
    Disruption.STORAGE_LIMIT: "was evicted for going over its own storage limit",
    Disruption.SHUTDOWN: "was ended as {node} shut down",
}
_SIGNAL_NAMES = {number.value: number.name for number in signal.Signals}
_WORDS = {
    Cause.OUT_OF_MEMORY: "ran out of memory",
    Cause.GPU_OUT_OF_MEMORY: "ran out of GPU memory",
    Cause.LOST_CONNECTION: "lost its connection",
    Cause.TIMEOUT: "timed out",
    Cause.HARDWARE: "had a hardware error",
}


class EndedReplica(Protocol):
    """The fields of a `ReplicaStatus`, or of a pod's run, that say how a replica ended."""

    state: State
    ended_at: float | None
    exit_code: int | None
    cause: Cause | None
    disruption: Disruption | None
    detail: str
    restarts: int
    node: str | None

    @property
    def name(self) -> str: ...
    @property
    def signal(self) -> str | None: ...


class Blame(NamedTuple):
    """The fields of a `Failure` that follow from the replicas and their logs. A cluster stores this as an array."""

    cause: Cause
    message: str
    hint: str
    replica: str | None
    exit_code: int | None
    signal: str | None
    last_lines: tuple[str, ...]
    casualties: tuple[str, ...]
    disruption: Disruption | None = None
    node: str | None = None
    stacks: tuple[StackGroup, ...] = ()


def blame(replicas: Sequence[EndedReplica], tail: Callable[[str], Sequence[str]]) -> Blame:
    """Explain an attempt in which at least one replica is `FAILED`. `tail` gives a replica's last lines."""
    ended = sorted((replica for replica in replicas if replica.ended_at), key=lambda each: each.ended_at or 0)
    tails = {replica.name: clean_lines(tail(replica.name)) for replica in ended}
    failed = [replica for replica in ended if replica.state is State.FAILED]
    logged = cache(lambda name: list(find_errors(tails[name])))
    errors = {replica.name: _error_of(replica, tails[replica.name], logged(replica.name)) for replica in failed}
    casualties = [replica for replica in failed if errors[replica.name].cause in _CAUSED_BY_A_PEER]

    found = _first_with_own_error(failed, casualties, errors) or _culprit_among_casualties(ended, failed[0], logged)
    culprit, error = found or (failed[0], errors[failed[0].name])
    return Blame(
        cause=error.cause,
        message=_describe(culprit, error, failed_rank(tails[culprit.name])),
        hint=error.hint,
        replica=culprit.name,
        exit_code=culprit.exit_code,
        signal=culprit.signal,
        last_lines=last_lines(tails[culprit.name], error.line if error.at is None else tails[culprit.name][error.at]),
        casualties=tuple(replica.name for replica in casualties if replica is not culprit),
        disruption=culprit.disruption,
        node=culprit.node,
    )


def find_buried_error(
    names: Iterable[str], tail: Callable[[str], Sequence[str]], deep_tail: Callable[[str], Sequence[str]]
) -> tuple[str, int] | None:
    """Look further back in the logs of the first few failed replicas, until one shows an error of its own.

    If that error lies before the log's `tail`, return the log's name and how many of its last lines hold the error with
    its traceback. `deep_tail` gives up to `DEEP_LINES` lines.
    """
    for name in islice(names, _MAX_DEEP_READS):
        if failures.root.own_error(clean_lines(short := tail(name))):
            return None
        if len(deep := deep_tail(name)) > len(short):
            numbered = [(at, clean) for at, line in enumerate(deep) for clean in clean_lines([line])]
            if found := failures.root.own_error([line for _, line in numbered]):
                return name, max(len(deep) - numbered[max(found.at - _TRACEBACK_LINES, 0)][0], len(short))
    return None


def signal_name(exit_code: int | None) -> str | None:
    """Return the signal that an exit code stands for. Shells and containers report one as 128 plus its number."""
    return _SIGNAL_NAMES.get((exit_code or 0) - 128)


def clean_lines(lines: Sequence[str]) -> list[str]:
    """Return the lines that are not empty, without control codes and secrets."""
    clean = (without_secrets(printable(_with_one_label(line[:4000]))).rstrip() for line in lines)
    return [line for line in clean if line]


def _with_one_label(line: str) -> str:
    """Mend a line that was printed in pieces, before each of which MPICH has put the rank, as horovodrun has it do."""
    if not (found := re.match(r"\[\d{1,4}\] ", line)):
        return line
    label, text = found[0], line[found.end() :]
    is_in_pieces = text.endswith(label) or f"{label}: " in text or re.match(rf"[\w.]+: {re.escape(label)}", text)
    return label + text.replace(label, "") if is_in_pieces else line


def last_lines(lines: Sequence[str], error: str = "") -> tuple[str, ...]:
    """Return the end of a log. If later output has buried the line `error`, the lines up to it come first."""
    lines = [line for line in clean_lines(lines) if not re.match(_NATIVE_FRAME, line)]
    shown = lines[-_SHOWN_LINES:]
    at = max((at for at, line in enumerate(lines) if error and line.endswith(error)), default=len(lines))
    if at < len(lines) - _SHOWN_LINES:
        shown = [*lines[: at + 1][-6:], "...", *lines[-3:]]
    return tuple(shorten(line, _MAX_LINE_LENGTH) for line in shown)


def describe_exit(replica: EndedReplica) -> str:
    if replica.exit_code is None:
        return "ended with an error"
    if replica.signal:
        return f"was killed by {replica.signal} (exit code {replica.exit_code})"
    return f"exited with code {replica.exit_code}"


def _error_of(replica: EndedReplica, lines: Sequence[str], logged: list[ErrorMatch]) -> ErrorMatch:
    if replica.cause:
        hint = DISRUPTION_HINTS[replica.disruption] if replica.disruption else HINTS[replica.cause]
        return ErrorMatch(replica.cause, replica.detail, hint)
    # Libraries abort when they lose a peer, and say so first. Any other signal is news of its own.
    if replica.signal in (None, "SIGABRT", "SIGPIPE") and logged:
        return logged[0]
    if replica.signal:
        return ErrorMatch(Cause.SIGNAL, "", signal_hint(replica.signal))
    if replica.exit_code in (126, 127):
        return ErrorMatch(Cause.MISSING_COMMAND, lines[-1] if lines else "", HINTS[Cause.MISSING_COMMAND])
    # An MPI launcher's report is full of alarming words, and already names the rank.
    complaint = find_complaint(lines) if failed_rank(lines) is None else None
    return complaint or ErrorMatch(Cause.ERROR, "", _SILENT_HINT)


def _first_with_own_error(
    failed: list[EndedReplica], casualties: list[EndedReplica], errors: dict[str, ErrorMatch]
) -> tuple[EndedReplica, ErrorMatch] | None:
    """Return the first replica that failed for a reason of its own."""
    own = [replica for replica in failed if replica not in casualties]
    recent = [replica for replica in own if (replica.ended_at or 0) >= (failed[-1].ended_at or 0) - _RECENT_SECONDS]
    # A lost node is noticed a minute late, so its peers' errors may have come first, whatever they say.
    taken_away = [replica for replica in recent if is_interruption(replica.cause, replica.disruption)]
    return next(((replica, errors[replica.name]) for replica in taken_away or recent or own), None)


def _culprit_among_casualties(
    ended: list[EndedReplica], first: EndedReplica, logged: Callable[[str], list[ErrorMatch]]
) -> tuple[EndedReplica, ErrorMatch] | None:
    """Every failed replica only lost a peer, so look for one whose own error is buried, or that left early."""
    for replica in ended:
        for error in logged(replica.name) if replica.state is not State.SUCCEEDED else ():
            if error.cause not in (*_CAUSED_BY_A_PEER, Cause.SIGNAL) and not _wraps_another(error):
                return replica, error
    for replica in ended:
        if replica.state is State.SUCCEEDED and abs((first.ended_at or 0) - (replica.ended_at or 0)) < _RECENT_SECONDS:
            return replica, ErrorMatch(Cause.LEFT_EARLY, "", HINTS[Cause.LEFT_EARLY])
    return None


def _wraps_another(error: ErrorMatch) -> bool:
    """Return whether the line only opens a message whose substance follows, as XGBoost's errors do."""
    return error.line.endswith(":")


def _describe(replica: EndedReplica, error: ErrorMatch, rank: int | None) -> str:
    if error.cause is Cause.LEFT_EARLY:
        return f"{replica.name} exited with code 0 while its peers still needed it"
    if error.cause is Cause.REQUIREMENT:
        return shorten(error.line.replace("oarlock:", "the model", 1), 400)
    if error.cause in _WITHOUT_CODE:
        what = _DISRUPTIONS[replica.disruption] if replica.disruption else _WITHOUT_CODE[error.cause]
        what = what.format(node=f"its node {replica.node}" if replica.node else "its node")
    elif replica.state is State.STOPPED:
        what = "failed, and was stopped before it had exited"
    elif error.cause in _WORDS:
        what = _WORDS[error.cause] + ("" if replica.exit_code is None else f" (exit code {replica.exit_code})")
    else:
        what = describe_exit(replica)
    if error.cause is Cause.HARDWARE and replica.node:
        what += f" on node {replica.node}"
    if replica.restarts:
        what += f" on restart {replica.restarts}"
    if rank is not None:
        what += f", since rank {rank} failed"
    return f"{replica.name} {what}" + (f": {shorten(error.line, 320)}" if error.line else "")
