"""Read the logs of several replicas in the order of time, and follow them from one attempt to the next."""

import heapq
from collections.abc import Callable, Iterator, Sequence

from oarlock.backends.local.logs.log_file import LogReader
from oarlock.backends.local.state.folder import JobFolder, as_backend_errors
from oarlock.backends.log_lines import log_line
from oarlock.backends.protocols import LogQuery
from oarlock.core.errors import InvalidInputError
from oarlock.core.states import State
from oarlock.core.text import quote
from oarlock.job.status import JobStatus, LogLine

_MAX_TAIL_LENGTH = 2**20


class LocalLogs:
    def __init__(
        self, find: Callable[[str], JobFolder], watch: Callable[[JobFolder, str], Iterator[JobStatus]]
    ) -> None:
        self._find, self._watch = find, watch

    def read(self, name: str, query: LogQuery) -> Iterator[LogLine]:
        refuse_container(query.container)
        with as_backend_errors():
            folder = self._find(name)
            yield from _stream(folder, query, self._watch(folder, name))

    def last_lines(self, name: str, replicas: Sequence[str], count: int) -> dict[str, list[LogLine]]:
        with as_backend_errors():
            folder = self._find(name)
            attempt = next(self._watch(folder, name)).attempt
            readers = _readers(folder, replicas, attempt)
            for reader in readers.values():  # A progress bar can make one line of a whole log.
                reader.skip_to_last(count, within=_MAX_TAIL_LENGTH)
            logs = {replica: _merge({replica: reader}, attempt, set()) for replica, reader in readers.items()}
            return {replica: list(lines)[-count:] for replica, lines in logs.items()}


def refuse_container(container: str | None) -> None:
    if container:
        raise InvalidInputError(f"container: a local replica has none, so not {quote(container)}. Leave it out.")


def _stream(folder: JobFolder, query: LogQuery, statuses: Iterator[JobStatus]) -> Iterator[LogLine]:
    """Open the logs at once, so that `tail` counts back from the time of the call."""
    readers = _readers(folder, query.replicas, query.attempt)
    for reader in readers.values():
        if query.since is not None:
            reader.skip_to_time(query.since)
        if query.tail is not None:
            reader.skip_to_last(query.tail)
    lines = _follow(folder, query, readers, statuses) if query.follow else _merge(readers, query.attempt, set())
    return lines if query.since is None else (line for line in lines if line.time >= query.since)


def _follow(
    folder: JobFolder, query: LogQuery, readers: dict[str, LogReader], statuses: Iterator[JobStatus]
) -> Iterator[LogLine]:
    attempt = query.attempt
    for status in statuses:  # Each is taken before the logs are read, so "finished" means that all is there.
        query = query._replace(replicas=query.followed(status))
        readers |= _readers(folder, [each for each in query.replicas if each not in readers], attempt)
        while attempt < status.attempt:
            yield from _merge(readers, attempt, set())
            attempt += 1
            readers = _readers(folder, query.replicas, attempt)
        writing = {each.name for each in status.replicas if each.state in (State.PENDING, State.RUNNING)}
        yield from _merge(readers, attempt, set() if status.state.finished else writing)
        if status.state.finished:
            return


def _readers(folder: JobFolder, replicas: Sequence[str], attempt: int) -> dict[str, LogReader]:
    return {replica: LogReader(folder.log(attempt, replica)) for replica in replicas}


def _merge(readers: dict[str, LogReader], attempt: int, writing: set[str]) -> Iterator[LogLine]:
    def lines(replica: str) -> Iterator[LogLine]:
        for time, line in readers[replica].read(final=replica not in writing):
            yield log_line(replica, attempt, time, line)

    return heapq.merge(*map(lines, readers), key=lambda line: line.time)
