"""Which replicas of a local service to start and which to retire, as one pure function.

Each replica is a job, with the lifecycle of any other. In a cluster, a Deployment applies the same rules.
"""

from collections.abc import Sequence
from typing import NamedTuple


class Wanted(NamedTuple):
    revision: int
    """Each update makes a new revision."""
    replicas: int
    fallback: int | None = None
    """The latest revision that has been ready. It serves for as long as the wanted one does not."""
    max_unavailable: int = 0
    is_exclusive: bool = False
    """Whether a new replica needs the port that an old one holds."""


class Replica(NamedTuple):
    name: str
    revision: int
    is_ready: bool = False
    is_retiring: bool = False


class Changes(NamedTuple):
    start: list[int]
    """This has a revision for each replica that is to be started."""
    retire: list[str]


def step(wanted: Wanted, replicas: Sequence[Replica]) -> Changes:
    """An old replica retires only once a new one is ready in its place. `replicas` are those that have not ended."""
    serving = sorted((each for each in replicas if not each.is_retiring), key=lambda each: not each.is_ready)
    new = [each for each in serving if each.revision == wanted.revision][: wanted.replicas]
    has_fallback = wanted.fallback not in (None, wanted.revision) and not wanted.is_exclusive
    gap = 0 if wanted.is_exclusive else wanted.replicas - wanted.max_unavailable - sum(each.is_ready for each in new)
    useful = (each for each in serving if each.is_ready or each.revision == wanted.fallback)
    old = [each for each in useful if each.revision != wanted.revision][: max(gap, 0)]
    start = [wanted.revision] * (wanted.replicas - len(new))
    if wanted.fallback is not None and has_fallback:
        start += [wanted.fallback] * (gap - len(old))
    is_blocked = wanted.is_exclusive and len(replicas) > len(new)
    return Changes([] if is_blocked else start, [each.name for each in serving if each not in (*new, *old)])
