"""Write data as JSON or CSV."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Sequence

from oarlock.core.text import printable

_UNSAFE = "[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"


def to_json(data: object, *, indent: int | None = None) -> str:
    """Write text of any script as it is, but escape what could command a terminal, break a line or not be encoded."""
    text = json.dumps(data, indent=indent, ensure_ascii=False)
    return re.sub(_UNSAFE, lambda unsafe: f"\\u{ord(unsafe[0]):04x}", text)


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
