"""The errors that the server explains to its clients and in its log."""

import reprlib
from collections.abc import Iterable
from itertools import islice

_NAMES_SHOWN = 12
_LONGEST_LINE = 500
_SHORT = reprlib.Repr()
_SHORT.maxstring, _SHORT.maxlevel = 80, 2


class RequestError(Exception):
    """A request cannot be answered. The message goes to the client."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class ModelError(Exception):
    """The model or its handler is unfit to serve. The message is a sentence of ours, which needs no traceback."""


def show(value: object) -> str:
    """Quote a value for a message, briefly however large it is."""
    return _SHORT.repr(value)


def show_names(names: Iterable[object]) -> str:
    """Quote the first few names for a message."""
    first = [show(name) for name in islice(names, _NAMES_SHOWN + 1)]
    return ", ".join(first[:_NAMES_SHOWN]) + (" and more" if len(first) > _NAMES_SHOWN else "")


def first_line(error: BaseException) -> str:
    """Return the start of an error's message, since some libraries append a native stack trace to it."""
    return str(error).strip().partition("\n")[0][:_LONGEST_LINE]
