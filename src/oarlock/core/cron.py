"""The cron: a group that starts a child, called a run, at each tick of a schedule."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import cached_property

from oarlock.core import records
from oarlock.core.cron_schedule import CronSchedule, zone
from oarlock.core.errors import BackendError, JobStateError
from oarlock.core.groups import Child, DeleteChild, GroupStep, ObservedGroup, StartChild, StopChild
from oarlock.core.reasons import Code, Reason
from oarlock.core.text import join_words
from oarlock.core.values import name_with_suffix

VERSION = 1
_TICK_DIGITS = 10


@dataclass
class Cron:
    """A cron's settings and state, as both backends store them."""

    name: str
    id: str
    kind: str
    schedule: str
    time_zone: str
    concurrency_policy: str
    deadline: float | None
    history_limit: int
    created: float
    version: int = VERSION

    suspended: bool = False
    since: float = 0
    """Every tick up to this time has been handled."""
    last_tick: float | None = None
    """The latest tick that started a run."""
    note: str = ""
    """Why the latest tick started no run, if it did not."""

    @classmethod
    def decode(cls, text: str) -> "Cron":
        data = json.loads(text)
        if data["version"] > VERSION:
            raise BackendError(f"Cron {data['name']} was made by a newer Oarlock. Upgrade this one.")
        return records.decode(cls, data)

    def encode(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    def step(self, observed: ObservedGroup, now: float) -> GroupStep:
        """Start the run that is requested or due, and keep the history within its limit."""
        if observed.requested:
            self.check_deadline(now)
            if refusal := observed.refusal or self._forbidden_by(observed.children):
                raise JobStateError(refusal)
            return self._start(observed.requested, observed.children, self, now)
        if (tick := self.due_tick(now)) is None:
            return self._keep_history(observed.children, now)
        name = run_name(self.name, tick)
        others = [run for run in observed.children if run.name != name]  # A runner may have died while creating it.
        if refusal := observed.refusal or self._forbidden_by(others):
            when = datetime.fromtimestamp(tick, zone(self.time_zone))
            skipped = replace(self, since=tick, note=f"No run started at {when:%F %T %Z}. {refusal}")
            return skipped._keep_history(observed.children, now)
        return self._start(name, others, replace(self, since=tick, last_tick=tick, note=""), now)

    @cached_property
    def times(self) -> CronSchedule:
        return CronSchedule(self.schedule, self.time_zone, self.created)

    def has_expired(self, now: float) -> bool:
        return self.deadline is not None and now >= self.deadline

    def is_active(self, now: float) -> bool:
        return not self.suspended and not self.has_expired(now)

    def with_suspended(self, suspended: bool, now: float) -> "Cron":
        """Return the cron suspended or resumed. Ticks that passed while it was suspended start no run."""
        if not suspended:
            self.check_deadline(now)
        return replace(self, suspended=suspended, since=max(self.since, now) if self.suspended else self.since)

    def ticks(self, after: float) -> Iterator[int]:
        """Yield the ticks that are still to come."""
        tick = self.times.after(max(after, self.since))
        while not self.suspended and not self.has_expired(tick):
            yield tick
            tick = self.times.after(tick)

    def due_tick(self, now: float) -> int | None:
        """Return the tick to start a run for. However many ticks were missed, only the latest counts."""
        return self.times.latest(max(self.since, self.created), now) if self.is_active(now) else None

    def check_deadline(self, now: float) -> None:
        if self.has_expired(now):
            raise JobStateError(f"Cron {self.name} has passed its deadline. Make it again with --replace.")

    def _forbidden_by(self, runs: Sequence[Child]) -> str | None:
        if self.concurrency_policy == "Forbid" and (active := _unfinished(runs)):
            return f"The concurrency policy is Forbid, and {join_words(active, most=3)} has not finished."
        return None

    def _start(self, name: str, others: Sequence[Child], started: "Cron", now: float) -> GroupStep:
        if self.concurrency_policy == "Replace" and (active := _unfinished(others)):
            return GroupStep(self, [StopChild(each, Reason.of(Code.REPLACED, successor=name)) for each in active])
        step = started._keep_history([*others, Child(now, name, finished=False)], now)
        return step._replace(actions=[StartChild(name), *step.actions])

    def _keep_history(self, runs: Sequence[Child], now: float) -> GroupStep:
        surplus = [run.name for run in sorted(runs, reverse=True) if run.finished][self.history_limit :]
        will_overflow = len(runs) - len(surplus) > self.history_limit
        return GroupStep(self, [DeleteChild(name) for name in surplus], next(self.ticks(now), None), will_overflow)


def _unfinished(runs: Sequence[Child]) -> list[str]:
    return [run.name for run in sorted(runs) if not run.finished]


def run_prefix(cron: str) -> str:
    """Return what the names of the cron's runs start with."""
    return name_with_suffix(cron, "-", room=_TICK_DIGITS + 1)


def run_name(cron: str, tick: int | None) -> str:
    """Return the name of the run for that tick, or with no tick, a random name for a run that a user requests."""
    return run_prefix(cron) + (f"now-{os.urandom(3).hex()}" if tick is None else f"{tick:0{_TICK_DIGITS}}")


def placeholder_name(cron: str) -> str:
    """Return the name that stands for each run's own in the stored plan."""
    return run_name(cron, 0)
