"""Collect a job's fields while it is read from another project's format."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.text import Notify, field_name, near_match
from oarlock.frameworks.planning import checked_job
from oarlock.job.model import Job
from oarlock.job.reading import read_job
from oarlock.job.schema import JsonObject

FindRuntime = Callable[[str, str, str | None], JsonObject | None]
"""Returns the manifest of a TrainJob's runtime, given its name, its kind and the TrainJob's namespace."""


class Draft:
    """A draft holds unchecked fields of a job file, and remembers where in the original each came from."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.fields: JsonObject = {"conventions": "kubernetes"}
        self.notices: list[tuple[FieldPath, str]] = []
        self._origins: dict[FieldPath, FieldPath] = {}

    @classmethod
    def within(cls, outer: "Draft", locations: Mapping[FieldPath, FieldPath], read: Callable[[], "Draft"]) -> "Draft":
        """Read a manifest that is nested in another.

        `locations` maps path prefixes in the inner manifest, longest first, to paths in the outer one.
        """

        def moved(path: FieldPath) -> FieldPath:
            return next(
                (*there, *path[len(start) :]) for start, there in locations.items() if path[: len(start)] == start
            )

        try:
            draft = read()
        except InvalidJobError as error:
            raise InvalidJobError(moved(error.path), error.problem) from None
        draft._origins = {field: moved(origin) for field, origin in draft._origins.items()}
        draft.notices = [*outer.notices, *((moved(origin), notice) for origin, notice in draft.notices)]
        return draft

    def set(self, field: FieldPath, origin: FieldPath, value: object) -> None:
        """Set a field and record its origin. None sets no value, but errors about the field still name the origin."""
        self._origins[field] = origin
        if value is not None:
            parent: Any = self.fields
            for step in field[:-1]:
                parent = parent.setdefault(step, {})
            parent[field[-1]] = value

    def add_notice(self, origin: FieldPath, notice: str) -> None:
        self.notices.append((origin, notice))

    def needs_operator(self, origin: FieldPath, why: str) -> None:
        """Record a field that has no equal. The job is refused when it is planned, unless its operator is to run it."""
        self.set(("needs_operator", field_name(origin)), origin, why)

    def move_origins(self, field: FieldPath, origin: FieldPath) -> None:
        """Record that a field, with all that is in it, comes from another place."""
        self._origins = {each: old for each, old in self._origins.items() if each[: len(field)] != field}
        self._origins[field] = origin

    def add_unknown_field_notice(self, origin: FieldPath, known: Iterable[str]) -> None:
        meant = near_match(str(origin[-1]), known)
        fix = f" Did you mean {meant!r}?" if meant else ""
        self.add_notice(origin, f"is not a field of {self.title}, so it is left out.{fix}")

    def hoist_shared(self, *keys: str) -> None:
        """Where all roles agree on these fields, make them the job's."""
        roles = self.fields.get("roles", {})
        values = [[role.get(key) for key in keys] for role in roles.values()]
        if not values or any(each != values[0] for each in values):
            return
        for key in keys:
            within = ("roles", next(iter(roles)), key)
            self._origins |= {field[2:]: origin for field, origin in self._origins.items() if field[:3] == within}
            for role in roles.values():
                if key in role:
                    self.fields[key] = role.pop(key)

    def origin_of(self, field: FieldPath) -> FieldPath:
        length = next((n for n in range(len(field), 0, -1) if field[:n] in self._origins), 0)
        return (*self._origins[field[:length]], *field[length:]) if length else field

    def job(self, notify: Notify) -> Job:
        """Check and return the job, for data that came from no file. Errors and notices name the original's fields."""
        try:
            job = checked_job(read_job(self.fields))
        except InvalidJobError as error:
            raise InvalidJobError(self.origin_of(error.path), error.problem) from None
        self.send_notices(notify)
        return job

    def send_notices(self, notify: Notify) -> None:
        for origin, notice in self.notices:
            notify(f"{field_name(origin)}: {notice}")
