"""Look an error up in the table of kinds."""

import re
from collections import defaultdict
from functools import cache, lru_cache
from typing import NamedTuple

from oarlock.core.failures.kind import Kind
from oarlock.core.failures.kinds import (
    access,
    checkpoints,
    commands,
    data,
    devices,
    disks,
    launchers,
    memory,
    network,
    numerics,
    training,
    versions,
)

AREAS = (memory, disks, devices, access, checkpoints, versions, numerics, data, training, network, commands, launchers)
KINDS = tuple(sorted((kind for area in AREAS for kind in area.KINDS), key=lambda kind: kind.weight))
"""Of the kinds that fit an error, the first one here names it."""

_Phrase = tuple[str, ...]
_SEPARATORS = bytes(byte if chr(byte).isalnum() and byte < 128 else ord(" ") for byte in range(256))


class Match(NamedTuple):
    position: int
    kind: Kind
    keyword: str
    """This is the longest word of the phrase that matched."""


@lru_cache(maxsize=1024)
def look_up(text: str) -> Match | None:
    """Return the first kind that fits the text of an error."""
    words, index = _words(text), _index()
    spaced = f" {' '.join(words)} "
    for position, keyword, phrase in sorted(entry for word in index.keys() & words for entry in index[word]):
        kind = KINDS[position]
        if (
            _contains(spaced, phrase)
            and not any(_contains(spaced, each) for each in _phrases(kind.unless))
            and (not kind.regex or re.search(kind.regex, text))
        ):
            return Match(position, kind, keyword)
    return None


def _words(text: str) -> list[str]:
    return text.encode("ascii", "replace").lower().translate(_SEPARATORS).decode().split()


def _phrases(text: str) -> list[_Phrase]:
    return [tuple(f" {' '.join(_words(part))} " for part in phrase.split("*")) for phrase in text.split("|") if phrase]


def _contains(spaced: str, phrase: _Phrase) -> bool:
    start = 0
    for part in phrase:
        if (start := spaced.find(part, start)) < 0:
            return False
        start += len(part) - 1
    return True


@cache
def _index() -> dict[str, list[tuple[int, str, _Phrase]]]:
    """File each phrase under its longest word, so that a line is compared with only a few phrases."""
    index = defaultdict(list)
    for position, kind in enumerate(KINDS):
        for phrase in _phrases(kind.phrases):
            keyword = max("".join(phrase).split(), key=len)
            index[keyword].append((position, keyword, phrase))
    return dict(index)
