"""Choose the error that a replica's failure began with, from all that its processes and their launcher printed."""

import re
import signal
from bisect import bisect_right
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from oarlock.core.failures.kind import Kind, Weight
from oarlock.core.failures.lines import Level, is_warning
from oarlock.core.failures.reader import Error, Log, read
from oarlock.core.failures.table import Match, look_up
from oarlock.core.states import Cause
from oarlock.core.text import shorten

_Member = tuple[Error, Match | None]
_UNKNOWN = Kind("", Cause.ERROR, "")
_OUTLIVED_AFTER = 5  # A program that has printed this many lines of progress since an error did not end with it.
_MAX_LENGTH, _MAX_ASIDE_LENGTH, _MAX_CHAIN = 200, 100, 20
_PEER_CAUSES = (Cause.TIMEOUT, Cause.LOST_CONNECTION)
_ROUTINE_CAUSES = (Cause.MISSING_MODULE, Cause.MISSING_FILE, Cause.MISSING_COMMAND)  # Programs often get past these.
_SPARK_TASK = r"Job aborted due to stage failure: .{0,300}?executor \w+\): "
_REASON_FOLLOWS = r":$|Exception encountered when calling"
_NO_REASON = r":$|^(?:Detected at node|Node:) "
_FIELD_FOLLOWS = r"validation errors? for \w+$"  # Pydantic puts the field and its fault on the next two lines.
_COMPLAINT = r"(?i)(?<![\w/.=-])(?:error|fatal|failed|panic(?:ked)?|aborting)\b(?!\W{0,3}(?:rate\W+)?[\d.]+(?:[ ,%]|$))"
_MILD_COMPLAINT = (
    r"(?i)\b(?:cannot|can't|could ?n.t|unable|must|invalid|unknown|missing|unsupported|requires?d?|expected|denied|"
    r"(?:is|are|does|was) ?n.t|not (?:found|set|supported)|no \w.{0,60} (?:found|available|given|specified))\b"
)
_GIVES_UP = r"(?i)\b(?:stopping|stopped|aborting|exiting|terminating|giving up)\b"


class Tier(IntEnum):
    """How likely an error is to be the root. The first is the most likely."""

    RAISED = 0
    PRINTED = 1
    VAGUE = 2
    ROUTINE = 3
    """A line says that something is missing, as many programs do before they carry on."""
    TIMEOUT = 4
    LOST = 5
    ECHO = 6


class Finding(NamedTuple):
    kind: Kind
    text: str
    at: int
    """This is the index of the line that shows it."""
    tier: Tier = Tier.PRINTED
    process: str = ""


def ranked_errors(lines: Sequence[str]) -> list[Finding]:
    """Return the errors in a log, the likeliest root first. Those that the program outlived count only if alone."""
    log = read(lines)
    fresh, outlived = _findings(log)
    found = _ranked(log, fresh) or outlived[::-1]
    if len(found) > 1 and found[0].tier is Tier.PRINTED:  # Show the symptom too, since that is what ended it.
        for symptom in [each for each in found if each.tier is Tier.VAGUE and each.at > found[0].at][-1:]:
            found[0] = found[0]._replace(text=f"{found[0].text} (then {shorten(symptom.text, _MAX_ASIDE_LENGTH)})")
    return [each for each in found if each.tier is not Tier.ECHO or each.kind.cause is Cause.SIGNAL]


def own_error(lines: Sequence[str]) -> Finding | None:
    """Return the root error if there is no doubt that it is the replica's own, and that the replica ended with it."""
    log = read(lines)
    return next((each for each in _ranked(log, _findings(log)[0])[:1] if each.tier <= Tier.PRINTED), None)


def last_complaint(lines: Sequence[str]) -> Finding | None:
    """Return a line near the end that sounds like a reason, for a log in which no error is recognised."""
    log = read(lines)
    for distance, (at, line) in enumerate(reversed(log.others[-10:])):
        text = line.text.strip()
        if is_warning(line):
            if distance < 3 and re.search(_GIVES_UP, text) and (match := look_up(text)):
                return Finding(match.kind, shorten(text, _MAX_LENGTH), at)
        elif (
            line.level is Level.ERROR
            or re.search(_COMPLAINT, text)
            or (distance < 2 and re.search(_MILD_COMPLAINT, text))
        ):
            return Finding(_UNKNOWN, shorten(text, _MAX_LENGTH), at)
    echoes = [each for each in _findings(log)[0] if each.tier is Tier.ECHO and "ChildFailedError" not in each.text]
    return echoes[-1] if echoes else None


def _findings(log: Log) -> tuple[list[Finding], list[Finding]]:
    """Return the errors that the log ends with, and the exceptions after which training went on."""
    fresh, outlived = [], []
    for error in (each for each in log.errors if not each.is_ignored):
        found = _explain(error)
        if not _is_outlived(log, error, found):
            fresh.append(found)
        elif error.is_raised:
            outlived.append(found)
    # Ranks that do not wait for each other go on for a moment after one has failed.
    if all(each.tier is Tier.ECHO and each.kind.cause is not Cause.SIGNAL for each in fresh) and log.has_launcher:
        return outlived[-1:] + fresh, []
    return fresh, outlived


def _is_outlived(log: Log, error: Error, found: Finding) -> bool:
    later_lines = len(log.others) - bisect_right(log.others, error.at, key=lambda other: other[0])
    if found.tier is Tier.ROUTINE and not error.is_raised and later_lines >= _OUTLIVED_AFTER:
        return True
    # PyTorch puts the rank only before an exception that nothing caught, but the other ranks may still print.
    is_uncaught = log.has_launcher and found.tier is Tier.RAISED and error.process
    return log.progress - error.progress >= (10 * _OUTLIVED_AFTER if is_uncaught else _OUTLIVED_AFTER)


def _ranked(log: Log, found: list[Finding]) -> list[Finding]:
    lost = next((each for each in reversed(found) if each.kind.cause in _PEER_CAUSES), None)
    first_seen = {each.process: each.at for each in reversed(found) if each.tier is Tier.RAISED}

    def is_survived(each: Finding) -> bool:
        """Return whether the process that printed this error seems to have lived to lose its connection."""
        if not lost or each.at >= lost.at or each.tier >= Tier.TIMEOUT:
            return False
        return each.tier is Tier.ROUTINE or (not log.has_launcher and each.process == lost.process)

    def order(each: Finding) -> tuple[bool, bool, int, int, int]:
        # The rank that raised first comes first, and a process's later error before its earlier ones.
        began = first_seen[each.process] if each.tier is Tier.RAISED and each.process else len(found) << 32
        return is_survived(each), each.kind.weight is not Weight.FINAL or each.at < latest, each.tier, began, -each.at

    latest = max((each.at for each in found if each.tier is Tier.RAISED), default=0)
    return sorted(found, key=order)


def _explain(error: Error) -> Finding:
    """Describe an error by the member of its chain that tells most."""
    chain = [error]
    while (earlier := chain[-1].earlier) and len(chain) < _MAX_CHAIN:
        chain.append(earlier)
    members = [(each, _match(each)) for each in reversed(chain)]
    telling = [(each, match) for each, match in members if _tells(each, match)]
    if not error.is_explicit and len(telling) > 1 and telling[-1][0] is error:
        telling = _without_side_effects(telling)
    known = [(match.position, each.at, each, match) for each, match in telling or members if match]
    root = (telling or members[-1:])[0]
    shown, match = min(known, key=lambda each: each[:2])[2:] if known else root
    text = _text(shown, match)
    if shown is not root[0] and _kind(root[1]) is not _kind(match):
        text += f" (after {shorten(_text(*root), _MAX_ASIDE_LENGTH)})"
    elif not match and telling and telling[-1][0] is not shown and telling[-1][0].lines[0] != shown.lines[0]:
        text += f" (then {shorten(_text(*telling[-1]), _MAX_ASIDE_LENGTH)})"
    return Finding(_kind(match), text, shown.at, _tier(error, _kind(match), bool(telling)), error.process)


def _without_side_effects(chain: list[_Member]) -> list[_Member]:
    """Of an exception and those that were being handled when it was raised, return the ones that matter."""
    *handled, last = chain
    if _kind(last[1]).cause in _PEER_CAUSES:  # It lost its peers while it cleaned up.
        return handled
    # Falling back from a missing module or file is routine, so the error in the fallback is what counts.
    return [*(each for each in handled if _kind(each[1]).cause not in _ROUTINE_CAUSES), last]


def _kind(match: Match | None) -> Kind:
    return match.kind if match else _UNKNOWN


def _match(error: Error) -> Match | None:
    return look_up("\n".join(error.lines))


def _tells(error: Error, match: Match | None) -> bool:
    """Return whether the error says more than that something has failed."""
    if match:
        return match.kind.weight is not Weight.ECHO
    return not re.fullmatch(r"[\w.]+:?|SystemExit: \d+", error.lines[0]) or error.lines[0].endswith(":")


def _tier(error: Error, kind: Kind, tells: bool) -> Tier:
    if kind.cause in _PEER_CAUSES:
        return Tier.TIMEOUT if kind.cause is Cause.TIMEOUT else Tier.LOST
    if kind.weight is Weight.ECHO:
        return Tier.ECHO
    if kind.weight is Weight.VAGUE or not tells:
        return Tier.VAGUE
    if kind.weight is Weight.FINAL or (error.is_raised and not error.is_in_background):
        return Tier.RAISED
    return Tier.ROUTINE if kind.cause in _ROUTINE_CAUSES else Tier.PRINTED


def _text(error: Error, match: Match | None) -> str:
    """Return one line for an error: its first, and the later one that holds the substance, if any does."""
    head, *rest = error.lines
    head = re.sub(_SPARK_TASK, "", head)
    more = ": ".join(rest[:2]) if re.search(_FIELD_FOLLOWS, head) else ""
    if match and _kind(look_up(head)) is not match.kind:
        fitting = (line for line in rest if _kind(look_up(line)) is match.kind)
        more = next(fitting, None) or next((line for line in rest if match.keyword in line.lower()), "")
    if not more and re.search(_REASON_FOLLOWS, head):
        more = next((line for line in rest if " " not in head or not re.search(_NO_REASON, line)), "")
    if not more and error.source and " " not in head:
        head, more = f"{head.rstrip(':')} in:", error.source
    if more:
        head = shorten(head, _MAX_LENGTH // 2 - 20)
        return f"{head} {_excerpt(more, match, _MAX_LENGTH - len(head))}"
    return _excerpt(head, match, _MAX_LENGTH) + _signal_note(head)


def _signal_note(line: str) -> str:
    """Name the signal that a launcher reports as a negative exit code."""
    code = re.search(r"(?:exitcode|exit code|return code)[ :=]{1,4}-(\d\d?)\b", line)
    names = (each.name for each in signal.Signals if code and each.value == int(code[1]))
    return "".join(f" (killed by {name})" for name in names)


def _excerpt(line: str, match: Match | None, length: int) -> str:
    """Shorten a line, from the middle if the words that name its kind would otherwise be cut off."""
    if len(line) <= length or not match or look_up(line[: length - 3]) == match:
        return shorten(line, length)
    start = min(line.lower().rfind(match.keyword) - length // 3, len(line) - length * 2 // 3)
    return shorten(f"{line[: length // 4]}...{line[start:]}" if start > length // 4 else line, length)
