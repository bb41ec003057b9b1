"""One row of the table of failures."""

from enum import IntEnum
from typing import NamedTuple

from oarlock.core.states import Cause


class Weight(IntEnum):
    """How much an error of some kind tells. If several kinds fit an error, the first of these wins."""

    FINAL = 0
    """A program's last words, which count like an exception though they come with no traceback."""
    EXACT = 1
    GENERAL = 2
    """A family of errors, of which other kinds know some members better."""
    VAGUE = 3
    """A symptom. An error that was printed before it may tell more."""
    ECHO = 4
    """A report that something else has failed, or was told to stop."""


class Kind(NamedTuple):
    """A kind of failure: how to recognise it, and what to do about it.

    `phrases` and `unless` hold alternatives, separated by `|`. A phrase matches whole words, whatever their letter case
    and the punctuation between them, and `*` in it stands for any words. So matching takes linear time, and nothing
    has to be compiled.
    """

    name: str
    cause: Cause
    phrases: str
    advice: str = ""
    """If this is empty, the usual advice for the cause is given."""
    weight: Weight = Weight.EXACT
    unless: str = ""
    regex: str = ""
    """Where punctuation matters, the error must match this as well as a phrase."""
