"""A group is a parent that starts child jobs from a stored plan. Its rules are one pure method, `Group.step`.

`runtime.groups.advance` calls that method and carries out its actions, on this machine and in a cluster alike.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from oarlock.core.reasons import Reason


class Child(NamedTuple):
    """One of a group's jobs. Children sort by age, the oldest first."""

    created: float
    name: str
    finished: bool


class ObservedGroup(NamedTuple):
    children: Sequence[Child] = ()
    requested: str | None = None
    """The name of a child that a user wants started now."""
    refusal: str | None = None
    """Why the last step's `StartChild` or `StopChild` could not be carried out, if it could not."""


class StartChild(NamedTuple):
    """Start the child, and save the step's new state in such a way that the child starts exactly once."""

    name: str


class StopChild(NamedTuple):
    """Stop the child, and wait until nothing of it runs. The group is then stepped again."""

    name: str
    reason: Reason


class DeleteChild(NamedTuple):
    name: str


GroupAction = StartChild | StopChild | DeleteChild


class GroupStep(NamedTuple):
    group: "Group"
    """The group in its new state."""
    actions: Sequence[GroupAction] = ()
    wake_at: float | None = None
    """When the clock next gives the group something to do."""
    awaits_children: bool = False
    """Whether the group must also be stepped when one of its children finishes."""


class Group(Protocol):
    """A group's settings and state, as they are stored."""

    @property
    def name(self) -> str: ...

    def encode(self) -> str: ...

    def step(self, observed: ObservedGroup, now: float) -> GroupStep:
        """Decide what happens next, without changing this object. Raises `JobStateError` to refuse a request."""
