"""Write data as JSON or CSV."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence

from oarlock.core.text import printable


def to_json(data: object, *, indent: int | None = None) -> str:
    return json.dumps(data, indent=indent)


def show_csv(rows: Iterable[Sequence[object]]) -> None:
    def cell(value: object) -> object:
        if isinstance(value, float):
            return "NaN" if value != value else repr(value).removesuffix(".0")
        if not isinstance(value, str):
            return value
        text = printable(value)  # A spreadsheet would run text that starts like a formula.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    csv.writer(sys.stdout, lineterminator="\n").writerows(map(cell, row) for row in rows)
    sys.stdout.flush()
