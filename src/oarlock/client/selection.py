"""Select jobs by name, label and state, and replicas by name. `list` loads this module, so it imports little."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from oarlock.client.durations import Duration, seconds_of
from oarlock.core.errors import InvalidInputError, JobNotFoundError
from oarlock.core.states import State
from oarlock.core.text import quote, spelling_hint
from oarlock.core.values import parse_label_key, parse_label_value
from oarlock.job.status import JobStatus

Texts = str | Iterable[str]
Labels = Mapping[str, str] | Texts
"""Labels are a mapping, or are written as `-l` takes them."""


class Selector(NamedTuple):
    """A job is selected if it has one of the names, all of the labels, and one of the states.

    A part that is empty was not given, and allows every job.
    """

    names: tuple[str, ...] = ()
    labels: Mapping[str, str] = {}
    states: frozenset[State] = frozenset()

    @classmethod
    def of(cls, names: Texts | None, labels: Labels | None, status: Texts | None) -> "Selector":
        """Only None leaves a part out. An empty one is refused, since its caller hardly means every job."""
        return cls(
            () if names is None else tuple(dict.fromkeys(_texts("names", names))),
            {} if labels is None else parse_labels("labels", labels),
            frozenset() if status is None else parse_states("status", status),
        )

    @property
    def is_filter(self) -> bool:
        """Return whether it takes a look at the jobs to know which are meant."""
        return bool(self.labels or self.states)

    def __str__(self) -> str:
        parts = [f"is named {' or '.join(self.names)}"] if self.names else []
        parts += [f"has the label {key}={value}" for key, value in self.labels.items()]
        parts += [f"is {' or '.join(sorted(self.states))}"] if self.states else []
        return " and ".join(parts)

    def matches(self, job: JobStatus) -> bool:
        return (
            (not self.names or job.name in self.names)
            and (not self.states or job.state in self.states)
            and self.labels.items() <= job.labels.items()
        )

    def pick(self, jobs: Sequence[JobStatus], on_missing: Callable[[str], object]) -> list[JobStatus]:
        """Return the jobs that match, and call `on_missing` with each name that none of the jobs has."""
        known = {job.name for job in jobs}
        for name in self.names:
            if name not in known:
                on_missing(name)
        return list(filter(self.matches, jobs))


def parse_labels(argument: str, labels: Labels) -> dict[str, str]:
    """Read a mapping, or texts that each hold KEY=VALUE, or several of those with commas between them."""
    if isinstance(labels, Mapping):
        pairs = list(zip(_texts(argument, labels), _texts(argument, labels.values()), strict=True))
    else:
        pairs = [_pair(argument, part) for text in _texts(argument, labels) for part in text.split(",")]
    found: dict[str, str] = {}
    for key, value in pairs:
        try:
            first = found.setdefault(parse_label_key(key), parse_label_value(value))
        except InvalidInputError as error:
            raise InvalidInputError(f"{argument}: {error}") from None
        if first != value:
            raise InvalidInputError(
                f"{argument}: a job must have every label, and {key} cannot be both {quote(first)} and "
                f"{quote(value)}. Give one of them."
            )
    return found


def parse_states(argument: str, status: Texts) -> frozenset[State]:
    """Read texts that each hold a state in any letter case, or several with commas between them."""
    words = [word.strip() for text in _texts(argument, status) for word in text.split(",")]
    for word in words:
        if word.upper() not in State.__members__:
            fix = spelling_hint(word, map(str.lower, State))
            raise InvalidInputError(f"{argument}: {quote(word)} is not a job's status. {fix}")
    return frozenset(State(word.upper()) for word in words)


def finished_before(jobs: Iterable[JobStatus], seconds_ago: float) -> list[JobStatus]:
    """Return the jobs that finished at least that long ago. With 0 that is all, even if a cluster's clock is ahead."""
    cutoff = time.time() - seconds_ago
    return [job for job in jobs if job.state.finished and (not seconds_ago or (job.ended_at or 0) <= cutoff)]


def checked_name(name: object, argument: str = "name") -> str:
    if not isinstance(name, str):
        raise InvalidInputError(f"{argument}: {quote(name)} is not a name. Give it as text, such as 'digits'.")
    return name


def require_uid(job: JobStatus, uid: str | None) -> JobStatus:
    """Return the job, unless it has only taken the name of the one with that uid."""
    if uid not in (None, job.uid):
        raise JobNotFoundError(f"Job {job.name!r} was replaced. The new job of that name is left as it is.")
    return job


def replica_name(status: JobStatus, requested: str | None) -> str:
    """Resolve `worker-1`, Arena's `JOB-worker-1`, a pod's name, or `worker` for `worker-0`, to a replica's name."""
    if requested is None:
        return status.lead.name
    checked_name(requested, "replica")
    if by_pod := [replica.name for replica in status.replicas if replica.pod == requested]:
        return by_pod[0]
    names = [replica.name for replica in status.replicas]
    short = requested.lower().removeprefix(f"{status.name}-")
    if short == "chief-0" and len(names) == 1:  # Arena makes a chief of a TensorFlow job's only worker.
        return names[0]
    for name in (requested.lower(), short, f"{short}-0"):
        if name in names:
            return name
    raise InvalidInputError(f"{status.name} has no replica {quote(requested)}. {spelling_hint('', names)}")


def _pair(argument: str, text: str) -> tuple[str, str]:
    key, equals, value = text.strip().partition("=")
    if not key or not equals or key.endswith("!") or value.startswith("="):
        raise InvalidInputError(f"{argument}: {quote(text)} selects no label. Write KEY=VALUE, such as team=vision.")
    return key, value


def _texts(argument: str, given: object) -> list[str]:
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    if not items:
        raise InvalidInputError(f"{argument}: is empty. Give at least one, or leave it out to allow every job.")
    for item in items:
        if not isinstance(item, str):
            raise InvalidInputError(f"{argument}: {quote(item)} is not text. Give it as text.")
    return list(map(str, items))


def log_start(tail: int | None, since: datetime | Duration | None) -> float | None:
    """Check where a log is to be read from, and return the time that `since` stands for."""
    if tail is not None and tail < 0:
        raise InvalidInputError(f"tail: {tail} is negative. Give a number of lines.")
    if since is None:
        return None
    return since.timestamp() if isinstance(since, datetime) else time.time() - seconds_of("since", since)
