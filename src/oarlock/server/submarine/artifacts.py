"""Show an experiment's output folder as Submarine's artifacts, whose paths are `experiment/ID/PATH`."""

import json
import re
import tempfile
from pathlib import Path

from oarlock.backends.output import NotInOutputError, checked_path
from oarlock.core.errors import InvalidInputError
from oarlock.core.text import quote
from oarlock.job.schema import JsonObject
from oarlock.job.status import JobStatus
from oarlock.runtime.models.files import SourceError, list_files
from oarlock.runtime.read_storage import matching_files
from oarlock.server.context import ServerContext
from oarlock.server.routing import Router
from oarlock.server.submarine.experiments import find_experiment

route = Router()
_DESCRIPTION = "description.json"
_MAX_DESCRIPTION_BYTES = 2**20


@route("GET /experiment/artifacts/{id}")
def list_artifacts(context: ServerContext, id: str) -> list[str]:
    if folder := _local_output(find_experiment(context, id)):
        paths = {file.relative_to(folder) for file in matching_files(folder, ["*"])}
    else:  # A claim's files can be listed only by reading them.
        pieces = context.client._backend.files.read_from(id, ["*"], {})
        paths = {Path(path).relative_to("output") for path, _, _ in pieces}
    return sorted(f"experiment/{id}/{path}" for path in paths)


def find_artifact(context: ServerContext, base_dir: str) -> tuple[str, str]:
    """Return the experiment that `baseDir` names, and the path within its output folder. It reaches nothing else."""
    if not (found := re.fullmatch(r"experiment/([^/\0]+)/?([^\0]*)", base_dir)):
        problem = f"{quote(base_dir)} is not in an experiment's output" if base_dir else "is missing"
        raise InvalidInputError(f"baseDir: {problem}. Write it like experiment/ID/model.")
    experiment = find_experiment(context, found[1])
    try:
        path = checked_path(found[2] or ".")
        if folder := _local_output(experiment):
            _refuse_links_out(folder.resolve(), path)
    except InvalidInputError as error:
        raise InvalidInputError(f"baseDir: {error}") from None
    return experiment.name, path


def read_description(context: ServerContext, id: str, path: str) -> JsonObject:
    """Return what Submarine's `save_model` notes beside a model's files, or nothing if there is no such file."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            with context.client.cp(id, f"{path}/{_DESCRIPTION}", scratch).open("rb") as file:
                description = json.loads(file.read(_MAX_DESCRIPTION_BYTES))
        except NotInOutputError:
            return {}
        except (OSError, ValueError, RecursionError):
            description = None
    if not isinstance(description, dict):
        raise InvalidInputError(f"baseDir: its {_DESCRIPTION} is not a JSON object. Mend it, or name the model's file.")
    return description


def _local_output(experiment: JobStatus) -> Path | None:
    return Path(experiment.output_dir) if experiment.output_dir and not experiment.namespace else None


def _refuse_links_out(folder: Path, path: str) -> None:
    """The registry follows links, which could lead to any file of this machine."""
    try:
        files = list_files(folder / path)
    except (SourceError, OSError):
        raise InvalidInputError(
            f"{quote(path)} is missing, is empty or has a broken link. /experiment/artifacts/ID lists the files."
        ) from None
    for name in (name for name, file in files.items() if not file.resolve().is_relative_to(folder)):
        raise InvalidInputError(f"{quote(name)} is a link out of the experiment's output. Save a copy there instead.")
