"""Work out when a schedule fires. This module runs in pods too, so it uses only the standard library.

The fields mean what they do in a Kubernetes CronJob. Where the clocks change, a schedule that names its hours still
fires once for each: a time that is skipped comes as much later as the clocks went forward, and a time that is repeated
counts the first time. One that fires in every hour just follows real time.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from typing import NamedTuple

from oarlock.core.errors import InvalidInputError
from oarlock.core.text import match_spelling, near_match, quote, spelling_hint
from oarlock.core.values import parse_duration

_HOUR, _DAY = 3600, 86400
_HORIZON_DAYS = 9 * 366  # Two 29ths of February can be eight years apart.
_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_EXAMPLE = "Write MINUTE HOUR DAY MONTH WEEKDAY in one pair of quotes, like '30 2 * * mon-fri', or @daily."


class _Field(NamedTuple):
    title: str
    low: int
    high: int
    names: str = ""


_FIELDS = (
    _Field("second", 0, 59),
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    _Field("day of the week", 0, 6, "sun mon tue wed thu fri sat"),
)


class Pattern(NamedTuple):
    """A pattern holds the values that each field of a schedule allows."""

    seconds: set[int]
    minutes: set[int]
    hours: set[int]
    days: set[int]
    months: set[int]
    weekdays: set[int]
    either_day: bool
    """This is set if neither day field is `*`. A date then needs to match only one of the two."""

    def has(self, day: date) -> bool:
        fits = day.day in self.days, day.isoweekday() % 7 in self.weekdays
        return day.month in self.months and (any(fits) if self.either_day else all(fits))


def parse_schedule(text: str) -> Pattern | int:
    """Parse a schedule into a pattern or, for `@every`, into its interval in seconds."""
    words = text.lower().split()
    try:
        if words[:1] == ["@every"]:
            return _interval("".join(words[1:]))
        if len(words) == 1 and words[0].startswith("@"):
            if words[0] not in _MACROS:
                raise InvalidInputError(f"there is no such name. {spelling_hint(words[0], [*_MACROS, '@every 90m'])}")
            words = _MACROS[words[0]].split()
        return _pattern(words)
    except InvalidInputError as error:
        raise InvalidInputError(f"{quote(text)} is not a schedule: {error}") from None


def _interval(text: str) -> int:
    if (seconds := parse_duration(text)) < 1 or seconds % 1:
        raise InvalidInputError("it needs whole seconds. Write it like '@every 90m'.")
    return int(seconds)


def _pattern(words: list[str]) -> Pattern:
    if words and "tz=" in words[0]:
        raise InvalidInputError("it names a time zone. Give that by itself, as --time-zone.")
    if len(words) not in (5, 6):
        raise InvalidInputError(f"it needs 5 fields, or 6 with seconds first, and has {len(words)}. {_EXAMPLE}")
    words = ["0", *words][-6:]
    values = [
        {value for item in word.split(",") for value in _values(item, field)}
        for word, field in zip(words, _FIELDS, strict=True)
    ]
    is_any = (re.search(r"(^|,)[*?](/0*1)?(,|$)", word) for word in (words[3], words[5]))
    seconds, minutes, hours, days, months, weekdays = values
    pattern = Pattern(seconds, minutes, hours, days, months, weekdays, either_day=not any(is_any))
    if not any(pattern.has(date(2000, 1, 1) + timedelta(number)) for number in range(366)):  # 2000 is a leap year.
        raise InvalidInputError("none of its months has such a day. Choose another.")
    return pattern


def _values(item: str, field: _Field) -> Iterator[int]:
    if not (parts := re.fullmatch(r"(?:[*?]|(\w+)(?:-(\w+))?)(?:/([0-9]{1,4}))?", item)):
        raise InvalidInputError(f"its {field.title} has {quote(item)}. Use *, N, N-M, or one of those with /STEP.")
    first, last, step = parts.groups()
    low = _number(first, field) if first else field.low
    high = _number(last, field) if last else low if first and not step else max(field.high, low)
    is_weekday = field is _FIELDS[-1]
    high = 7 if is_weekday and low > high == 0 else high  # Sunday counts as 7 at the end of a range, as in sat-sun.
    if low > high:
        raise InvalidInputError(f"its {field.title} has {quote(item)}, which runs backwards. Write two ranges.")
    if step and not 0 < int(step) <= field.high + 1:
        raise InvalidInputError(f"its {field.title} cannot go in steps of {step}. For long gaps, use @every.")
    return (value % 7 if is_weekday else value for value in range(low, high + 1, int(step or 1)))


def _number(text: str, field: _Field) -> int:
    if text in (names := field.names.split()):
        return field.low + names.index(text)
    most = 7 if field is _FIELDS[-1] else field.high  # Sunday is 7 too.
    if re.fullmatch(r"[0-9]{1,4}", text) and field.low <= int(text) <= most:
        return int(text)
    named = f", or {names[0]} to {names[-1]}" if names else ""
    raise InvalidInputError(f"its {field.title} is {quote(text)}. Use {field.low} to {most}{named}.")


@cache
def zone_name(text: str) -> str:
    """Return a time zone's name as the time zone database spells it."""
    if text.upper() == "UTC":
        return "UTC"
    from zoneinfo import available_timezones  # noqa: PLC0415 (every submit imports this module, and few name a zone)

    names = sorted(available_timezones() - {"localtime", "Factory"})
    if name := text if text in names else match_spelling(text, (name for name in names if not re.search(r"\d", name))):
        return name
    cities = {name.rpartition("/")[2]: name for name in names if "/" in name and not name.startswith("Etc/")}
    meant = None if text.lower() == "local" else near_match(text, [*cities.values(), *cities])
    fix = f"Did you mean {cities.get(meant, meant)!r}?" if meant else "Write it like Europe/Berlin, or UTC."
    raise InvalidInputError(f"{quote(text)} is not a time zone. {fix}")


def zone(name: str) -> tzinfo:
    if name == "UTC":  # UTC needs no time zone database.
        return UTC
    from zoneinfo import ZoneInfo  # noqa: PLC0415 (every submit imports this module, and few name a zone)

    return ZoneInfo(name)


def parse_deadline(text: str, time_zone: str = "UTC") -> float:
    """Parse an RFC 3339 time into seconds since the Unix epoch. A time without an offset is in `time_zone`."""
    try:
        moment = datetime.fromisoformat(text.upper()) if re.match(r"2[0-9]{3}-..-..[Tt ]..:", text) else None
    except ValueError:
        moment = None
    if moment is None:
        raise InvalidInputError(f"{quote(text)} is not a date with a time. Write it like 2030-06-30T18:00:00Z.")
    return moment.replace(tzinfo=moment.tzinfo or zone(time_zone)).timestamp()


class CronSchedule:
    """A schedule yields ticks: the times when it fires, in whole seconds since the Unix epoch.

    The ticks of `@every` count from `start`.
    """

    def __init__(self, schedule: str, time_zone: str, start: float) -> None:
        self._pattern, self._zone, self._start = parse_schedule(schedule), zone(time_zone), int(start)

    def after(self, moment: float) -> int:
        """Return the first tick after the moment."""
        pattern = self._pattern
        if isinstance(pattern, int):
            return self._start + (max(int(moment) - self._start, 0) // pattern + 1) * pattern
        found: list[int] = []
        for hour in self._hours(pattern, datetime.fromtimestamp(moment, self._zone).date() - timedelta(1)):
            starts = hour.timestamp(), hour.replace(fold=1).timestamp()
            if found and min(starts) - _HOUR > min(found):  # Near a change of the clocks, hours overlap.
                break
            if max(starts) + 2 * _HOUR > moment:
                minutes = (
                    each for minute in pattern.minutes for each in _timestamps(pattern, hour.replace(minute=minute))
                )
                found += (each + second for each in minutes for second in pattern.seconds if each + second > moment)
        return min(found)

    def latest(self, since: float, now: float) -> int | None:
        """Return the last tick that is after `since` and not after `now`, if there is one."""
        if self.after(since) > now:
            return None
        moments = range(int(since), int(now) + 1)
        return moments[bisect_left(moments, True, key=lambda moment: self.after(moment) > now)]

    @property
    def has_seconds(self) -> bool:
        return bool(self._pattern % 60) if isinstance(self._pattern, int) else self._pattern.seconds != {0}

    def cronjob_schedule(self) -> str:
        """Return a schedule for a CronJob that fires at every tick. It may fire at other times too.

        Kubernetes drops a time that the clocks skip, so this also has the times that stand in for those.
        """
        if isinstance(pattern := self._pattern, int):
            return f"@every {pattern // 60}m"
        minutes, hours, is_daily = set(pattern.minutes), set(pattern.hours), False
        for skipped in self._skipped(pattern):
            instead = datetime.fromtimestamp(skipped.timestamp(), self._zone)
            minutes.add(instead.minute)
            hours.add(instead.hour)
            is_daily = is_daily or not pattern.has(instead.date())
        values = (minutes, hours, pattern.days, pattern.months, pattern.weekdays)
        words = [_format_field(each, field) for each, field in zip(values, _FIELDS[1:], strict=True)]
        if pattern.either_day and "*" in (words[2], words[4]):
            words[2] = words[4] = "*"
        return " ".join([*words[:2], "*", "*", "*"] if is_daily else words)

    def _hours(self, pattern: Pattern, first: date, days: int = _HORIZON_DAYS) -> Iterator[datetime]:
        for day in filter(pattern.has, (first + timedelta(number) for number in range(days))):
            yield from (datetime.combine(day, time(hour), self._zone) for hour in sorted(pattern.hours))

    def _skipped(self, pattern: Pattern) -> Iterator[datetime]:
        def offset(moment: int) -> timedelta:
            return datetime.fromtimestamp(moment, self._zone).utcoffset() or timedelta()

        for moment in range(self._start - _DAY, self._start + _HORIZON_DAYS * _DAY, _DAY):
            if len(pattern.hours) < 24 and offset(moment + _DAY) > offset(moment):
                hours = self._hours(pattern, datetime.fromtimestamp(moment, self._zone).date(), 3)
                times = (hour.replace(minute=minute) for hour in hours for minute in pattern.minutes)
                yield from (each for each in times if each.timestamp() > each.replace(fold=1).timestamp())


def _timestamps(pattern: Pattern, wall_time: datetime) -> set[int]:
    early, late = (int(wall_time.replace(fold=fold).timestamp()) for fold in (0, 1))
    if len(pattern.hours) < 24:
        return {early}
    return {early, late} if early <= late else set()


def _format_field(values: set[int], field: _Field) -> str:
    return "*" if len(values) > field.high - field.low else ",".join(map(str, sorted(values)))
