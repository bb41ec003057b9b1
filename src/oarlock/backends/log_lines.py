"""Turn the bytes that programs have printed into log lines."""

from oarlock.core.text import output_text
from oarlock.job.status import LogLine


def log_line(replica: str, attempt: int, time: float, written: bytes) -> LogLine:
    text = written.rstrip(b"\r\n")
    return LogLine(replica, attempt, time, output_text(text), output_text(written[len(text) :]))
