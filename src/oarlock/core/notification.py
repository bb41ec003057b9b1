"""What `--notify` says when a job has ended: the JSON document, and its text for a chat."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from oarlock.core.metrics.reader import OutputReader
from oarlock.core.states import Cause, State
from oarlock.core.text import (
    MASK,
    format_duration,
    format_number,
    json_value,
    output_text,
    printable,
    shorten,
    without_secrets,
)

LOG_LINES = 10_000
"""The metrics are read from this many lines at the end of the lead's log."""

_MAX_MESSAGE_LENGTH = 500
_METRICS_IN_TEXT = 8


@dataclass
class Ending:
    """How a job has ended."""

    name: str
    uid: str
    kind: str
    state: State
    message: str = ""
    cause: Cause | None = None
    attempt: int = 0
    duration: float = 0
    """The seconds from the first start of a replica to the end, or 0 if none has started."""
    namespace: str | None = None
    cron: str | None = None


def last_metrics(lines: Iterable[bytes], patterns: Sequence[str]) -> dict[str, float]:
    """Return the last value of each metric in the lines of a log, without the settings that the program printed."""
    reader = OutputReader(patterns)
    pieces = (piece for line in lines for piece in line.splitlines(keepends=True))  # A bar is drawn many times.
    reader.feed(output_text(piece).removesuffix("\r\n").removesuffix("\n") for piece in pieces)
    return {name: series.values[-1] for name, series in reader.series().items() if not series.is_setting}


def document(ending: Ending, metrics: Mapping[str, float], url: str) -> dict[str, object]:
    """Return what is posted. A program may have printed the URL, or another secret, and the readers see neither."""
    message = shorten(without_secrets(printable(ending.message).replace(url, MASK)), _MAX_MESSAGE_LENGTH)
    return {
        "text": _chat_text(ending, message, metrics),
        "name": ending.name,
        "uid": ending.uid,
        "kind": ending.kind,
        "namespace": ending.namespace,
        "cron": ending.cron,
        "state": ending.state.value,
        "cause": ending.cause.value if ending.cause else None,
        "message": message,
        "attempt": ending.attempt,
        "duration": round(ending.duration, 3),
        "metrics": {name: json_value(value) for name, value in metrics.items()},
    }


def _chat_text(ending: Ending, message: str, metrics: Mapping[str, float]) -> str:
    where = f" in {ending.namespace}" if ending.namespace else ""
    after = f" after {format_duration(ending.duration)}" if ending.duration else ""
    cause = f" ({ending.cause.value})" if ending.cause else ""
    lines = [f"Job {ending.name}{where} {ending.state.lower()}{after}{cause}."]
    if message:
        lines.append(_literal(message))
    if metrics:
        shown = [f"{name}={format_number(value)}" for name, value in metrics.items()][:_METRICS_IN_TEXT]
        more = f" and {len(metrics) - len(shown)} more" if len(metrics) > len(shown) else ""
        lines.append(f"Last metrics: {_literal(', '.join(shown))}{more}")
    return "\n".join(lines)


def _literal(text: str) -> str:
    """Return text from a log as a span of code, in which no chat finds a mention, a link or any formatting."""
    escaped = printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("`", "'")
    unmentioned = re.sub(r"(?<!\w)@(?=\w)", "@\N{ZERO WIDTH SPACE}", escaped)  # Some chats act on a bare @channel.
    return f"`{unmentioned}`"
