"""Read tables: rows of numbers under a header, and boxes that have a name and a value in each row."""

import re

from oarlock.core.metrics.fields import VALUE, Field, field_at
from oarlock.core.metrics.names import NOT_METRICS, PHASES, Name, counter_of, is_measure, join

Header = tuple[tuple[str, ...], ...]
"""A title may have a space in it, so a header holds each way to split its line. A row's length decides."""

_PREFIX = re.compile(r"(?:.{0,80}?\b(?:INFO|DEBUG)\b[\]:| -]*+(?:[\w.]++ - |\w++:(?!\S* ))?)?(?: *\[[^\]]*+\][: ])*+")
_BORDERS = "|│┃║"
_SPLITS = [re.compile(each) for each in (rf"[^\s{_BORDERS}](?:[^{_BORDERS}]*[^\s{_BORDERS}])?", r"\S++(?: \S++)*+")]
_SPLITS += [re.compile(r"\S++"), re.compile(r"[^\s,](?:[^,]*[^\s,])?")]
_NUMBER = re.compile(rf"({VALUE})(%?)\*?")
_TITLE = re.compile(r"#|[^\W\d][\w /@.()%-]{0,40}")
_TOTALS = ("all", "total", "overall")
_SHORT_COUNTERS = {"E": "epoch", "#": "step"}  # spaCy has these titles.
_MAX_COLUMNS = 60


def find_header(line: str) -> Header:
    """Return the ways to read the line as a header, which are none for any other line."""
    line = line.rstrip(": ")
    ways = [tuple(cell[0] for cell in cells) for cells in _splits(line)]
    ways = [way for way in ways if all(map(_TITLE.fullmatch, way)) and not any(map(_holds_value, way))]
    # Single spaces alone also part the words of a sentence.
    is_spaced = len(ways) > 1 or any(" " not in line.strip() or mark in line.strip() for mark in ("  ", *_BORDERS))
    telling = (
        way
        for way in ways
        if all(title.lower() in PHASES for title in way)
        or (any(map(is_measure, way)) and (is_spaced or _counter(way[0])))
        or (is_spaced and len(way) > 2 and counter_of(way[0]))
    )
    return tuple(dict.fromkeys(telling))


def has_counter(header: Header) -> bool:
    return any(_counter(title) for way in header for title in way)


def find_row(line: str, header: Header) -> list[Field] | None:
    """Return the line's numbers under the header's titles, or None if the line is no row of that table."""
    for cells in _splits(line.rstrip(": ")):
        for titles in header:
            extra = len(cells) - len(titles)  # The header may have no title for the column of labels.
            fits = extra == 0 or (extra == 1 and not _counter(titles[0]))
            if fits and (fields := _read_row(cells, ("",) * extra + titles)) is not None:
                return fields
    return None


def find_boxed_pair(line: str) -> list[Field] | None:
    """Read a row such as `| ep_rew_mean | 21.5 |`."""
    cells = list(_SPLITS[0].finditer(line))
    if len(cells) != 2 or line.lstrip()[0] not in _BORDERS or not _TITLE.fullmatch(title := cells[0][0]):
        return None
    number = _NUMBER.fullmatch(cells[1][0])
    name = counter_of(title) or Name(_name(title))
    return [field_at(cells[1].start(), number[1], name, is_percentage=bool(number[2]))] if number else None


def _splits(line: str) -> list[list[re.Match[str]]]:
    start = prefix.end() if (prefix := _PREFIX.match(line)) else 0
    has_borders = any(border in line[start:] for border in _BORDERS)
    ways = (list(split.finditer(line, start)) for split in (_SPLITS[:1] if has_borders else _SPLITS[1:]))
    return [cells for cells in ways if 2 <= len(cells) <= _MAX_COLUMNS]


def _holds_value(title: str) -> bool:
    return any(map(_NUMBER.fullmatch, title.split()))


def _read_row(cells: list[re.Match[str]], titles: tuple[str, ...]) -> list[Field] | None:
    numbers = [
        _NUMBER.fullmatch(cell[0].partition("/")[0] if _counter(title) else cell[0])
        for cell, title in zip(cells, titles, strict=True)
    ]
    is_labelled = not titles[0] or not numbers[0]
    if (is_labelled and _counter(titles[0])) or 2 * sum(map(bool, numbers)) < len(cells):
        return None
    if any(re.search(r"[^\W\d][:=]", cell[0]) for cell in cells):
        return None
    label = _name(cells[0][0]) if is_labelled and cells[0][0].lower() not in _TOTALS else ""
    if titles[0].lower() == "class" and label:  # A detector has a row for each of its many classes.
        return []
    return [
        field_at(cell.start(), number[1], _counter(title) or _cell_name(label, title), is_percentage=bool(number[2]))
        for cell, title, number in list(zip(cells, titles, numbers, strict=True))[is_labelled:]
        if number and title.lower() not in NOT_METRICS
    ]


def _cell_name(label: str, title: str) -> Name:
    if title.lower() == "value":
        return Name(label or title)
    return Name(join([_name(title), label] if title.lower() in PHASES else [label, _name(title)]))


def _counter(title: str) -> str | None:
    return _SHORT_COUNTERS.get(title) or counter_of(title, loosely=True)


def _name(title: str) -> str:
    return join([PHASES.get(word.lower(), word) for word in re.findall(r"[\w/@.-]+", title[:100])])
