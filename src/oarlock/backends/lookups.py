"""Let a command that asks several things about one job look it up once. Each lookup costs a cluster two requests."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

found: ContextVar[dict[str, Any] | None] = ContextVar("found", default=None)
"""Within `one_lookup`, a backend may keep here what it has found under a job's name."""


@contextmanager
def one_lookup() -> Iterator[None]:
    """Nothing within this may wait for a job to change, or use a second client."""
    token = found.set({})
    try:
        yield
    finally:
        found.reset(token)
