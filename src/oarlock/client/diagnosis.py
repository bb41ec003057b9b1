"""Answer "why?" from a job's status, in the same way for every backend."""

import re
import time
from collections.abc import Callable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from oarlock.client.divergence import divergence_hint, find_divergence
from oarlock.client.stacks import busy_helpers, stack_lines, without_stacks
from oarlock.core import stacks
from oarlock.core.blame import clean_lines, last_lines
from oarlock.core.error_patterns import find_errors
from oarlock.core.hang_patterns import hang_hint
from oarlock.core.stack_groups import StackGroup
from oarlock.core.stacks import Process
from oarlock.core.states import Cause, State
from oarlock.core.text import format_duration, join_words, pluralize
from oarlock.job.status import MODEL_ERROR, Failure, JobStatus, LogLine

_MAX_NAMED = 6
_MAX_LOGS_READ = 256
_NO_STACKS = (
    "It has no stacks. They are kept after a stall or a collective's timeout, of Python processes with the hook."
)
_LOOK_AGAIN = "This is one moment. A job is stuck only if a second look finds its processes in the same places."
_Tail = Callable[[Sequence[str], int], Mapping[str, Sequence[LogLine]]]


class Silence(msgspec.Struct, frozen=True):
    """This describes a running replica that has printed nothing lately."""

    replica: str
    since: float
    last_line: str | None
    """This is None if the replica has printed nothing at all."""


class Diagnosis(msgspec.Struct, frozen=True, kw_only=True):
    """A diagnosis says what a job waits for, or what went wrong. `str()` gives the text that `oarlock why` prints."""

    name: str
    state: State
    summary: str
    details: tuple[str, ...] = ()
    last_lines: tuple[str, ...] = ()
    hint: str | None = None
    failure: Failure | None = None
    silent: tuple[Silence, ...] = ()
    stacks: tuple[StackGroup, ...] = ()
    """Where the processes are, or were when the job hung, if that was asked for. The odd ones come first."""

    def __str__(self) -> str:
        lines = [self.summary, *self.details]
        if self.last_lines:
            whose = f" of {self.failure.replica}" if self.failure and self.failure.replica else ""
            lines += ["", f"Last lines{whose}:", *(f"  {line}" for line in self.last_lines), ""]
        lines += [f"Try: {self.hint}"] if self.hint else []
        return "\n".join(["\n".join(lines).rstrip(), *stack_lines(self.stacks)])


def diagnose(status: JobStatus, tail: _Tail, silence: float, evidence: Sequence[str]) -> Diagnosis:
    """Diagnose a job. `tail` returns that many last lines of those replicas whose logs can be read.

    A replica counts as silent after `silence` seconds without output.
    """
    diagnosis = _by_state(status, tail, silence)
    lost = [f"Its model is not registered: {problem}"] if (problem := status.annotations.get(MODEL_ERROR)) else []
    return replace(diagnosis, details=(*evidence, *diagnosis.details, *lost), hint=status.hint or diagnosis.hint)


def with_stacks(diagnosis: Diagnosis, status: JobStatus, taken: Mapping[str, Sequence[Process] | str]) -> Diagnosis:
    """Add where the processes of the running replicas are. If none runs, add the stacks that a failure has kept."""
    if not taken:
        kept = next((each for each in reversed(status.failures) if each.stacks), None)
        note = f"The stacks below are from attempt {kept.attempt}." if kept else _NO_STACKS
        details = (*(each for each in diagnosis.details if each != _stacks_are_kept(status)), note)
        found = kept.stacks if kept else ()
        return replace(diagnosis, details=(*details, *busy_helpers(found)), stacks=found)
    reports = {name: each for name, each in taken.items() if not isinstance(each, str)}
    live = {name: [each for each in processes if not each.has_ended] for name, processes in reports.items()}
    groups = stacks.group(live, (each.name for each in status.replicas if each.serves))
    first = stacks.headline(groups)
    before = (*busy_helpers(groups), diagnosis.summary) if first else ()
    return replace(
        diagnosis,
        summary=f"{first}." if first else diagnosis.summary,
        details=(*before, *diagnosis.details, *without_stacks({**taken, **live})),
        hint=_LOOK_AGAIN if diagnosis.hint in (None, _ask_for_stacks(status)) and first else diagnosis.hint,
        stacks=tuple(groups),
    )


def _ask_for_stacks(status: JobStatus) -> str:
    return f"If it is stuck, see where each process is: oarlock why {status.name} --stacks"


def _stacks_are_kept(status: JobStatus) -> str:
    return f"Its stacks are kept: oarlock why {status.name} --stacks"


def _by_state(status: JobStatus, tail: _Tail, silence: float) -> Diagnosis:
    name, state = status.name, status.state
    if failure := status.failure:
        return _failed(status, failure)
    if state is State.RUNNING:
        return _running(status, tail, silence)
    if state is State.SUCCEEDED:
        summary = (
            f"{name} succeeded in {format_duration(status.duration)}{', ' if status.reason else ''}{status.reason}."
        )
        if divergence := find_divergence(status, tail):
            summary, details = f"{summary[:-1]}, but {divergence}.", _earlier_failures(status)
            return Diagnosis(name=name, state=state, summary=summary, details=details, hint=divergence_hint(name))
    elif state in (State.STOPPED, State.SUSPENDED):
        summary = f"{name} was {status.reason}."
    else:
        summary = f"{name} is {state.lower()}: {status.reason.rstrip('.')}."
    hints = {
        State.QUEUING: "Wait, ask for less, or stop or suspend a job that is in its way.",
        State.SUSPENDED: f"oarlock resume {name}",
        State.STOPPED: f"oarlock rerun {name}",
    }
    return Diagnosis(name=name, state=state, summary=summary, details=_earlier_failures(status), hint=hints.get(state))


def _failed(status: JobStatus, failure: Failure) -> Diagnosis:
    details = []
    if failure.casualties:
        how = "waiting in vain" if failure.cause is Cause.TIMEOUT else "losing the connection"
        details.append(f"{join_words(failure.casualties, most=_MAX_NAMED)} failed only for {how}.")
    if status.failed_attempts > 1 and (failure.replica or failure.cause is Cause.STALLED):
        details.append(f"It has had the {status.failed_attempts} attempts that its --retry and --recover allow.")
    if failure.stacks:
        details.append(_stacks_are_kept(status))
    return Diagnosis(
        name=status.name,
        state=status.state,
        summary=f"{status.name} failed: {failure.message}",
        details=(*details, *_earlier_failures(status)),
        last_lines=failure.last_lines,
        hint=re.sub(r"\bNAME\b", status.name, failure.hint),
        failure=failure,
    )


def _earlier_failures(status: JobStatus) -> tuple[str, ...]:
    earlier = [failure for failure in status.failures if failure is not status.failure]
    return tuple(f"Attempt {failure.attempt} failed: {failure.message}" for failure in earlier[-3:])


def _running(status: JobStatus, tail: _Tail, silence: float) -> Diagnosis:
    now = time.time()
    running = [replica for replica in status.replicas if replica.state is State.RUNNING]
    training = [each for each in running if not each.serves]
    count = min(len(training), _MAX_LOGS_READ)
    sample = [training[at * len(training) // count] for at in range(count)]
    logs = tail([each.name for each in sample], 5)
    last_output = {
        each.name: max(each.started_at or 0, each.last_output_at or 0, *(line.time for line in logs[each.name]))
        for each in running
        if each.name in logs
    }
    quiet = sorted((name for name in last_output if now - last_output[name] >= silence), key=last_output.__getitem__)
    tails = {name: clean_lines([line.text for line in logs[name]]) for name in quiet}
    silent = tuple(Silence(name, last_output[name], next(iter(last_lines(tails[name][-1:])), None)) for name in quiet)

    summary = f"{status.name} has run for {format_duration(status.duration)}, with {len(running):,} of "
    summary += f"{pluralize(len(status.replicas), 'replica')} up{': ' if status.reason else ''}{status.reason}."
    details = [_describe(each, now) for each in silent[:_MAX_NAMED]]
    if len(silent) > _MAX_NAMED:
        details.append(f"{len(silent) - _MAX_NAMED} more are silent.")
    details = details or ([f"None has been silent for {format_duration(silence)}."] if logs else [])
    if len(sample) < len(training):
        details.append(f"That is from the logs of {len(sample)} replicas, spread evenly over the {len(training):,}.")
    if unread := [each for each in sample if each.name not in logs]:
        names = join_words((each.name for each in unread), most=_MAX_NAMED)
        nodes = join_words(dict.fromkeys(str(each.node) for each in unread), most=_MAX_NAMED)
        details.append(f"The logs of {names} cannot be read, since there is no answer from node {nodes}.")
    # A replica can hang while it exits, so an error at the end of a silent log is worth pointing to.
    hint = next((error.hint for name in quiet for error in find_errors(tails[name][-5:])), None)
    hint = hint or next(filter(None, map(hang_hint, tails.values())), None)
    if silent and len(silent) == len(last_output):
        hint = hint or _ask_for_stacks(status)
    return Diagnosis(
        name=status.name,
        state=status.state,
        summary=summary,
        details=(*details, *_earlier_failures(status)),
        hint=hint,
        silent=silent,
    )


def _describe(silence: Silence, now: float) -> str:
    since = f"{time.strftime('%H:%M:%S', time.localtime(silence.since))} ({format_duration(now - silence.since)} ago)"
    if silence.last_line is None:
        return f"{silence.replica} has printed nothing since it started at {since}."
    return f"{silence.replica} has been silent since {since}, after: {silence.last_line}"
