"""Find out how a place in POSIX shell text is quoted, so that a variable can be put there as part of one word."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from enum import Enum

_MAX_DEPTH = 50
_SIGNS = re.compile(
    r"""(?s)\\.|\$\(\(|\$\(|<<<|<<-?[ \t]*((?:[^\s;&|<>()'"]|'[^']*'|"[^"]*")+)|(?<![^\s;&|(])#|["'`()\n]"""
)


class Quoting(Enum):
    """Each value is the form in which a variable is expanded there, and not split."""

    NONE = '"${{{}}}"'
    DOUBLE = "${{{}}}"
    SINGLE = "'\"${{{}}}\"'"
    IMPOSSIBLE = ""
    """After a backslash and in a quoted here-document, nothing is expanded. In arithmetic, a value would be code."""


class ShellText:
    """A mistake here can split a value, but cannot run it, since the shell only ever gets a variable's name."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._starts, self._quotings = zip((0, Quoting.NONE), *self._changes(), strict=True)

    def quoting_at(self, position: int) -> Quoting:
        return Quoting(self._quotings[bisect_right(self._starts, position) - 1])

    def _changes(self) -> Iterator[tuple[int, Quoting]]:
        """Yield each position from which on the quoting may be another."""
        text, at = self._text, 0
        opened: list[str] = []
        delimiters: list[str] = []
        while len(opened) < _MAX_DEPTH and (found := _SIGNS.search(text, at)):
            sign, at, is_in_quotes = found[0], found.end(), opened[-1:] == ['"']
            if sign[0] == "\\":
                yield found.start(), Quoting.IMPOSSIBLE
            elif sign in ('"', "`", "$(", "$((") or (sign in "()" and not is_in_quotes):
                _open_or_close(opened, sign)
            elif is_in_quotes or "$((" in opened:
                at = found.start() + 1
            elif sign in "'#":
                yield at, Quoting.SINGLE if sign == "'" else Quoting.NONE
                at = self._end_of("'" if sign == "'" else "(?=\n)", at)
            elif found[1]:
                delimiters.append(found[1])
            while sign == "\n" and delimiters and not is_in_quotes:
                bare = re.sub(r"""['"\\]""", "", delimiter := delimiters.pop(0))
                yield at, Quoting.DOUBLE if bare == delimiter else Quoting.IMPOSSIBLE
                at = self._end_of(rf"(?m)^\t*{re.escape(bare)}$", at)
            yield (
                at,
                Quoting.IMPOSSIBLE if "$((" in opened else Quoting.DOUBLE if opened[-1:] == ['"'] else Quoting.NONE,
            )

        if len(opened) >= _MAX_DEPTH:
            yield at, Quoting.IMPOSSIBLE

    def _end_of(self, pattern: str, start: int) -> int:
        return found.end() if (found := re.compile(pattern).search(self._text, start)) else len(self._text)


def _open_or_close(opened: list[str], sign: str) -> None:
    if opened and (opened[-1] == sign if sign in '"`' else sign == ")" and opened[-1].endswith("(")):
        opened.pop()
    elif sign != ")":
        opened += [sign, "("] if sign == "$((" else [sign]
