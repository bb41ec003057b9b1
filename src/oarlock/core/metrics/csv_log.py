"""Read a CSV file that has a row for each step, as Lightning's `metrics.csv` does, while it grows."""

import csv
import re
from collections.abc import Iterator

from oarlock.core.errors import InvalidInputError
from oarlock.core.measures import NUMBER, STEP_NAMES
from oarlock.core.text import printable, quote

Point = tuple[str, str, float, float]
"""A point has a metric's name, the name of what its step counts, the step, and the value."""

_NUMBER = re.compile(NUMBER)
_MAX_ROW_LENGTH = 2**20


class CsvLog:
    def __init__(self) -> None:
        self._unfinished, self._line = b"", 0
        self._titles: list[str] = []
        self._counter = ""

    def feed(self, data: bytes, *, is_last: bool = False) -> Iterator[Point]:
        """Yield the points of the rows that these bytes complete. An error is worded to follow the file's name."""
        lines = (self._unfinished + data).splitlines(keepends=True)
        self._unfinished = lines.pop() if lines and not is_last and not lines[-1].endswith(b"\n") else b""
        try:
            if len(self._unfinished) > _MAX_ROW_LENGTH:
                raise csv.Error("the line does not end")
            for line in lines:
                self._line += 1
                cells = [cell.strip() for cell in next(csv.reader([line.decode("utf-8-sig")], skipinitialspace=True))]
                if any(cells):
                    yield from self._read_row(cells) if self._titles else self._read_header(cells)
        except (csv.Error, UnicodeDecodeError) as error:
            raise InvalidInputError(f"is not CSV in UTF-8 at line {self._line or 1}: {error}.") from None

    def _read_header(self, cells: list[str]) -> list[Point]:
        self._titles = [cell.lower() if cell.lower() in STEP_NAMES else printable(cell) for cell in cells]
        self._counter = next(filter(self._titles.__contains__, STEP_NAMES), "")
        if not self._counter:
            raise InvalidInputError("has no step or epoch among the names in its first row, between commas.")
        return []

    def _read_row(self, cells: list[str]) -> list[Point]:
        row = dict(zip(self._titles, cells, strict=False))
        if any(cells[len(self._titles) :]):
            raise InvalidInputError(f"has more cells than names at line {self._line}.")
        if not _NUMBER.fullmatch(step := row.get(self._counter, "")) or not abs(float(step)) < 1e18:
            raise InvalidInputError(f"has {quote(step)} for its {self._counter} at line {self._line}, not a count.")
        numbers = ((title, cell) for title, cell in row.items() if title and _NUMBER.fullmatch(cell))
        return [(title, self._counter, float(step), float(cell)) for title, cell in numbers if title not in STEP_NAMES]
