"""Turn a line's layout into a regular expression that fits all lines which differ from it only in their numbers.

A log repeats a few kinds of line, and matching one costs a small part of what working out its layout does.
"""

import re

from oarlock.core.metrics.lines import Context, Layout, parse_line

VARYING = b"0123456789 #" + bytes(range(128, 256))
"""Lines that fit one expression are equal in UTF-8 once these bytes are taken out."""

MAX_LENGTH = 3000
_PIECE = re.compile(r"(?P<bar>(?<=%\|)[ #0-9▀-▟]++(?=\|))|(?P<digits>[0-9]++)|(?P<spaces> ++)|[^0-9 ]")
_NEXT_DIGIT = str.maketrans("0123456789", "1234567890")


def expression_for(line: str, context: Context, layout: Layout) -> re.Pattern[str]:
    """Return an expression whose groups are the layout's fields."""
    keeps_spaces = bool(context.header or layout.after.header)  # Two spaces part a table's cells, and one does not.

    def between(start: int, end: int) -> str:
        parts = []
        for piece in _PIECE.finditer(line, start, end):
            if piece["bar"]:
                parts.append("[ #0-9▀-▟]++")
            elif piece["digits"]:
                parts.append(piece[0] if _is_in_name(line, piece, context, layout) else "[0-9]++")
            elif piece["spaces"]:
                parts.append(" ++" if not keeps_spaces else " " if piece[0] == " " else "  ++")
            else:
                parts.append(re.escape(piece[0]))
        return "".join(parts)

    parts, at = [], 0
    for field in layout.fields:
        value = re.sub("[0-9]+", "[0-9]++", re.escape(line[field.start : field.end]))
        parts += [between(at, field.start), f"({value})"]
        at = field.end
    return re.compile("".join([*parts, between(at, len(line))]))


def _is_in_name(line: str, digits: re.Match[str], context: Context, layout: Layout) -> bool:
    """Return whether other digits in this place could change the layout, as in `acc1` and `acc5`, or `f1` and `f2`."""
    if len(digits[0]) == 1 and line[digits.start() - 1 : digits.start()].isalpha():
        return True
    changed = line[: digits.start()] + digits[0].translate(_NEXT_DIGIT) + line[digits.end() :]
    return parse_line(changed, context) != layout
