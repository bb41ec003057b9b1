"""Format moments, which are seconds since the Unix epoch."""

import time


def timestamp(moment: float | None) -> str | None:
    """Format a moment in RFC 3339, in UTC, to the millisecond."""
    if moment is None:
        return None
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment)) + f".{int(moment % 1 * 1000):03}Z"


def timestamp_seconds(moment: float | None) -> str:
    """Format a moment in RFC 3339, in UTC, to the second, as Arena does for crons and evaluations."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment)) if moment else ""


def local_time(moment: float | None) -> str | None:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment)) if moment else None
