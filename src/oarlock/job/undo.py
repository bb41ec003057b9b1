"""Take back what a submission has created beside its job, if it fails or if a later job of the same file does."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

_collector: ContextVar[ExitStack | None] = ContextVar("collector", default=None)


@contextmanager
def all_or_nothing() -> Iterator[ExitStack]:
    """Give a stack whose callbacks run, last first, if the block fails. Otherwise `collect_undo` may get them."""
    with ExitStack() as undo:
        yield undo
        done = undo.pop_all()
    if collector := _collector.get():
        collector.push(done)


@contextmanager
def collect_undo() -> Iterator[ExitStack]:
    """Give a stack that collects the callbacks of each `all_or_nothing` in the block. Only its `close` runs them."""
    token = _collector.set(collected := ExitStack())
    try:
        yield collected
    finally:
        _collector.reset(token)
