"""Decide which direction is better for a metric, and check requirements on metrics.

This module runs in pods, so it uses only the standard library.
"""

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
"""A result is a number or text. None stands for an empty cell, or for JSON's null."""

NUMBER = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:nan|inf|infinity))"
STEP_NAMES = ("global_step", "step", "iteration", "iter", "round", "epoch")
"""These names count a job's progress. The finest comes first."""

_LOWER = (
    r"\w*loss(es)?[0-9]*|err|m?error|r?ms[el]e?|mae|s?mape|perplexity|ppl|latency|[wc]er|fid|fpr|fnr|nll|ece|brier|"
    r"(cross)?entropy|xent|bp[bc]|inertia|lpips"
)
_HIGHER = (
    r"(m?acc|accuracy|prec|precision|recall|m?ap|ndcg)[0-9]*|\w*auc\w*|auroc|f1|score|r2|\w*bleu[0-9]*|rouge\w*|"
    r"top[15]|mrr|m?iou|dice|psnr|ssim|rew|rewards?|mcc|kappa|throughput"
)
_NEITHER = {"std", "stderr", "support", "count", "scale", "coef", "threshold"}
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

    def describe_miss(self, values: Mapping[str, Value]) -> str:
        """Describe how the results miss this requirement. Return "" if they meet it."""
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
    """Guess from the words of a metric's name whether higher or lower is better. Return None if they do not tell."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", name).lower())
    if _NEITHER & set(words) or words[-1:] == ["weight"]:
        return None
    if words == ["cost"] or any(re.fullmatch(_LOWER, word) for word in words):
        return "lower"
    return "higher" if any(re.fullmatch(_HIGHER, word) for word in words) else None


def parse_percentage(text: str) -> float:
    return float(f"{float(text) / 100:.15g}")


def directions(names: Collection[str], higher: Iterable[str], lower: Iterable[str]) -> dict[str, Better]:
    """Map each metric that the user named in `higher` or `lower` to that direction. Refuse unknown names."""
    given: dict[Better, Iterable[str]] = {"higher": higher, "lower": lower}
    return {require_metric(direction, name, names): direction for direction, each in given.items() for name in each}


def require_metric(argument: str, name: str, names: Collection[str]) -> str:
    """Return the name as `names` spells it. Raise `InvalidInputError`, naming the argument, if it is not there."""
    if (found := find_metric(name, names)) is None:
        fix = spelling_hint(name, names) if names else "There are none."
        raise InvalidInputError(f"{argument}: no metric is named {quote(name)}. {fix}")
    return found


def best(values: Iterable[Value], direction: Better | None) -> float | None:
    numbers = (value for value in values if isinstance(value, float) and not math.isnan(value))
    return (max if direction == "higher" else min)(numbers, default=None) if direction else None


def find_metric(name: str, names: Collection[str]) -> str | None:
    """Return the name that matches exactly, else one that matches in another letter case, else None."""
    return name if name in names else next((each for each in names if each.casefold() == name.casefold()), None)
