"""A workflow's settings and state, as both backends store them.

A sweep may have thousands of trials, so the record is stored in parts. Children that have ended never change again, and
go into pages, each of which is written once. The rest is the head, which stays small.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum

from oarlock.core import records
from oarlock.core.errors import BackendError
from oarlock.core.measures import Better
from oarlock.core.reasons import Code, Reason
from oarlock.core.states import ChildState, State
from oarlock.core.workflows.space import Parameter, ParameterValue, Point

VERSION = 1
PAGE = 100


class Kind(StrEnum):
    SWEEP = "sweep"
    PIPELINE = "pipeline"


@dataclass(frozen=True)
class Search:
    """The settings of a sweep, with their defaults applied. `oarlock.Sweep` says what they mean."""

    parameters: tuple[Parameter, ...]
    metric: str
    better: Better
    method: str
    trials: int
    parallel: int
    seed: int
    goal: float | None = None
    max_failed: int | None = None
    score: str = "best"
    prune: str = ""
    prune_after: int = 1
    prune_trials: int = 5
    prune_factor: int = 3
    patterns: tuple[str, ...] = ()

    @property
    def needs_optuna(self) -> bool:
        return self.method == "tpe" or bool(self.prune)

    def values(self, point: Point) -> dict[str, ParameterValue]:
        return {each.name: each.value(number) for each, number in zip(self.parameters, point, strict=True)}

    def rank(self, value: float) -> float:
        """Return a number that is lower for a better value."""
        return value if self.better == "lower" else -value


@dataclass(frozen=True)
class Score:
    """What a trial has printed of its sweep's metric."""

    value: float | None = None
    curve: tuple[tuple[float, ...], ...] = ()
    """Pairs of a report's number, from 1, and its value. A long curve is thinned."""


@dataclass(frozen=True)
class ChildRecord:
    """One job of a workflow: a trial, or a step's run."""

    name: str
    step: str
    number: int
    state: ChildState = ChildState.PENDING
    point: Point = ()
    score: Score | None = None
    reason: Reason | None = None
    exists: bool = False
    """Whether its job has been created. If so, a job that is missing has been deleted."""
    stop_for: Reason | None = None
    """Why it is to be stopped, if it is."""
    started: float | None = None
    ended: float | None = None

    @property
    def value(self) -> float | None:
        return self.score.value if self.score else None


@dataclass(frozen=True)
class Result:
    """The job that stands for a step: its only one, or its best trial."""

    job: str
    output: str = ""
    value: float | None = None


@dataclass
class StepRecord:
    name: str
    kind: str
    needs: tuple[str, ...] = ()
    slots: tuple[str, ...] = ()
    """The names of the values that its plan lacks. See binding.py."""
    search: Search | None = None

    state: ChildState = ChildState.PENDING
    reason: Reason | None = None
    verdict: ChildState | None = None
    """The state that it will have once its children have ended."""
    result: Result | None = None
    started: float | None = None
    ended: float | None = None
    children: int = 0
    """How many it has had, in all rounds."""
    drawn: int = 0
    """How many different points a sweep has chosen."""
    failed: int = 0
    """How many trials have failed in this round."""
    again: tuple[Point, ...] = ()
    """The points that are to be tried once more, since the sweep was resumed."""

    @property
    def best_value(self) -> float | None:
        return self.result.value if self.result else None


@dataclass
class Workflow:
    name: str
    id: str
    kind: Kind
    created: float
    marker: str
    """This starts each token in the steps' plans. See binding.py."""
    steps: list[StepRecord]
    cron: str | None = None
    version: int = VERSION

    state: State = State.PENDING
    reason: Reason | None = None
    obstacle: Reason | None = None
    """What keeps its runner from going on for now."""
    round: int = 1
    """Each `resume` begins a new round."""
    started: float | None = None
    ended: float | None = None
    live: list[ChildRecord] = field(default_factory=list)
    past: tuple[ChildRecord, ...] = ()
    """The children that have ended, in that order."""
    pages: int = 0
    """How many pages hold the first of those."""

    @property
    def needs_optuna(self) -> bool:
        return any(step.search and step.search.needs_optuna for step in self.steps if not step.state.finished)

    def copy(self) -> "Workflow":
        return replace(self, steps=[replace(step) for step in self.steps], live=list(self.live))

    def step(self, name: str) -> StepRecord:
        return next(step for step in self.steps if step.name == name)

    def children_of(self, step: StepRecord) -> Iterator[ChildRecord]:
        return (child for child in (*self.past, *self.live) if child.step == step.name)

    def set_state(self, state: State, code: Code, **facts: object) -> None:
        self.state, self.reason = state, Reason.of(code, **facts)

    def as_run(self, name: str, now: float) -> "Workflow":
        """Return the first record of a cron's run, given this one, whose name stands for that of each run."""
        return replace(self, name=name, id=self.id.replace(self.name, name), created=now)

    def head(self) -> str:
        return records.encode(replace(self, past=self.past[self.pages * PAGE :]))

    def next_page(self) -> str | None:
        """Return the text of page number `pages`, if enough children have ended to fill it."""
        children = self.past[self.pages * PAGE : (self.pages + 1) * PAGE]
        return records.encode(children) if len(children) == PAGE else None

    @classmethod
    def decode(cls, head: str, read_pages: Callable[[int], list[str]] | None = None) -> "Workflow":
        """`read_pages` returns that many pages. Without it, the record lacks their children, and must not be stored."""
        data = json.loads(head)
        if data["version"] > VERSION:
            raise BackendError(f"{data['name']} was made by a newer Oarlock. Upgrade this one.")
        workflow = records.decode(cls, data)
        if read_pages and workflow.pages:
            paged = (
                records.decode(ChildRecord, each) for page in read_pages(workflow.pages) for each in json.loads(page)
            )
            workflow.past = (*paged, *workflow.past)
        return workflow
