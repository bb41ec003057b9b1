"""Carry out a group's decisions. The local scheduler, a cron's pod in a cluster and `cron run` all use this loop."""

import time
from collections.abc import Callable, Sequence
from typing import Protocol

from oarlock.core.errors import JobStateError
from oarlock.core.groups import Child, Group, GroupStep, ObservedGroup, StartChild, StopChild
from oarlock.core.reasons import Reason


class GroupRunner(Protocol):
    """One group and its children in one backend.

    `start` and `stop` raise `JobStateError` for what trying again would not mend, and the group is told of that. After
    any other error the state is unchanged, so the next `advance` tries again.
    """

    def load(self) -> Group | None:
        """Return the group as it is stored now, or None if it has been deleted."""

    def save(self, group: Group) -> None: ...

    def children(self) -> Sequence[Child]: ...

    def start(self, name: str, group: Group | None) -> None:
        """Start the child. If a new state is given, save it so that no crash can lose the child or start it twice."""

    def stop(self, name: str, reason: Reason) -> None: ...

    def delete(self, name: str) -> None: ...


def advance(
    runner: GroupRunner, requested: str | None = None, clock: Callable[[], float] = time.time
) -> GroupStep | None:
    """Step the group, and again after it has stopped children. Return the last step, or None if the group is gone."""
    refusal = None
    while group := runner.load():
        step = group.step(ObservedGroup(runner.children(), requested, refusal), clock())
        try:
            _carry_out(runner, step, step.group if step.group != group else None)
        except JobStateError as error:
            refusal = str(error)
            continue
        if not any(isinstance(action, StopChild) for action in step.actions):
            return step
    return None


def _carry_out(runner: GroupRunner, step: GroupStep, unsaved: Group | None) -> None:
    for action in step.actions:
        if isinstance(action, StartChild):
            runner.start(action.name, unsaved)
            unsaved = None
        elif isinstance(action, StopChild):
            runner.stop(action.name, action.reason)
        else:
            runner.delete(action.name)
    if unsaved:
        runner.save(unsaved)
