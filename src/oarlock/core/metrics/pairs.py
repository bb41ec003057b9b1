"""Find the named numbers in a line of text: `loss=0.5`, `Val Loss: 0.5`, `loss 0.5` or `loss at step 3: 0.5`."""

import re
from typing import NamedTuple

from oarlock.core.measures import better
from oarlock.core.metrics.fields import VALUE, Field, field_at, parse_ratio
from oarlock.core.metrics.names import LINKS, NOT_METRICS, PHASES, Name, counter_of, is_measure, join, name_for

# A value must not be the start of a time, an address, a version or a quantity with a unit.
_TOKEN = re.compile(
    rf"""(?P<value>(?<![\w.]){VALUE})(?P<total>\ ?/\ *+[0-9]++(?:,[0-9]{{3}})*+)?(?P<percent>\ ?%)?
        (?=$|[\s,;|\[\](){{}}'"±│]|[.:](?:\s|$)|\.\.|/[a-z]|[+/][0-9]++\.[0-9]|\+/-)
    | (?P<aside>\((?:[^\W\d]|[ %/]){{1,30}}\))
    | (?P<junk>(?<!\S)(?:--[a-z]|\w{{1,10}}://)\S*+|[0-9][\w.:/+-]*+)
    | (?P<word>(?i:top\ [0-9]\b)|[^\W\d](?:@\.?[0-9.]++:[0-9]?\.[0-9]++(?=:)|\.(?!\.)|[\w/@^-])*+)(?P<owner>'s\b)?""",
    re.VERBOSE,
)
_MARK = re.compile(r"""(["']? *)(?:([:=\uff1a]|=>|->|→)( *)|- +)?([\[#"']? *)""")
_ROUND = re.compile(r"(?:^|\s)\[([0-9]++)\] |^ *([0-9]++): +(?=learn: )")  # Boosting libraries start a round so.
_NOT_COUNTING = frozenset({"per", "over", "max", "total", "best", "last", "warmup", "final", "skipped", "num", "every"})
_RATES = frozenset({"lr", "learning_rate", "grad_norm"})
_POSITIONS = frozenset({"batch", "batch_idx", "episode", "eta", "trial", "fold", "worker", "gpu", "line"})
_MAX_NAME_LENGTH = 100


class _Pair(NamedTuple):
    field: Field
    is_sure: bool
    """Any other pair counts only in a line that is known to report on training."""
    is_marked: bool = True
    """This is false if only a space parts the name from the value, as it does in any sentence with a number."""


def find_pairs(line: str, phase: str = "") -> tuple[list[Field], str]:
    """Return the line's counters and metrics, and the phase that it names last. It begins in the given phase."""
    scan = _Scan(line, phase)
    if start := _ROUND.search(line):
        at = start.lastindex or 0
        scan.pairs.append(_Pair(Field(*start.span(at), "round"), True))
        scan.end = start.end()
    for token in _TOKEN.finditer(line, scan.end):
        scan.take(token)
    sure = [pair.field.name for pair in scan.pairs if pair.is_sure]
    has_measure = any(isinstance(name, Name) and better(name.base) for name in sure)
    has_counter = any(isinstance(name, str) for name in sure)
    return [
        pair.field
        for pair in scan.pairs
        if pair.is_sure or has_measure or (has_counter and (pair.is_marked or not scan.is_prose))
    ], scan.phase


class _Scan:
    """A scan goes through a line's tokens, and gathers the words that may name the next value."""

    def __init__(self, line: str, phase: str) -> None:
        self.line, self.phase, self.end = line, phase, 0
        self.pairs: list[_Pair] = []
        self._words: list[str] = []
        self.is_prose, self._aside = False, ""
        self._line_phase = phase  # In `val loss 1, lr 2`, the phase belongs to the loss and not to the whole line.
        self._waiting: list[str] = []  # These words named a metric whose value has not come yet.
        self._measure = ""  # This is the last metric that was named, which `val 2` in `loss train 1 val 2` refers to.

    def take(self, token: re.Match[str]) -> None:
        between, self.end = self.line[self.end : token.start()], token.end()
        if token[0] == "nan" and self._words[-1:] == ["of"] and not any(map(is_measure, self._words)):
            self._take_word("nan", between, is_owner=False)  # As in `number of nan iterations: 0`.
        elif token["value"]:
            is_last_cell = between.strip() == "|" and token.end() == len(self.line) and "." in token[0]
            if mark := _MARK.fullmatch(":" if is_last_cell and any(map(is_measure, self._words[-1:])) else between):
                self._take_value(token, mark)
            else:
                self._end_phrase()
            self._words = []
        elif token["word"]:
            self._take_word(token["word"].rstrip(".-/").replace(" ", ""), between, is_owner=bool(token["owner"]))
        elif token["aside"]:
            if phase := PHASES.get(token["aside"][1:-1].lower()):
                self.phase = self._line_phase = phase
            elif any(map(is_measure, self._words[-1:])):  # Such as `F1 (macro)`.
                self._aside = join(re.findall(r"\w+", token["aside"]))
        else:
            self._end_phrase()

    def _take_word(self, word: str, between: str, *, is_owner: bool) -> None:
        if between.strip():
            self._end_phrase()
        self.phase = PHASES.get(word.lower(), self.phase)
        self._measure = word if is_measure(word) else self._measure
        self._words, self._aside = [*self._words[-15:], word], ""
        if is_owner and word.lower() not in PHASES:  # LightGBM prints `valid_1's auc`.
            self.phase = word
        # The word is a value or a unit, as in `optimizer=adam` and `64/s`.
        if between == "=" or (between == "/" and not self.line.startswith("=", self.end)):
            self._end_phrase()

    def _end_phrase(self) -> None:
        """End a run of words that names no metric. A phase among them is that of the rest of the line."""
        if any(word.lower() in PHASES for word in self._words):
            self._line_phase = self.phase
        self._words, self.is_prose = [], self.is_prose or len(self._words) > 2

    def _take_value(self, token: re.Match[str], mark: re.Match[str]) -> None:
        is_exact, is_marked = mark[2] == "=" and not mark[1] and not mark[3], bool(mark[2])
        words, is_whole = self._words, token["value"].replace(",", "").isdigit()
        if not (words := words if is_exact else self._resolve(words, is_marked=is_marked, is_whole=is_whole)):
            return
        if counter := _counter(words, is_exact=is_exact, is_whole=is_whole):
            self.pairs.append(_Pair(field_at(token.start(), token["value"], counter), True))
            self._end_phrase()
            return
        if is_whole and not is_exact and words[-1].lower() in PHASES:  # Such as `Test: [3/9]`.
            self._end_phrase()
            return
        has_direction = any(map(is_measure, words[-1:] if is_exact else words[-2:]))
        name = name_for(words, self.phase if has_direction else self._line_phase, is_exact=is_exact)
        name = name._replace(detail=join([name.detail, self._aside]))
        if has_direction and not any(word.lower() in PHASES for word in words):
            self._measure = ""  # In `Loss: 2.5, Train: 0.9, Val: 0.8`, the last two are no losses.
        if len(name.full) > _MAX_NAME_LENGTH or words[-1].lower() in NOT_METRICS:
            return
        is_sure = True if is_exact else self._weigh(name, words[-1], mark, is_whole=is_whole)
        if is_sure is not None:
            self.pairs.append(_Pair(self._field(token, name), is_sure, is_marked))

    def _resolve(self, words: list[str], *, is_marked: bool, is_whole: bool) -> list[str]:
        """Return the words that name the value, where the name does not stand right before it."""
        lower = [word.lower() for word in words]
        waiting, self._waiting = self._waiting, []
        for at in range(len(words) - 1, 0, -1):
            if lower[at] in LINKS and is_measure(words[at - 1]) and not is_measure(words[-1]):
                named = [*(word for word in words[at:] if word.lower() in PHASES), *words[:at]]
                if not is_whole or (is_marked and not counter_of(words[-1])):
                    return named if is_marked or at == len(words) - 1 else []
                self._waiting = named
                return words[-1:] if counter_of(words[-1]) else []
        if waiting and is_marked and not any(map(is_measure, words)):
            return waiting
        if lower[-1:] == ["value"] and len(words) > 1 and is_measure(words[-2]):
            return words[:-1]
        if words and lower[-1] in PHASES and self._measure and not is_whole:
            return [words[-1], self._measure]
        return words

    def _weigh(self, name: Name, last: str, mark: re.Match[str], *, is_whole: bool) -> bool | None:
        """Return whether the pair is surely a metric, or None if it surely is not.

        Most numbers after a word or a colon are not, as in exit codes, tracebacks and sentences.
        """
        if last.lower() in _POSITIONS or last.lower() in LINKS or re.search(r"\.\w{1,3}$|\wError$|ERROR$", last):
            return None
        if not mark[2] and self._words[-2:-1] == ["from"]:  # LightGBM starts "from score 0.5".
            return None
        if is_measure(last) or name.base.lower() in _RATES:
            is_doubtful = is_whole and (not mark[2] or last.lower() in ("error", "err", "precision", "map"))
            return not is_doubtful and name.base != "Error"
        if not mark[2]:
            return None if is_whole or len(self._words) > 2 or mark[4].strip() else False
        if is_whole and not mark[3] and last.isalpha():  # Such as `cuda:0`.
            return None
        return not is_whole and is_measure(name.base)

    def _field(self, token: re.Match[str], name: Name) -> Field:
        if token["total"] and better(name.base) and (token["value"] + token["total"]).replace("/", "").isdigit():
            return Field(token.start(), token.end("total"), name, parse_ratio)  # Such as `Accuracy: 98/100`.
        return field_at(token.start(), token["value"], name, is_percentage=bool(token["percent"]))


def _counter(words: list[str], *, is_exact: bool, is_whole: bool) -> str | None:
    before = words[-2].lower() if len(words) > 1 else ""
    counter = counter_of(words[-1], loosely=not is_exact and (before in ("", "global", "info") or before in PHASES))
    if is_exact or not counter:
        return counter
    if before in _NOT_COUNTING or not (is_whole or counter == "epoch"):
        return None
    return "global_step" if (before, counter) == ("global", "step") else counter
