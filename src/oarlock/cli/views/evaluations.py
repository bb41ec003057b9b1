"""Show evaluations as text, and as the data of `-o json`, where Arena's keys come before our own."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from oarlock.cli.views.tables import key_value_table, namespaced_table, table
from oarlock.cli.views.times import local_time, timestamp_seconds
from oarlock.core.states import State
from oarlock.core.text import json_value, shorten
from oarlock.job.status import JobStatus

if TYPE_CHECKING:
    from oarlock.client.evaluations import ComparedMetric, Comparison, Results


_MAX_ROWS = 200


def evaluation_data(status: JobStatus) -> dict[str, Any]:
    evaluation = status.evaluation
    assert evaluation
    return {
        "uuid": status.uid,
        "jobId": status.labels.get("jobId", status.uid),
        "name": status.name,
        "namespace": status.namespace or "",
        "modelName": evaluation.model_name,
        "modelPath": evaluation.model_path,
        "modelVersion": evaluation.model_version or "",
        "metricsPath": evaluation.metrics_path or "",
        "datasetPath": evaluation.dataset_path or "",
        "status": _arena_status(status),
        "creationTimestamp": timestamp_seconds(status.created_at),
        "state": status.state.value,
        "reason": status.reason,
        "require": list(evaluation.require),
    }


def results_data(results: "Results") -> dict[str, Any]:
    metrics = None if results.problem else {name: json_value(value) for name, value in results.values.items()}
    return evaluation_data(results.status) | {"metrics": metrics, "problem": results.problem, "missed": results.missed}


def evaluations_table(statuses: Sequence[JobStatus], namespaces: bool) -> str:
    header = ("NAME", "MODEL_NAME", "MODEL_VERSION", "STATUS", "CREATE_TIME", "REASON")
    rows = [
        (
            status.name,
            status.evaluation.model_name,
            status.evaluation.model_version or "N/A",
            _arena_status(status),
            local_time(status.created_at),
            shorten(status.reason, 120),
        )
        for status in statuses
        if status.evaluation
    ]
    return namespaced_table(header, zip((status.namespace for status in statuses), rows, strict=True), namespaces)


def results_text(results: "Results") -> str:
    status, evaluation = results.status, results.evaluation
    settings = {
        "Name": status.name,
        "Namespace": status.namespace,
        "Status": _arena_status(status),
        "Reason": status.reason,
        "ModelName": evaluation.model_name,
        "ModelVersion": evaluation.model_version,
        "ModelPath": evaluation.model_path,
        "DatasetPath": evaluation.dataset_path,
        "MetricsPath": evaluation.metrics_path,
        "CreateTime": local_time(status.created_at),
    }
    parts = [key_value_table(settings), values_text(results)]
    if evaluation.require:
        met = "met" if results.values else "not checked"
        rows = ((each, f"missed: {miss}" if (miss := results.missed.get(each)) else met) for each in evaluation.require)
        parts.append(f"Requirements:\n{table(rows, '  ')}")
    return "\n\n".join(parts)


def values_text(results: "Results") -> str:
    if results.problem:
        return f"No results: {results.problem}"
    rows = list(results.shown.items())[:_MAX_ROWS]
    return f"Results:\n{table(rows, '  ')}{_truncation_note(len(results.values))}"


def comparison_data(comparison: "Comparison") -> dict[str, Any]:
    names = [each.status.name for each in comparison.results]
    return {
        "evaluations": list(map(results_data, comparison.results)),
        "metrics": [
            {
                "name": metric.name,
                "better": metric.better,
                "values": dict(zip(names, map(json_value, metric.values), strict=True)),
                "differences": dict(zip(names, metric.differences, strict=True)),
                "best": [name for name, is_best in zip(names, metric.best, strict=True) if is_best],
            }
            for metric in comparison.metrics
        ],
    }


def comparison_rows(comparison: "Comparison") -> Iterator[Sequence[object]]:
    yield "evaluation", "model", "version", "status", "metric", "value", "difference", "best", "problem"
    for at, each in enumerate(comparison.results):
        start = each.status.name, each.evaluation.model_name, each.evaluation.model_version, _arena_status(each.status)
        if each.problem:
            yield *start, None, None, None, None, each.problem
        for metric in () if each.problem else comparison.metrics:
            yield *start, metric.name, metric.values[at], metric.differences[at], str(metric.best[at]).lower(), None


def comparison_text(comparison: "Comparison") -> str:
    results, metrics = comparison.results, comparison.metrics
    rows = [
        ("", *(each.status.name for each in results)),
        ("model", *(f"{each.evaluation.model_name} {each.evaluation.model_version or ''}" for each in results)),
        ("status", *(_arena_status(each.status) for each in results)),
        ("", *("" for _ in results)),
        *((metric.name, *_cells(metric)) for metric in metrics[:_MAX_ROWS]),
    ]
    notes = ["* marks the best."] if any(any(metric.best) for metric in metrics) else []
    if any(not metric.better and any(metric.differences) for metric in metrics):
        notes.append("Where a metric's name does not say which way is better, give --higher or --lower.")
    for each in results:
        if each.problem or each.status.reason:
            notes.append(f"{each.status.name}: {each.problem or each.status.reason}")
    return "\n".join([table(rows).rstrip() + _truncation_note(len(metrics)), *([""] if notes else []), *notes])


def _cells(metric: "ComparedMetric") -> Iterator[str]:
    for value, difference, is_best in zip(metric.shown, metric.shown_differences, metric.best, strict=True):
        yield value + (f" ({difference})" if difference else "") + (" *" if is_best else "")


def _truncation_note(rows: int) -> str:
    return f"\nand {rows - _MAX_ROWS:,} more, which -o json and -o csv have" if rows > _MAX_ROWS else ""


def _arena_status(status: JobStatus) -> str:
    return "Complete" if status.state is State.SUCCEEDED else status.state.capitalize()
