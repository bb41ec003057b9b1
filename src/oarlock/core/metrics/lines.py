"""Work out the layout of one line of output: which of its numbers are counters or metrics, and under which names.

A layout depends on the line's text and on the digits in its names, but not on its values. `layouts.py` relies on that.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from oarlock.core.measures import NUMBER
from oarlock.core.metrics import tables
from oarlock.core.metrics.fields import POSITION, TOTAL, Field
from oarlock.core.metrics.names import PHASES, Name, counter_of, is_measure
from oarlock.core.metrics.objects import find_object, object_fields
from oarlock.core.metrics.pairs import find_pairs

_MAX_LINE_LENGTH, _MAX_TABLE_WIDTH = 20_000, 1000
_PATIENCE = 3
_BARS = [
    re.compile(each)
    for each in (
        r"(?<![0-9])(?:[0-9]++%|(?<=: ))\|[^|]*+\| *+(?P<position>[0-9]++)/(?:(?P<total>[0-9]++)|\?)",  # tqdm
        r"(?<![0-9])(?P<position>[0-9]++)%\|(?:[^|,]*+\|)?",
        r"(?<![0-9])(?P<position>[0-9]++)[a-z]++ (?=\[[0-9]++:)",
        r"(?<![0-9━╸╺─])(?:[0-9]++% )?[━╸╺─]++ ++(?P<position>[0-9]++)/(?P<total>[0-9]++)",  # Rich
        r"(?<![0-9])(?P<position>[0-9]++)/(?:(?P<total>[0-9]++) ++(?:\[[=>.]++\]|━++)|Unknown)",  # Keras
    )
]
_BAR_SIGN = re.compile(r"%\||\| *[0-9]+/|[a-z] \[[0-9]+:[0-9]+,|[━─]|\[[=>.]|/Unknown")
_BAR_END = re.compile(r" \[[0-9]++:[^\[\]]*+(?:\[[^\[\]]*+\][^\[\]]*+)*+\]")
_WRAPPED = re.compile(
    rf"\b((?:tf\.)?(?:[tT]ensor|\w{{0,6}}[aA]rray|np\.\w{{1,10}})\(\[?)({NUMBER})(\]?(?:,(?:[^()]|\(\))*+)?\))"
)
_CALL = re.compile(r"(?<=\w)\([^()=]*+=[^()]*+\)")
_STATED_PHASE = re.compile(r"""\b(?:mode|split|phase|stage)["']?(?:=|: ?)["']?(\w+)""")
_COCO = re.compile(
    rf" *Average \w+ +\((A[PR])\) @\[ IoU=([0-9.:]+) *\| area= *(\w+) \| maxDets= *([0-9]+) \] = ({NUMBER})"
)
_OPENS_PHASE = re.compile(r"\W*(\w+) (?:begin|start)\w*\W*")
_WORDS = re.compile(r"[A-Za-z][A-Za-z0-9]*").findall
_RECAPS = ("wandb:", "COMET INFO:")  # These trackers repeat the last values when a run ends.


class Context(NamedTuple):
    """A context is what earlier lines have said about the next one."""

    header: tables.Header = ()
    patience: int = 0
    """A table with no counter ends after this many more lines that are not its rows."""
    phase: str = ""
    is_recap: bool = False


class Layout(NamedTuple):
    fields: tuple[Field, ...]
    """These are in the order of their places in the line."""
    after: Context
    bar: str | None = None
    """If the line draws a progress bar, this tells that bar from others."""


def parse_line(line: str, context: Context) -> Layout:
    """Return the layout of a line that has no control codes."""
    if len(line) > _MAX_LINE_LENGTH or line.startswith("oarlock: ") or not _may_matter(line, context):
        return Layout((), context)
    if coco := _COCO.match(line):
        return Layout((Field(*coco.span(5), Name(_coco_name(*coco.groups()[:4]))),), context)
    line = _WRAPPED.sub(lambda call: " " * len(call[1]) + call[2] + " " * len(call[3]), line) if "(" in line else line
    bar = next(filter(None, (each.search(line) for each in _BARS)), None) if _BAR_SIGN.search(line) else None
    if not bar:
        return _parse_text(line, line, context)
    end = _BAR_END.match(line, bar.end())
    if end and (printed := _parse_text(rest := " " * end.end() + line[end.end() :], rest, context)).fields:
        return printed  # The program printed this while its bar was on the line.
    layout = _parse_text(line[: bar.start()] + "|" * len(bar[0]) + line[bar.end() :], line[: bar.start()], context)
    progress = [Field(*bar.span(name), name) for name in (POSITION, TOTAL) if bar.groupdict().get(name)]
    return Layout(_in_order([*layout.fields, *progress]), layout.after, bar_label(line[: bar.start()]))


def bar_label(text: str) -> str:
    """Return the part of a bar's text that stays the same from one drawing to the next."""
    return "".join(re.findall("[A-Za-z]{2,}", re.sub(r"\b(?:nan|inf)\b", "", text))[:2])


def _parse_text(line: str, cells: str, context: Context) -> Layout:
    """`cells` is the part of the line that may belong to a table."""
    if len(cells) <= _MAX_TABLE_WIDTH:
        if context.header and (row := tables.find_row(cells, context.header)) is not None:
            return Layout(tuple(row), context)
        if (pair := tables.find_boxed_pair(cells)) is not None:
            return Layout(tuple(pair), context)
        if "=" not in cells and (header := tables.find_header(cells)):
            return Layout((), Context(header, 0 if tables.has_counter(header) else _PATIENCE))
    fields = [] if context.is_recap else _find_fields(line, context.phase)
    if line.startswith(_RECAPS):
        metrics = ((field, field.name) for field in fields if isinstance(field.name, Name))
        fields = [field._replace(name=name._replace(detail="summary")) for field, name in metrics]
    return Layout(_in_order(fields), _next_context(line, fields, context))


def _find_fields(line: str, phase: str) -> list[Field]:
    if stated := _STATED_PHASE.search(line):
        phase = PHASES.get(stated[1].lower(), phase)
    if "{" in line and (found := find_object(line)):
        start, end, numbers = found
        before, phase = find_pairs(line[:start], phase)
        return [*before, *object_fields(numbers, phase), *find_pairs(" " * end + line[end:], phase)[0]]
    return find_pairs(_CALL.sub(lambda call: "|" * len(call[0]), line), phase)[0]


def _next_context(line: str, fields: list[Field], context: Context) -> Context:
    if not any(map(str.isalpha, line)):
        return context
    if context.patience:
        context = context._replace(patience=context.patience - 1) if context.patience > 1 else Context()
    phase = context.phase
    if opened := _OPENS_PHASE.fullmatch(line):  # Paddle prints `Eval begin...`, and then lines like those of training.
        phase = PHASES.get(opened[1].lower(), "").replace("train", "")
    elif not fields or any(field.name == "epoch" for field in fields):
        phase = ""
    # LightGBM and XGBoost announce their best round, and then print it again.
    return context._replace(phase=phase, is_recap=bool(re.search(r"(?i)best iteration(?: is)?: *$", line)))


def _may_matter(line: str, context: Context) -> bool:
    """Rule out most prose quickly."""
    return any(context) or "=" in line or "{" in line or "|" in line or "│" in line or any(map(_tells, _WORDS(line)))


@lru_cache(4096)
def _tells(word: str) -> bool:
    is_known = word.lower() in ("lr", "learn", "learning", "grad", "begin", "start") or word.lower() in PHASES
    return is_known or is_measure(word) or bool(counter_of(word, loosely=True))


def _coco_name(kind: str, overlap: str, area: str, detections: str) -> str:
    """Return the usual name of a row of pycocotools' summary, such as `AP50` or `AR100_small`."""
    limit = detections if kind == "AR" else ""
    return kind + limit + ("" if ":" in overlap else overlap.removeprefix("0.")) + ("" if area == "all" else f"_{area}")


def _in_order(fields: list[Field]) -> tuple[Field, ...]:
    return tuple(sorted(fields, key=lambda field: field.start))
