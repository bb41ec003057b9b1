"""Tell the user how far the work on many files has come."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from oarlock.core.text import Notify

_BATCH = 250
_SILENT_SECONDS = 1.0


def batches(names: Iterable[str]) -> Iterator[list[str]]:
    rest = iter(names)
    while batch := list(islice(rest, _BATCH)):
        yield batch


def report_progress(done: Iterable[Sequence[object]], total: int, verb: str, notify: Notify) -> None:
    """Go through the batches that `done` works on. Give a notice after a second, and each time that time doubles."""
    began, patience, count = time.monotonic(), _SILENT_SECONDS, 0
    for batch in done:
        count += len(batch)
        if count < total and (elapsed := time.monotonic() - began) >= patience:
            notify(f"--code has {verb} {count:,} of {total:,} files.")
            patience = 2 * elapsed
