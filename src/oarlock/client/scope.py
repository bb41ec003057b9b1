"""What a client hands to its parts: its backend, and how to plan for that or reach another namespace."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from oarlock.backends.protocols import Backend
from oarlock.core.text import Notify

if TYPE_CHECKING:
    from oarlock.client.diagnosis import Diagnosis
    from oarlock.client.submission import Planner


class Scope(NamedTuple):
    backend: Backend
    on: str
    notify: Notify
    planner: Callable[[], Planner]
    backend_for: Callable[[str | None], Backend]
    """Returns the backend for the namespace that a file names, unless the client was given one of its own."""
    why_of_job: Callable[[str], Diagnosis]
