"""Find the replica that an attempt's failure began with.

The order of exits is not enough. A replica that raises closes its connections at once but may take seconds
to exit, so the peers that merely lost it are often gone first.
"""

import re
from collections.abc import Callable, Sequence

from oarlock.core.error_patterns import CRASH_HINT, HINTS, ErrorMatch, failed_rank, find_errors
from oarlock.core.states import Cause, State
from oarlock.core.text import printable, shorten, without_secrets
from oarlock.job.status import Failure, ReplicaStatus

TAIL_LINES = 200
"""How much of each log is needed: launchers and native stack traces bury the error under many lines."""

_SHOWN_LINES = 10
_LONGEST_LINE = 400
_NATIVE_FRAME = r" *(@ +0x[0-9a-f]+ |\[bt\] |frame #[0-9]+: |\tat [\w$./<>]+\(|\t\.\.\. [0-9]+ more|[-=]{60,}$)"
_WAVE = 30  # Seconds. An elastic job may have outlived a failure that is older than this.
_CRASHES = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT")
_SILENT_HINT = "Its last lines name no error that Oarlock knows. Look up what that exit code means to the program."
_SECOND_HAND = (Cause.LOST_CONNECTION, Cause.TIMEOUT)
_WITHOUT_CODE = {
    Cause.EVICTED: "was evicted",
    Cause.DELETED: "was deleted from outside",
    Cause.NODE_LOST: "lost its node",
    Cause.REJECTED: "was rejected",
    Cause.SETUP: "failed before its command started",
}
_WORDS = {
    Cause.OUT_OF_MEMORY: "ran out of memory",
    Cause.GPU_OUT_OF_MEMORY: "ran out of GPU memory",
    Cause.LOST_CONNECTION: "lost its connection",
    Cause.TIMEOUT: "timed out",
}


def blame(attempt: int, replicas: Sequence[ReplicaStatus], tail: Callable[[str], Sequence[str]]) -> Failure:
    """Explain an attempt in which at least one replica is `FAILED`. `tail` gives a replica's last lines."""
    ended = sorted((replica for replica in replicas if replica.ended_at), key=lambda each: each.ended_at or 0)
    tails = {replica.name: tidy(tail(replica.name)) for replica in ended}
    signs = {replica.name: _sign(replica, tails[replica.name]) for replica in ended}
    failed = [replica for replica in ended if replica.state is State.FAILED]
    casualties = [replica for replica in failed if signs[replica.name].cause in _SECOND_HAND]

    culprit, sign = _first_hand(failed, casualties, signs) or _hidden(ended, failed[0], tails) or (failed[0], None)
    sign = sign or signs[culprit.name]
    return Failure(
        attempt=attempt,
        cause=sign.cause,
        message=_message(culprit, sign, failed_rank(tails[culprit.name])),
        hint=sign.hint,
        replica=culprit.name,
        exit_code=culprit.exit_code,
        signal=culprit.signal,
        last_lines=last_lines(tails[culprit.name], sign.line),
        casualties=tuple(replica.name for replica in casualties if replica is not culprit),
    )


def job_failure(attempt: int, cause: Cause, message: str, tail: Sequence[str] = ()) -> Failure:
    """A failure that is no replica's doing."""
    return Failure(attempt=attempt, cause=cause, message=message, hint=HINTS[cause], last_lines=last_lines(tail))


def tidy(lines: Sequence[str]) -> list[str]:
    clean = (without_secrets(printable(line[:4000])).rstrip() for line in lines)
    return [line for line in clean if line]


def last_lines(lines: Sequence[str], error: str = "") -> tuple[str, ...]:
    """The end of a log. Where a launcher or a crash has buried the line `error`, the lines up to it come first."""
    lines = [line for line in tidy(lines) if not re.match(_NATIVE_FRAME, line)]
    shown = lines[-_SHOWN_LINES:]
    at = max((at for at, line in enumerate(lines) if error and line.endswith(error)), default=len(lines))
    if at < len(lines) - _SHOWN_LINES:
        shown = [*lines[: at + 1][-6:], "...", *lines[-3:]]
    return tuple(shorten(line, _LONGEST_LINE) for line in shown)


def how_it_ended(replica: ReplicaStatus) -> str:
    if replica.signal:
        return f"was killed by {replica.signal} (exit code {replica.exit_code})"
    return f"exited with code {replica.exit_code}"


def _sign(replica: ReplicaStatus, lines: Sequence[str]) -> ErrorMatch:
    if replica.cause:
        return ErrorMatch(replica.cause, replica.detail, HINTS[replica.cause])
    # Libraries abort when they lose a peer, and say so first. Any other signal is news of its own.
    if replica.signal in (None, "SIGABRT", "SIGPIPE") and (sign := next(find_errors(lines), None)):
        return sign
    if replica.signal:
        return ErrorMatch(Cause.SIGNAL, "", CRASH_HINT if replica.signal in _CRASHES else HINTS[Cause.SIGNAL])
    if replica.exit_code in (126, 127):
        return ErrorMatch(Cause.MISSING_COMMAND, lines[-1] if lines else "", HINTS[Cause.MISSING_COMMAND])
    return ErrorMatch(Cause.ERROR, "", _SILENT_HINT)


def _first_hand(
    failed: list[ReplicaStatus], casualties: list[ReplicaStatus], signs: dict[str, ErrorMatch]
) -> tuple[ReplicaStatus, ErrorMatch] | None:
    """The first replica that failed for a reason of its own."""
    own = [replica for replica in failed if replica not in casualties]
    recent = [replica for replica in own if (replica.ended_at or 0) >= (failed[-1].ended_at or 0) - _WAVE]
    return next(((replica, signs[replica.name]) for replica in recent or own), None)


def _hidden(
    ended: list[ReplicaStatus], first: ReplicaStatus, tails: dict[str, list[str]]
) -> tuple[ReplicaStatus, ErrorMatch] | None:
    """Where every failure is second-hand: a peer whose own error was cut short or buried, or one that left."""
    for replica in ended:
        for sign in find_errors(tails[replica.name]) if replica.state is not State.SUCCEEDED else ():
            if sign.cause not in (*_SECOND_HAND, Cause.SIGNAL) and not _wraps_another(sign):
                return replica, sign
    for replica in ended:
        if replica.state is State.SUCCEEDED and abs((first.ended_at or 0) - (replica.ended_at or 0)) < _WAVE:
            return replica, ErrorMatch(Cause.LEFT_EARLY, "", HINTS[Cause.LEFT_EARLY])
    return None


def _wraps_another(sign: ErrorMatch) -> bool:
    """Whether the line only opens a message whose substance follows, as XGBoost's errors do."""
    return sign.line.endswith(":")


def _message(replica: ReplicaStatus, sign: ErrorMatch, rank: int | None) -> str:
    if sign.cause is Cause.LEFT_EARLY:
        return f"{replica.name} exited with code 0 while its peers still needed it"
    if sign.cause is Cause.REQUIREMENT:
        return shorten(sign.line.replace("oarlock:", "the model", 1), 400)
    if sign.cause in _WITHOUT_CODE:
        what = _WITHOUT_CODE[sign.cause]
    elif replica.state is State.STOPPED:
        what = "failed, and was stopped before it had exited"
    elif sign.cause in _WORDS:
        what = f"{_WORDS[sign.cause]} (exit code {replica.exit_code})"
    else:
        what = how_it_ended(replica)
    if replica.restarts:
        what += f" on restart {replica.restarts}"
    if rank is not None:
        what += f", since rank {rank} failed"
    return f"{replica.name} {what}" + (f": {shorten(sign.line, 200)}" if sign.line else "")
