"""Show an experiment's output folder as Submarine's artifacts, whose paths are `experiment/ID/PATH`."""

import json
import posixpath
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from oarlock.core.errors import InvalidInputError
from oarlock.core.text import quote
from oarlock.job.schema import JsonObject
from oarlock.job.status import JobStatus
from oarlock.runtime.models.files import SourceError, list_files
from oarlock.server.context import ServerContext
from oarlock.server.routing import Router
from oarlock.server.submarine.experiments import find_experiment

route = Router()
_DESCRIPTION = "description.json"
_SEE_THE_LIST = "/experiment/artifacts/ID lists the files."


@route("GET /experiment/artifacts/{id}")
def list_artifacts(context: ServerContext, id: str) -> list[str]:
    return sorted(f"experiment/{id}/{path}" for path in context.client.output_files(find_experiment(context, id).name))


def find_artifact(context: ServerContext, base_dir: str) -> tuple[JobStatus, str]:
    """Return the experiment that `baseDir` names, and the path within its output folder. It reaches nothing else."""
    if not (found := re.fullmatch(r"experiment/([^/\0]+)/?([^\0]*)", base_dir)):
        problem = f"{quote(base_dir)} is not in an experiment's output" if base_dir else "is missing"
        raise InvalidInputError(f"baseDir: {problem}. Write it like experiment/ID/model.")
    experiment, path = find_experiment(context, found[1]), posixpath.normpath(found[2])
    if path.partition("/")[0] in ("", ".."):
        raise InvalidInputError(f"baseDir: {quote(path)} is outside the job's output folder. Give a path within it.")
    if folder := _local_output(experiment):
        _refuse_links_out(folder.resolve(), path)
    return experiment, path


def require_artifact(context: ServerContext, experiment: JobStatus, path: str) -> None:
    """Refuse a path that holds no file. In a cluster this is slow, so it only serves to explain a failure."""
    if not any(Path(each).is_relative_to(path) for each in context.client.output_files(experiment.name)):
        raise InvalidInputError(f"baseDir: {quote(path)} is missing or empty. {_SEE_THE_LIST}") from None


def read_description(context: ServerContext, experiment: JobStatus, path: str) -> JsonObject:
    """Return what Submarine's `save_model` notes beside a model's files, or nothing if there is no such file."""
    wanted = Path(path, _DESCRIPTION)
    if str(wanted) not in context.client.output_files(experiment.name):
        return {}
    with tempfile.TemporaryDirectory() as folder, suppress(ValueError, RecursionError):
        if isinstance(
            description := json.loads(context.client.cp(experiment.name, str(wanted), folder).read_bytes()), dict
        ):
            return description
    raise InvalidInputError(f"baseDir: its {_DESCRIPTION} is not a JSON object. Mend it, or name the model's file.")


def _local_output(experiment: JobStatus) -> Path | None:
    return Path(experiment.output_dir) if experiment.output_dir and not experiment.namespace else None


def _refuse_links_out(folder: Path, path: str) -> None:
    """The registry follows links, which could lead to any file of this machine."""
    try:
        files = list_files(folder / path)
    except (SourceError, OSError):
        raise InvalidInputError(
            f"baseDir: {quote(path)} is missing, is empty or has a broken link. {_SEE_THE_LIST}"
        ) from None
    for name in (name for name, file in files.items() if not file.resolve().is_relative_to(folder)):
        raise InvalidInputError(f"baseDir: {quote(name)} is a link out of the output folder. Save a copy there.")
