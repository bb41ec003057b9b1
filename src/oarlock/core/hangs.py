"""Explain an attempt that hung: it stalled, or some of its ranks gave up waiting for one that never came."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from oarlock.core import stacks
from oarlock.core.blame import Blame, EndedReplica, blame, last_lines
from oarlock.core.error_patterns import HINTS, LOST_CONNECTION
from oarlock.core.stack_groups import StackGroup
from oarlock.core.stacks import Process
from oarlock.core.states import Cause, State
from oarlock.core.text import format_duration, join_words

COLLECTIVE_TIMEOUT = (
    r"Timed out waiting [0-9]+ms for (recv|send)|collective operation timeout|failed to pass monitoredBarrier|"
    r"Timed out after [0-9]+ seconds waiting for clients|Barrier timed out"
)
"""A rank prints this when it has waited too long for its peers. run.sh gives it to `grep -E` too."""

_EXITING = r"excepthook$|^(_shutdown|_exit_function|_exitfunc|destroy_process_group|_interrupt|_teardown)$"
_ABSENT_HINT = (
    "Find out what held it up. If it is only slow, raise the framework's timeout. Every rank must make the same "
    "collective calls, so check that all have as many batches, and that none is in a branch of its own."
)

Reports = Mapping[str, Sequence[Process]]
"""The processes of each replica, as they were when it was stopped or its launcher ended them."""


class Replica(EndedReplica, Protocol):
    serves: bool


def timed_out_replicas(replicas: Sequence[Replica], tail: Callable[[str], Sequence[str]]) -> list[str]:
    """Return the replicas in which a rank has given up waiting for its peers."""
    return _printing(COLLECTIVE_TIMEOUT, replicas, tail)


def _printing(pattern: str, replicas: Sequence[Replica], tail: Callable[[str], Sequence[str]]) -> list[str]:
    return [each.name for each in replicas if re.search(pattern, "\n".join(tail(each.name)))]


def explain_failure(
    replicas: Sequence[Replica], tail: Callable[[str], Sequence[str]], read_reports: Callable[[], Reports]
) -> Blame:
    """Explain an attempt in which at least one replica has failed. A timeout is blamed on who never came."""
    found = blame(replicas, tail)
    if found.cause not in (Cause.TIMEOUT, Cause.LOST_CONNECTION):
        return found
    if not (timed_out := timed_out_replicas(replicas, tail)):
        return found
    # A replica that was stopped may lose its connection only then, as Lightning does in its handler of SIGTERM.
    lost = set(_printing(LOST_CONNECTION, replicas, tail))
    gave_up = {*timed_out, *(each.name for each in replicas if each.name in lost and each.state is State.FAILED)}
    reports = {
        name: _not_yet_given_up(each, surely=name in gave_up) if name in gave_up or name in lost else each
        for name, each in read_reports().items()
    }
    groups = stacks.group(reports, (each.name for each in replicas if each.serves))
    odd, usual = stacks.split(groups)
    absent = [each for each in odd if not stacks.collective_of(each)] or odd
    absent = absent or [each for each in usual if not stacks.collective_of(each)]
    waited = f"{join_words(timed_out, most=3)} timed out waiting for"
    if absent:
        name, several = stacks.replica_of(absent[0].processes[0]), absent[0].count > 1
        waited = "Its peers timed out waiting for" if timed_out == [name] else waited
        message = (
            f"{stacks.name_processes(absent[0], most=3)} never reached a collective call, and "
            f"{'were' if several else 'was'} in {stacks.place_of(absent[0])}. {waited} {'them' if several else 'it'}"
        )
    else:
        accounted = gave_up | {stacks.replica_of(name) for each in usual for name in each.processes}
        unfinished = (
            each for each in replicas if each.state not in (State.FAILED, State.SUCCEEDED) and not each.serves
        )
        if not (suspects := [each.name for each in unfinished if each.name not in accounted]):
            return found._replace(stacks=stacks.for_storing(groups))
        suspects = [name for name in suspects if name not in lost] or suspects
        name, who = suspects[0], join_words(suspects, most=3)
        who = who if len(suspects) == 1 else f"one or more of {who}"
        message = f"{who} never reached a collective call. {waited} it"
    culprit = next(each for each in replicas if each.name == name)
    casualties = tuple(each.name for each in replicas if each.name in gave_up and each is not culprit)
    return _blame_of(culprit, Cause.TIMEOUT, message, _ABSENT_HINT, tail, groups)._replace(casualties=casualties)


def explain_stall(
    replicas: Sequence[Replica], tail: Callable[[str], Sequence[str]], reports: Reports, seconds: float
) -> Blame:
    """Explain an attempt in which no replica printed for that long. Only stacks can say whose fault that was."""
    groups = stacks.group(reports, (each.name for each in replicas if each.serves))
    odd, usual = stacks.split(groups)
    message = ": ".join(filter(None, (f"no replica printed for {format_duration(seconds)}", stacks.headline(groups))))
    name = stacks.replica_of(odd[0].processes[0]) if odd and usual else None
    shown = next((each for each in replicas if each.name == name), replicas[0])
    found = _blame_of(shown, Cause.STALLED, message, HINTS[Cause.STALLED], tail, groups)
    return found if name or len(replicas) == 1 else found._replace(replica=None, node=None)


def _not_yet_given_up(processes: Sequence[Process], *, surely: bool) -> list[Process]:
    """Leave out the ranks that are on their way out. `surely` says that the replica's error came before its stacks."""
    ranks = stacks.trainers(processes)
    if surely and len(ranks) == 1 and not ranks[0].has_ended:
        return []
    return [each for each in ranks if not any(re.search(_EXITING, frame.function) for frame in each.frames)]


def _blame_of(
    replica: Replica,
    cause: Cause,
    message: str,
    hint: str,
    tail: Callable[[str], Sequence[str]],
    groups: Sequence[StackGroup],
) -> Blame:
    lines = last_lines(tail(replica.name))
    return Blame(
        cause, message, hint, replica.name, None, None, lines, (), None, replica.node, stacks.for_storing(groups)
    )
