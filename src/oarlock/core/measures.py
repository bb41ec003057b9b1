"""Named numbers: which way is better, and bounds on them. A cluster runs this, on the standard library."""

import math
import operator
import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from oarlock.core.errors import InvalidInputError
from oarlock.core.text import format_number, printable, quote, spelling_hint

Better = Literal["higher", "lower"]
Value = float | str | None
"""One result. None is an empty cell, or JSON's null."""

NUMBER = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:nan|inf|infinity))"
STEP_NAMES = ("global_step", "step", "iteration", "iter", "round", "epoch")
"""They count progress, the finest first."""

_LOWER = (
    r"\w*loss|err|error|r?ms[el]e?|mae|mape|perplexity|ppl|latency|[wc]er|fid|fpr|fnr|nll|ece|brier|(cross)?entropy"
)
_HIGHER = (
    r"acc|accuracy|\w*auc\w*|auroc|f1|precision|recall|score|r2|\w*bleu|rouge\w*|map|ndcg|mrr|m?iou|dice|psnr|ssim|"
    r"reward|mcc|kappa|throughput"
)
_TESTS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}


class Requirement(NamedTuple):
    metric: str
    test: str
    bound: float

    @property
    def better(self) -> Better | None:
        return "higher" if self.test[0] == ">" else "lower" if self.test[0] == "<" else None

    def miss(self, values: Mapping[str, Value]) -> str:
        """How the results fall short, if they do."""
        name = find_metric(self.metric, values)
        if name is None:
            return printable(f"there is no such result. {spelling_hint(self.metric, values)}")
        value = values[name]
        if value is None or isinstance(value, str):
            return "it is empty" if value is None else f"it is {quote(value)}, not a number"
        if math.isnan(value) or not _TESTS[self.test](value, self.bound):
            rounds_to_bound = value != self.bound and format_number(value) == format_number(self.bound)
            return f"it is {value if rounds_to_bound else format_number(value)}"
        return ""


def parse_requirement(text: str) -> Requirement:
    parts = re.fullmatch(r"([^<>=!]+)(>=|<=|==|!=|>|<)([^<>=!]+)", text)
    try:
        if parts and parts[1].strip() and math.isfinite(bound := float(parts[3])):
            return Requirement(parts[1].strip(), parts[2], bound)
    except ValueError:
        pass
    raise InvalidInputError(
        f"{quote(text)} is not a requirement. Write a name, one of >= > <= < == !=, and a number, all in quotes, "
        "like 'accuracy>=0.9'."
    )


@lru_cache(1024)
def better(name: str) -> Better | None:
    """As far as the words of its name tell."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", name).lower())
    if {"std", "stderr", "support", "count"} & set(words):
        return None
    if any(re.fullmatch(_LOWER, word) for word in words):
        return "lower"
    return "higher" if any(re.fullmatch(_HIGHER, word) for word in words) else None


def percentage(text: str) -> float:
    return float(f"{float(text) / 100:.15g}")


def directions(names: Collection[str], higher: Iterable[str], lower: Iterable[str]) -> dict[str, Better]:
    """Those that the user gives."""
    given: dict[Better, Iterable[str]] = {"higher": higher, "lower": lower}
    return {known_metric(way, name, names): way for way, each in given.items() for name in each}


def known_metric(argument: str, name: str, names: Collection[str]) -> str:
    if (found := find_metric(name, names)) is None:
        fix = spelling_hint(name, names) if names else "There are none."
        raise InvalidInputError(f"{argument}: no metric is named {quote(name)}. {fix}")
    return found


def best(values: Iterable[Value], way: Better | None) -> float | None:
    numbers = (value for value in values if isinstance(value, float) and not math.isnan(value))
    return (max if way == "higher" else min)(numbers, default=None) if way else None


def find_metric(name: str, names: Collection[str]) -> str | None:
    """In another letter case, if it is not there as it is written."""
    return name if name in names else next((each for each in names if each.casefold() == name.casefold()), None)
