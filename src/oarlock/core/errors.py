"""Define the exceptions that Oarlock raises."""

from collections.abc import Iterable

from oarlock.core.text import field_name, near_match, quote

FieldPath = tuple[str | int, ...]


class OarlockError(Exception):
    """Every error derives from this class. Its message is written for the user."""


class InvalidInputError(OarlockError, ValueError):
    """An argument, file or setting is wrong. Nothing was created or changed."""


class InvalidJobError(InvalidInputError):
    """One field of a job is wrong, or the backend cannot honour it."""

    def __init__(self, path: FieldPath, problem: str, where: str | None = None) -> None:
        super().__init__(path, problem, where)
        self.path = path
        self.problem = problem
        self.where = where
        """If it is known, this says where the user wrote the field: a flag, or a file and line."""

    @property
    def field(self) -> str:
        """Return the field's name in a job file, such as `roles.worker.replicas` or `mounts[0].path`."""
        return field_name(self.path)

    def __str__(self) -> str:
        where = self.where or self.field
        return f"{where}: {self.problem}" if where else self.problem


class JobNotFoundError(OarlockError, LookupError):
    """No job, or no cron, sweep or pipeline, has that name."""

    @classmethod
    def of_other_kind(cls, name: str, kind: str, wanted: str) -> "JobNotFoundError":
        return cls(f"No {wanted} is named {name!r}, but a {kind} is. Check -T.")

    @classmethod
    def but_a_cron(cls, name: str) -> "JobNotFoundError":
        return cls(
            f"{name!r} is a cron, not a job. 'oarlock cron get {name}' shows its runs, and 'cron delete' removes it."
        )

    @classmethod
    def but_a_workflow(cls, name: str, kind: str) -> "JobNotFoundError":
        return cls(f"{name!r} is a {kind}, not a job. 'oarlock {kind} get {name}' shows its jobs.")

    @classmethod
    def but_a_service(cls, name: str, kind: str) -> "JobNotFoundError":
        noun, command = (kind, kind) if kind == "notebook" else ("service", "serve")
        return cls(
            f"{name!r} is a {noun}, not a job. Its commands start with '{command}': oarlock {command} get {name}"
        )

    @classmethod
    def of_workflow(cls, name: str, kind: str, where: str, names: Iterable[str]) -> "JobNotFoundError":
        return cls(f"No {kind} {where} is named {quote(name)}. {_where_to_look(name, names, f'{kind} list')}")

    @classmethod
    def of_job(cls, name: str, where: str, names: Iterable[str]) -> "JobNotFoundError":
        return cls(f"No job {where} is named {quote(name)}. {_where_to_look(name, names, 'list')}")

    @classmethod
    def of_cron(cls, name: str, where: str, names: Iterable[str]) -> "JobNotFoundError":
        fix = _where_to_look(name, names, "cron list")
        return cls(f"{where[0].upper()}{where[1:]} has no cron named {quote(name)}. {fix}")


def _where_to_look(name: str, names: Iterable[str], command: str) -> str:
    return f"Did you mean {match!r}?" if (match := near_match(name, names)) else f"'oarlock {command}' shows them all."


class ModelNotFoundError(JobNotFoundError):
    """No model has that name, or it has no such version."""

    @classmethod
    def of_model(cls, name: str, names: Iterable[str]) -> "ModelNotFoundError":
        return cls(f"No model is named {quote(name)}. {_where_to_look(name, names, 'model list')}")


class ServiceNotFoundError(JobNotFoundError):
    """No model server or notebook has that name, or it has no such version."""

    @classmethod
    def of_service(cls, name: str, noun: str, command: str, names: Iterable[str]) -> "ServiceNotFoundError":
        return cls(f"No {noun} is named {quote(name)}. {_where_to_look(name, names, f'{command} list')}")


class JobExistsError(OarlockError):
    """The name is in use."""

    @classmethod
    def of_job(cls, name: str) -> "JobExistsError":
        return cls(f"A job named {name!r} exists. Choose another name, or add --replace to delete that one.")

    @classmethod
    def of_cron(cls, name: str) -> "JobExistsError":
        return cls(f"A cron named {name!r} exists. Choose another name, or add --replace, which keeps its runs.")

    @classmethod
    def of_workflow(cls, name: str, kind: str) -> "JobExistsError":
        return cls(f"A {kind} named {name!r} exists. Choose another name, or add --replace to delete it and its jobs.")


class JobStateError(OarlockError):
    """The job's state does not allow the operation, such as resuming one that has finished."""


class WaitTimeoutError(OarlockError, TimeoutError):
    """The wait ran out of time. The job goes on."""


class BackendError(OarlockError):
    """The backend, or its storage, could not do what was asked."""


class ServiceError(BackendError):
    """A service will not come up by waiting. The client says which service, and what to try."""

    def __init__(self, problem: str, *, is_image_at_fault: bool = False) -> None:
        super().__init__(problem)
        self.problem, self.is_image_at_fault = problem, is_image_at_fault
