"""What a cron does at each tick. A cluster runs this very file, so it imports only the standard library."""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from oarlock.core.cron_schedule import CronSchedule, zone
from oarlock.core.errors import BackendError, JobStateError
from oarlock.core.text import join_words
from oarlock.core.values import LONGEST_NAME

VERSION = 1
_BLANK = "0" * 10


class Run(NamedTuple):
    created: float
    name: str
    finished: bool


@dataclass
class Cron:
    """What both backends store of one."""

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
    """Ticks up to this time are done with."""
    last_tick: float | None = None
    """The latest that started a run."""
    note: str = ""
    """Why the latest tick started none."""

    @classmethod
    def decode(cls, text: str) -> "Cron":
        data = json.loads(text)
        if data["version"] > VERSION:
            raise BackendError(f"Cron {data['name']} was made by a newer Oarlock. Upgrade this one.")
        return cls(**{each.name: data[each.name] for each in fields(cls) if each.name in data})

    def encode(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @cached_property
    def timetable(self) -> CronSchedule:
        return CronSchedule(self.schedule, self.time_zone, self.created)

    def has_expired(self, now: float) -> bool:
        return self.deadline is not None and now >= self.deadline

    def is_live(self, now: float) -> bool:
        return not self.suspended and not self.has_expired(now)

    def after_run(self, tick: int) -> "Cron":
        return replace(self, since=tick, last_tick=tick, note="")

    def after_skip(self, tick: int, why: str) -> "Cron":
        when = datetime.fromtimestamp(tick, zone(self.time_zone))
        return replace(self, since=tick, note=f"No run started at {when:%F %T %Z}. {why}")

    def with_suspended(self, suspended: bool, now: float) -> "Cron":
        """Ticks that pass while it is suspended are not made up for."""
        if not suspended:
            self.check_deadline(now)
        return replace(self, suspended=suspended, since=max(self.since, now) if self.suspended else self.since)

    def ticks(self, after: float) -> Iterator[int]:
        """Those that are still to come."""
        tick = self.timetable.after(max(after, self.since))
        while not self.suspended and not self.has_expired(tick):
            yield tick
            tick = self.timetable.after(tick)

    def due(self, now: float) -> int | None:
        """The tick to start a run for. However many were missed, that is only the latest."""
        return self.timetable.latest(max(self.since, self.created), now) if self.is_live(now) else None

    def check_deadline(self, now: float) -> None:
        if self.has_expired(now):
            raise JobStateError(f"Cron {self.name} has passed its deadline. Make it again with --replace.")

    def to_stop(self, runs: Sequence[Run]) -> list[str]:
        """The runs that must end before another starts. Raises where the policy lets none start."""
        active = [run.name for run in sorted(runs) if not run.finished]
        if active and self.concurrency_policy == "Forbid":
            raise JobStateError(f"The concurrency policy is Forbid, and {join_words(active, most=3)} has not finished.")
        return active if self.concurrency_policy == "Replace" else []

    def to_delete(self, runs: Sequence[Run]) -> list[str]:
        return [run.name for run in sorted(runs, reverse=True) if run.finished][self.history_limit :]


def replaced_by(run: str) -> str:
    return f"stopped to make way for {run}, as the concurrency policy is Replace"


def run_prefix(cron: str) -> str:
    room = LONGEST_NAME - len(_BLANK) - 1
    return f"{cron}-" if len(cron) <= room else f"{cron[: room - 7].rstrip('-')}-{zlib.crc32(cron.encode()) >> 8:06x}-"


def run_name(cron: str, tick: int | None) -> str:
    """Without a tick, for a run that is asked for."""
    return run_prefix(cron) + (f"now-{os.urandom(3).hex()}" if tick is None else f"{tick:010}")


def blank_name(cron: str) -> str:
    """Stands for a run's name in the plan that all runs are made from."""
    return run_name(cron, 0)
