"""Name a metric from the words before its value, and keep apart those that share a word, such as `loss`."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from oarlock.core.measures import STEP_NAMES, better

PHASES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "validating", "validate"), "valid"),
    **dict.fromkeys(("eval", "evaluation", "evaluating", "evaluate"), "eval"),
    **dict.fromkeys(("test", "testing"), "test"),
    "val": "val",
    "dev": "dev",
}
"""This maps each word for a phase of training to the word that stands for it in a name."""

NOT_METRICS = frozenset({"rank", "ranks", "local_rank", "world_size", "pid", "port", "v_num"})
LINKS = frozenset({"at", "after", "for", "in", "is", "of", "on", "over", "was"})
"""These words can stand between a metric and its value, as in `loss at step 3: 0.5`."""

_COUNTERS = {name: name for name in STEP_NAMES}
_OTHER_COUNTERS = {"steps": "step", "num_updates": "step", "update": "step", "ep": "epoch"}
_OTHER_COUNTERS |= dict.fromkeys(("it", "itr", "iters"), "iter")
_BOUNDARY = re.compile(r"info|debug|warning|with|and|the|an?|to|has|got|[mn]?s|secs?|seconds|[km]i?b|gi?b|batches")
_FILLERS = frozenset({"set", "dataset", "data", "results", "metrics"})
_AVERAGES = frozenset({"average", "averaged", "avg", "mean", "running", "current", "epoch", "batch", "step"})
_QUALIFIER = re.compile(
    r"best|max|min|total|lm|policy|value|actor|critic|generator|discriminator|aux|reg|kl|log|cross|entropy|top.?[0-9]+|"
    r"macro|micro|weighted|balanced|squared|absolute|episode|ema|roc"
)
_MAX_WORDS = 5


class Name(NamedTuple):
    base: str
    phase: str = ""
    """This is the phase that the line is about. It is shown if `shows_phase`, or if the base has several phases."""
    detail: str = ""
    """These other words stood before the base. They are shown only to tell two metrics apart."""
    shows_phase: bool = False

    @property
    def full(self) -> str:
        return join([self.phase, self.detail, self.base])


def join(words: Sequence[str]) -> str:
    """Join words into one name that needs no quotes. `Val Loss` gives `val_loss`, and a single word stays as it is."""
    given = [word for word in words if word]
    return given[0] if len(given) == 1 else "_".join(word.lower() if word.istitle() else word for word in given)


def counter_of(word: str, *, loosely: bool = False) -> str | None:
    """Return which of `STEP_NAMES` the word means. `loosely` also takes words that may name a setting, like `steps`."""
    return _COUNTERS.get(word.lower()) or (_OTHER_COUNTERS.get(word.lower()) if loosely else None)


def is_measure(word: str) -> bool:
    """Return whether the word names a measure of quality, and not an exception or a file."""
    return bool(better(word)) and not re.search(r"(?:\wError|ERROR|Warning|\.(?:py|cc|cpp|cu|h|go))$", word)


def has_phase(name: str) -> bool:
    return any(word in PHASES for word in re.findall("[a-z]+", name.lower()))


def name_for(words: Sequence[str], phase: str, *, is_exact: bool) -> Name:
    """Name the value that follows the words, in a line about that phase.

    `is_exact` says that the last word is the whole name, as it is in `name=value`.
    """
    *before, last = words
    start = max((at + 1 for at, word in enumerate(before) if _is_boundary(word, last)), default=0)
    before = [PHASES.get(word.lower(), word) for word in before[start:] if word.lower() not in _FILLERS]
    before = before[1 - _MAX_WORDS :]
    if is_exact:
        details = [word for word in before if word.isalpha() and word not in PHASES]
        return Name(last, "" if has_phase(last) else phase, join(details[-2:]))
    details = [word for word in before if word.lower() in _AVERAGES and is_measure(last)]
    kept = [word for word in before if word not in details]
    if is_measure(last) and not any(map(has_phase, kept)):
        while kept and not (_QUALIFIER.fullmatch(kept[0].lower()) or is_measure(kept[0])):
            details.append(kept.pop(0))
    base = join([*kept, last])
    phase = "" if has_phase(base) else phase
    return Name(base, phase, join(details), shows_phase=phase not in ("", "train"))


def shown_names(names: Collection[Name]) -> dict[str, str]:
    """Map the full form of each name to its shortest form that no other name shares."""
    phases, details = defaultdict[str, set[str]](set), defaultdict[tuple[str, str], set[str]](set)
    for name in names:
        phases[name.base.lower()].add(name.phase)
        details[name.base.lower(), name.phase].add(name.detail)
    shown: dict[str, str] = {}
    taken = {name.full for name in names}
    for name in names:
        phase = name.phase if name.shows_phase or len(phases[name.base.lower()]) > 1 else ""
        short = join([phase, name.detail if len(details[name.base.lower(), name.phase]) > 1 else "", name.base])
        shown.setdefault(name.full, name.full if short in taken else short)
        taken.add(short)
    return shown


def _is_boundary(word: str, last: str) -> bool:
    """Return whether no name reaches back past this word. A name such as `number of samples` may hold a link."""
    return bool(_BOUNDARY.fullmatch(word.lower())) or (word.lower() in LINKS and is_measure(last))
