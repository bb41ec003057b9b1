"""Collect the metrics in a program's output, which may be given a few lines at a time."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from oarlock.core.measures import STEP_NAMES, better
from oarlock.core.metrics import layouts
from oarlock.core.metrics.bars import Bar
from oarlock.core.metrics.lines import Context, Layout, bar_label, parse_line
from oarlock.core.metrics.names import Name, counter_of, shown_names
from oarlock.core.metrics.patterns import find_values, parse_metric_pattern
from oarlock.core.metrics.series import Series, SeriesSet
from oarlock.core.text import printable

_LEARN_AFTER = 12  # Making an expression for a kind of line costs about as much as working out this many layouts.
_MAX_KINDS, _MAX_VARIANTS, _MAX_SIGHTINGS, _MAX_BARS = 1000, 16, 5000, 100
_MAX_STEP, _MAX_MATCHED_LENGTH = 1e18, 20_000
_COLOURS = re.compile(r"\x1b\[[0-9;]*+[mAK]|\x08++")
# With a hash or a path in it, each line would be a kind of its own.
_UNIQUE = re.compile(r"(?<=[ =])(?:\.?/[\w.-]++/[\w./-]++|(?=[0-9e-]*+[a-df])[0-9a-f]{7}[0-9a-f-]++(?![\w.=:]))")
_Convert = Callable[[str], float]
_Append = Callable[[float], None]


class _Kind(NamedTuple):
    """This is a kind of line that has come often, with all that it takes to read another one quickly."""

    match: Callable[[str], re.Match[str] | None]
    layout: Layout
    counters: list[tuple[int, _Convert, str]]
    metrics: list[tuple[int, _Convert, _Append, _Append, str | None]]
    """Both are filled once a line of this kind has been read in full, if adding values is all that it does."""


class OutputReader:
    """A reader keeps its state between calls, so the result does not depend on how the lines are divided among them.

    A line in which one of `patterns` finds a number is read by the patterns alone.
    """

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = [parse_metric_pattern(text) for text in patterns]
        self.unmatched = set(patterns)
        """These patterns have found no number yet."""
        # Where a name is in several of these, the first that has a curve for it counts.
        self._sets = self.matched, self._printed, self._drawn, self._other = [SeriesSet() for _ in range(4)]
        self._latest: dict[str | None, float] = {None: 0.0}
        self._step_name: str | None = None
        self._attempt, self._context = 0, Context()
        self._bars: dict[str, Bar] = {}
        self._open_bar: str | None = None  # The last line drew this bar, and a carriage return ended it.
        self._kinds: dict[Context, dict[bytes, list[_Kind]]] = {}
        self._sightings: dict[bytes, int] = {}
        self._kind_count = 0

    @property
    def is_overfull(self) -> bool:
        """Return whether some names were left out, since there were more than `MAX_METRICS`."""
        return any(each.is_overfull for each in self._sets)

    def feed(self, lines: Iterable[str], attempt: int = 1) -> None:
        """Read more lines. Each comes without its newline, but with its carriage return if only that ended it."""
        if attempt != self._attempt:
            self._attempt, self._context, self._bars, self._kinds = attempt, Context(), {}, {}
        latest, varying, has_patterns = self._latest, layouts.VARYING, bool(self._patterns)
        kinds = self._kinds.setdefault(self._context, {})
        for line in lines:  # This loop decides the speed, so it does the usual case without a call.
            is_redrawn = False
            if not line.isprintable():
                line, is_redrawn = _clean(line), line[-1] == "\r"
            if not line or (has_patterns and self._read_by_patterns(line)):
                continue
            key, kind, match = line.encode("utf-8", "replace").translate(None, varying), None, None
            for kind in kinds.get(key, ()):
                if match := kind.match(line):
                    break
            if match and kind and kind.metrics and not is_redrawn and self._open_bar is None:
                for at, convert, counter in kind.counters:
                    if -_MAX_STEP < (step := convert(match[at])) < _MAX_STEP:
                        latest[counter] = step
                for at, convert, add_value, add_step, step_name in kind.metrics:
                    add_value(convert(match[at]))
                    add_step(latest[step_name])
                self._step_name = kind.counters[0][2] if kind.counters else self._step_name
            else:
                self._read(line, key, kind, match, is_redrawn=is_redrawn)
                kinds = self._kinds.setdefault(self._context, {})

    def series(self) -> dict[str, Series]:
        """Return the metrics so far, by name. Later calls of `feed` go on changing them."""
        chosen: dict[str, Series] = {}
        for each in self._sets:
            for full, series in each.by_name.items():
                series.is_setting = each is self._other and len(set(series.values)) == 1
                earlier = chosen.get(full)
                is_curve = len(series.values) > 1 and not series.is_setting
                if not earlier or (len(earlier.values) == 1 and is_curve and full not in self.matched.by_name):
                    chosen[full] = series
        shown = shown_names([series.name for series in chosen.values()])
        return {shown[full]: series for full, series in chosen.items()}

    def _read(
        self, line: str, key: bytes, kind: _Kind | None, match: re.Match[str] | None, *, is_redrawn: bool
    ) -> None:
        if not match and (masked := _UNIQUE.sub("*", line)) != line:
            line, key = masked, masked.encode("utf-8", "replace").translate(None, layouts.VARYING)
            kinds = self._kinds.get(self._context, {}).get(key, ())
            kind, match = next(((each, found) for each in kinds if (found := each.match(line))), (None, None))
        if kind and match:
            layout, texts = kind.layout, list(match.groups())
        else:
            layout, kind = parse_line(line, self._context), None
            texts = [line[field.start : field.end] for field in layout.fields]
            self._learn(line, key, layout)
        is_plain, self._context = layout.after == self._context, layout.after
        open_bar, self._open_bar = self._open_bar, None
        if not layout.fields:
            return
        counters, values = self._count(
            [(each.name, each.convert(text)) for each, text in zip(layout.fields, texts, strict=True)]
        )
        label = bar_label(line) if layout.bar is None and (is_redrawn or open_bar is not None) else layout.bar
        if label is not None and (layout.bar is not None or is_redrawn or label == open_bar):
            self._open_bar = label if is_redrawn and layout.bar is None else None
            if values:
                self._bar(label).draw(values, counters, self._latest.get("epoch"))
            return
        is_report = counters or any(better(name.base) for name in values)
        added = self._add(self._printed if is_report else self._other, values)
        if kind and is_plain and not kind.metrics and len(counters) + len(values) == len(layout.fields):
            _bind(kind, added)

    def _count(self, numbers: list[tuple[Name | str, float]]) -> tuple[dict[str, float], dict[Name, float]]:
        """Take note of the line's counters. Return them, and its metrics."""
        counters = {name: value for name, value in numbers if isinstance(name, str) and abs(value) < _MAX_STEP}
        self._latest.update(counters.items())
        self._step_name = next(filter(counters.__contains__, STEP_NAMES), self._step_name)
        return counters, {name: value for name, value in numbers if not isinstance(name, str)}

    def _add(self, found: SeriesSet, values: dict[Name, float]) -> dict[Name, Series]:
        added = {}
        for name, value in values.items():
            if series := found.series(name, self._step_name):
                series.add(self._latest[series.step_name], value, self._attempt)
                added[name] = series
        return added

    def _bar(self, label: str) -> Bar:
        if label not in self._bars:
            if len(self._bars) == _MAX_BARS:
                del self._bars[next(iter(self._bars))]
            self._bars[label] = Bar(self._drawn, self._attempt, has_label=bool(label))
        return self._bars[label]

    def _read_by_patterns(self, line: str) -> bool:
        numbers: list[tuple[Name | str, float]] = []
        for pattern in self._patterns if len(line) <= _MAX_MATCHED_LENGTH else ():
            for name, value in find_values(pattern, line):
                self.unmatched.discard(pattern.pattern)
                numbers.append((counter_of(name) or Name(name), value))
        if numbers:
            own = (field for field in parse_line(line, Context()).fields if field.name in STEP_NAMES)
            counters = [(field.name, field.convert(line[field.start : field.end])) for field in own]
            self._add(self.matched, self._count([*counters, *numbers])[1])
        return bool(numbers)

    def _learn(self, line: str, key: bytes, layout: Layout) -> None:
        if len(line) > layouts.MAX_LENGTH:
            return
        if len(self._sightings) >= _MAX_SIGHTINGS:
            self._sightings.clear()
        if self._kind_count >= _MAX_KINDS or len(self._kinds) >= _MAX_KINDS:
            self._kinds, self._kind_count = {}, 0
        self._sightings[key] = sightings = self._sightings.get(key, 0) + 1
        if sightings % _LEARN_AFTER == 0:
            variants = self._kinds.setdefault(self._context, {}).setdefault(key, [])
            if len(variants) < _MAX_VARIANTS:
                variants.insert(0, _Kind(layouts.expression_for(line, self._context, layout).fullmatch, layout, [], []))
                self._kind_count += 1


def _bind(kind: _Kind, added: dict[Name, Series]) -> None:
    for at, field in enumerate(kind.layout.fields, 1):
        if isinstance(field.name, str):
            kind.counters.append((at, field.convert, field.name))
        elif series := added.get(field.name):
            kind.metrics.append((at, field.convert, series.values.append, series.steps.append, series.step_name))
    kind.counters.sort(key=lambda counter: STEP_NAMES.index(counter[2]))
    if not kind.metrics:
        kind.counters.clear()


def _clean(line: str) -> str:
    """Return the line's last drawing without control codes. A tab becomes two spaces, which part a table's cells."""
    line = line.rstrip("\r").rpartition("\r")[2].replace("\t", "  ")
    return line if line.isprintable() else printable(_COLOURS.sub("", line))
