"""Read and compare the results of evaluations. This is `Client.evaluations`."""

import builtins
import math
import re
from collections.abc import Iterable, Sequence

import msgspec

from oarlock.backends.protocols import Backend
from oarlock.client.selection import checked_name
from oarlock.core.errors import InvalidInputError, JobNotFoundError, JobStateError
from oarlock.core.measures import Better, Requirement, Value, best, better, directions, parse_requirement
from oarlock.core.results import format_values
from oarlock.core.states import State
from oarlock.core.text import Notify, join_words, quote, spelling_hint
from oarlock.job.evaluation import Evaluation
from oarlock.job.status import JobStatus
from oarlock.runtime.check_results import Bundle


class Results(msgspec.Struct, kw_only=True):
    """These are the results that an evaluation wrote."""

    status: JobStatus
    evaluation: Evaluation
    values: dict[str, Value] = {}
    """Nested keys are joined by dots. An empty cell or a null is None."""
    shown: dict[str, str] = {}
    """These are the values as the command line and the page show them."""
    problem: str = ""
    """If there are no values, this says why."""
    missed: dict[str, str] = {}
    """This maps each requirement that is not met to how the results miss it."""


class ComparedMetric(msgspec.Struct, kw_only=True):
    """This is one row of a comparison. Each tuple has an item for each evaluation."""

    name: str
    better: Better | None
    values: tuple[Value, ...]
    """A value is None where an evaluation lacks the metric."""
    differences: tuple[float | None, ...]
    """Each difference is taken from the first evaluation that has results."""
    best: tuple[bool, ...]
    shown: tuple[str, ...] = ()
    """These are the values as the command line and the page show them. Numbers that differ never look alike."""
    shown_differences: tuple[str, ...] = ()
    """These are the differences in the same way, and empty where there is none."""


class Comparison(msgspec.Struct, kw_only=True):
    """A comparison holds several evaluations' results, and a row for each metric."""

    results: tuple[Results, ...]
    metrics: tuple[ComparedMetric, ...]
    notices: tuple[str, ...] = ()
    """These say why the comparison may mislead."""


class Evaluations:
    """An evaluation is a job, so the client's own methods work on it too."""

    def __init__(self, backend: Backend, notify: Notify) -> None:
        self._backend, self._notify = backend, notify

    def list(self, *, model_name: str | None = None, all_namespaces: bool = False) -> builtins.list[JobStatus]:
        """List every evaluation, or those of one model, newest first."""
        jobs = self._backend.jobs.all(self._notify, everywhere=all_namespaces)
        jobs += self._backend.jobs.foreign_evaluations(everywhere=all_namespaces)
        found = (job for job in jobs if job.evaluation and model_name in (None, job.evaluation.model_name))
        return sorted(found, key=lambda job: job.created_at, reverse=True)

    def get(self, name: str) -> Results:
        """Return an evaluation's results, or the reason why it has none."""
        return self._results(self._backend.jobs.get(checked_name(name)))

    def compare(
        self,
        names: Sequence[str] = (),
        *,
        model_name: str | None = None,
        higher: Iterable[str] = (),
        lower: Iterable[str] = (),
    ) -> Comparison:
        """Compare the named evaluations, or all those of one model in the order of its versions.

        `higher` and `lower` say which direction is better for a metric. Otherwise a requirement does, or else the
        metric's name.
        """
        if bool(names) == bool(model_name) or isinstance(names, str):
            raise InvalidInputError("Say what to compare: either the names of evaluations, or a model's name.")
        names = [checked_name(name, "names") for name in names]
        statuses = self._of_model(model_name) if model_name else map(self._backend.jobs.get, dict.fromkeys(names))
        results = tuple(map(self._results, statuses))
        notices = []
        if len(data := {each.evaluation.dataset_path for each in results}) > 1:
            notices.append(f"They were evaluated on different data: {join_words(sorted(map(quote, data)), most=4)}.")
            self._notify(notices[-1])
        metrics = list({name.casefold(): name for each in results for name in each.values}.values())
        bounds = [parse_requirement(text) for each in results for text in each.evaluation.require]
        direction_by_metric = {each.metric.casefold(): each.better for each in bounds if each.better}
        direction_by_metric |= {
            name.casefold(): direction for name, direction in directions(metrics, higher, lower).items()
        }
        folded = [{name.casefold(): value for name, value in each.values.items()} for each in results]
        rows = tuple(_compare_metric(name, folded, direction_by_metric, bounds) for name in metrics)
        return Comparison(results=results, metrics=rows, notices=tuple(notices))

    def _of_model(self, model_name: str) -> builtins.list[JobStatus]:
        jobs = [(job, job.evaluation) for job in reversed(self.list()) if job.evaluation]
        if not (own := [each for each in jobs if each[1].model_name == model_name]):
            models = sorted({evaluation.model_name for _, evaluation in jobs})
            fix = spelling_hint(model_name, models) if models else "'oarlock evaluate model' starts one."
            raise JobNotFoundError(f"No evaluation is of a model named {quote(model_name)}. {fix}")
        return [job for job, _ in sorted(own, key=lambda each: _version_order(each[1].model_version or ""))]

    def _results(self, status: JobStatus) -> Results:
        if not (evaluation := status.evaluation):
            raise JobStateError(
                f"{status.name} is a {status.kind}, not an evaluation. Try: oarlock metrics {status.name}"
            )
        if not (content := self._backend.files.results(status.name) if status.state.finished else None):
            return Results(status=status, evaluation=evaluation, problem=_no_results_reason(status, evaluation))
        values, problem = Bundle.decode(content).read()
        required = {text: parse_requirement(text) for text in evaluation.require}
        misses = {
            text: "there are no results" if problem else each.describe_miss(values) for text, each in required.items()
        }
        missed = {text: miss for text, miss in misses.items() if miss}
        shown = {name: format_values([value], _bounds_of(name, required.values()))[0] for name, value in values.items()}
        return Results(status=status, evaluation=evaluation, values=values, shown=shown, problem=problem, missed=missed)


def _no_results_reason(status: JobStatus, evaluation: Evaluation) -> str:
    start = f"{evaluation.metrics_path or 'METRICS_PATH'} has not been read"
    if status.labels.get("createdBy") == "EvaluateJob":
        return f"{start}: Arena started this evaluation, so nothing has collected its results."
    if status.state is not State.SUCCEEDED:
        return f"{start}: the evaluation is {status.state}" + (
            f": {status.reason.rstrip('.')}." if status.reason else "."
        )
    if status.lead.pod is None:
        return f"{start}: the evaluation's pod was deleted first."
    return f"{start}: the pod's log is gone, or an image's own command wrote it outside any mounted volume."


def _version_order(version: str) -> list[str | int]:
    """Return a sort key under which version 10 follows version 9."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]{1,30})", version))]


def _bounds_of(metric: str, requirements: Iterable[Requirement]) -> list[float]:
    return [each.bound for each in requirements if each.metric.casefold() == metric.casefold()]


def _compare_metric(
    name: str, results: Sequence[dict[str, Value]], direction_by_metric: dict[str, Better], bounds: list[Requirement]
) -> ComparedMetric:
    values = tuple(each.get(name.casefold()) for each in results)
    direction, first = (
        direction_by_metric.get(name.casefold()) or better(name),
        next(at for at, each in enumerate(results) if each),
    )

    def difference(value: Value, base: Value) -> float | None:
        if isinstance(value, float) and isinstance(base, float) and math.isfinite(value - base):
            return float(f"{value - base:.12g}")
        return None

    top, differ = best(values, direction), len({value for value in values if value is not None}) > 1
    differences = tuple(difference(value, values[first]) if at > first else None for at, value in enumerate(values))
    return ComparedMetric(
        name=name,
        better=direction,
        values=values,
        differences=differences,
        best=tuple(differ and top is not None and value == top for value in values),
        shown=format_values(values, _bounds_of(name, bounds)),
        shown_differences=tuple(f"{each:+.3g}" if each else "" for each in differences),
    )
