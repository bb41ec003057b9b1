"""Notice that a job which succeeded has ended with a loss that is not a number."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from oarlock.core.errors import BackendError
from oarlock.job.status import JobStatus, LogLine

_LAST_LINES = 1000


def find_divergence(status: JobStatus, tail: Callable[[Sequence[str], int], Mapping[str, Sequence[LogLine]]]) -> str:
    """Return words such as "its last loss is NaN", or "" if all is well. Only the end of the lead's log is read."""
    lines: Sequence[LogLine] = ()
    with suppress(BackendError):  # The job's success is known without its log.
        lines = tail([status.lead.name], _LAST_LINES).get(status.lead.name, ()) if status.replicas else ()
    if not any(word in line.text.lower() for line in lines for word in ("nan", "inf")):
        return ""
    from oarlock.client.metrics import read_metrics  # noqa: PLC0415 (it compiles many patterns, and few logs need it)

    metrics = read_metrics(lines, lambda notice: None)
    for name, metric in metrics.items():
        # The best loss so far starts at infinity, and may stay there in a run that never validates.
        is_loss = "loss" in name.lower() and metric.better == "lower" and not name.lower().startswith(("best", "min"))
        if is_loss and not math.isfinite(metric.last):
            return f"its last {name} is {'NaN' if math.isnan(metric.last) else 'infinite'}"
    loss, norm = metrics.get("loss"), metrics.get("grad_norm")
    if loss and norm and loss.last == 0 and math.isnan(norm.last):  # Hugging Face's Trainer prints a NaN loss as 0.
        return "its last loss is 0 and its grad_norm is NaN"
    return ""


def divergence_hint(name: str) -> str:
    return (
        f"Its model is probably useless. See where that began with 'oarlock metrics {name}'. Then lower the learning "
        "rate, clip the gradients, use bf16 rather than fp16, or look for NaN in the data."
    )
