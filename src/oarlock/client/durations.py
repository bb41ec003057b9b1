"""Read the lengths of time that the Python API takes."""

from datetime import timedelta

from oarlock.core.errors import InvalidInputError
from oarlock.core.text import quote
from oarlock.core.values import parse_duration

Duration = float | str | timedelta
"""A duration is a number of seconds, a `timedelta`, or text such as "90s"."""


def seconds_of(argument: str, duration: Duration) -> float:
    if isinstance(duration, str):
        try:
            return parse_duration(duration)
        except InvalidInputError as error:
            raise InvalidInputError(f"{argument}: {error}") from None
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(seconds, int | float) or not seconds >= 0:
        raise InvalidInputError(f"{argument}: {quote(seconds)} is not a length of time. Give seconds, 0 or more.")
    return seconds
