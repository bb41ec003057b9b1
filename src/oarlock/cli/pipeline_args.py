"""Read the pipeline that a command line describes: a file, with flags for the whole and for every step."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

from msgspec.structs import replace

from oarlock.builders.flags import job_flags
from oarlock.builders.overrides import Overrides
from oarlock.core.errors import InvalidJobError
from oarlock.formats.files import FileEntry
from oarlock.job.model import Job, RunPolicy
from oarlock.job.pipeline import Pipeline


class LocatedPipeline(NamedTuple):
    pipeline: Pipeline
    locating_errors: Callable[[], AbstractContextManager[None]]
    """Inside this context, an error about a field names the flag, or the file and line, that set it."""


def pipeline_from_args(entry: FileEntry, flags: Mapping[str, Any]) -> LocatedPipeline:
    own = {flag.key for flag in job_flags() if flag.path[0] in ("name", "schedule") or flag.path == ("run", "suspend")}
    whole = Overrides({key: value for key, value in flags.items() if key in own}, ())
    by_step: dict[str, Overrides] = {}

    @contextmanager
    def locating_errors() -> Iterator[None]:
        with entry.locating_errors(), whole.attributing_errors(only_given=True), _attributing_errors(by_step):
            yield

    with locating_errors():
        pipeline, steps = entry.read_pipeline(), {}
        for name, step in pipeline.steps.items():
            by_step[name] = Overrides({key: value for key, value in flags.items() if key not in own}, ())
            try:
                steps[name] = replace(step, job=by_step[name].apply(step.job))
            except InvalidJobError as error:
                raise InvalidJobError(("steps", name, *error.path), error.problem, error.where) from None
        run = RunPolicy(suspend=pipeline.suspend)
        given = whole.apply(Job(kind="job", name=pipeline.name, schedule=pipeline.schedule, run=run))
    changed = replace(pipeline, name=given.name, steps=steps, schedule=given.schedule, suspend=given.run.suspend)
    return LocatedPipeline(changed, locating_errors)


@contextmanager
def _attributing_errors(by_step: Mapping[str, Overrides]) -> Iterator[None]:
    try:
        yield
    except InvalidJobError as error:
        match error.path:
            case ("steps", str(name), *field) if name in by_step and field:
                flag = by_step[name].flag_for(tuple(field), only_given=True)
                raise InvalidJobError(
                    error.path, error.problem, error.where or (flag and f"{flag}, in step {name}")
                ) from None
        raise
