"""Turn the bytes that programs have printed into text."""

from oarlock.job.status import LogLine


def output_text(output: bytes) -> str:
    return output.decode(errors="replace")


def log_line(replica: str, attempt: int, time: float, written: bytes) -> LogLine:
    text = written.rstrip(b"\r\n")
    return LogLine(replica, attempt, time, output_text(text), output_text(written[len(text) :]))


def as_displayed(line: bytes) -> str:
    """Return the line as a terminal would leave it, which for a progress bar is only its last state."""
    return output_text(line).rstrip("\r\n").rpartition("\r")[2]
