"""Explain a failure by an input that the job never got: a file that its snapshot lacks, or a model not yet trained."""

import re
from contextlib import suppress
from pathlib import PurePosixPath

from msgspec.structs import replace

from oarlock.backends.protocols import Backend
from oarlock.client.diagnosis import Diagnosis
from oarlock.core.errors import OarlockError
from oarlock.core.states import State
from oarlock.job.status import Failure, JobStatus

_MISSING = re.compile(
    r"no such file|not ?found|does ?n[o']t exist|no module named|(?:cannot|can't|could ?n[o']t|unable to|failed to)"
    r" (?:open|find|stat|access|load|cd)|(?:is ?n[o']t|not) (?:a|an existing) (?:file|dir|folder|local folder)",
    re.IGNORECASE,
)
_WORKING_COPY = re.compile(r".*/(?:oarlock|[^/]+\.[0-9a-f]{8})/work/")


def with_missing_input(diagnosis: Diagnosis, status: JobStatus, backend: Backend) -> Diagnosis:
    if not (failure := status.failure):
        return diagnosis
    with suppress(OarlockError):  # Whatever cannot be looked up, the diagnosis stands as it is.
        if status.evaluation and (trainer := status.evaluation.model_job):
            diagnosis = _with_unfinished_model(diagnosis, status, backend.jobs.get(trainer))
        paths = missing_paths(failure)
        if paths and (found := left_out_among(paths, backend.records.code(status.name).left_out)):
            detail = f"{found} was in the code folder, but --code left it out."
            hint = (
                "--code leaves out empty folders, and what .gitignore or .oarlockignore names. Stop ignoring it, or "
                "have the program create it. Data belongs outside the code, under an absolute path or on a claim."
            )
            if PurePosixPath(found).name.startswith(".env"):
                hint = "Such a file often holds secrets, so keep it ignored, and pass each variable on with -e NAME."
            return replace(diagnosis, details=(detail, *diagnosis.details), hint=hint)
    return diagnosis


def missing_paths(failure: Failure) -> list[str]:
    """Return the words, as relative paths, of the failure's lines that say that something is missing."""
    lines = [line for line in (failure.message, *failure.last_lines[-3:]) if _MISSING.search(line)]
    modules = [name.replace(".", "/") for line in lines for name in re.findall(r"No module named '?([\w.]+)", line)]
    quoted = [each for line in lines for each in re.findall(r"""['"`]([^'"`]+)['"`]""", line)]
    words = [word.rstrip(".") for line in lines for word in re.findall(r"""[^\s'"`:,()]*[./][^\s'"`:,()]*""", line)]
    words += [each for line in lines for each in re.findall(r"(?i)(?:directory|folder|file|path) ([\w-]+) does", line)]
    paths = [*quoted, *words, *modules, *(f"{each}.py" for each in modules)]
    return [_WORKING_COPY.sub("", path).removeprefix("./") for path in paths]


def left_out_among(paths: list[str], left_out: tuple[str, ...]) -> str | None:
    """Return the path that was left out, if one of the missing paths is that one or lies within it."""
    within = (each for each in left_out for path in paths if f"{path}/".startswith(f"{each.removesuffix('/')}/"))
    return next(within, None)


def _with_unfinished_model(diagnosis: Diagnosis, status: JobStatus, trainer: JobStatus) -> Diagnosis:
    """Blame the job that trains the model, if it had not succeeded by the time that the evaluation started."""
    began, name = status.started_at or status.ended_at, trainer.name
    had_ended = bool(trainer.ended_at and began and trainer.ended_at <= began + 1)  # Pods' times are whole seconds.
    if trainer.created_at > status.created_at or (had_ended and trainer.state is State.SUCCEEDED):
        return diagnosis
    if trainer.state in (State.FAILED, State.STOPPED):
        problem, hint = f"is {trainer.state}", f"See why that did not succeed: oarlock why {name}"
    else:
        wait = "" if trainer.state.finished else f"oarlock wait {name} && "
        problem, hint = "had not finished", f"Evaluate it once it has: {wait}oarlock rerun {status.name}"
    summary = f"{status.name} failed: {name}, which trains its model, {problem}."
    return replace(
        diagnosis, summary=summary, details=(f"The error was: {status.reason}", *diagnosis.details), hint=hint
    )
