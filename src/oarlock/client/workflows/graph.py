"""Check how a pipeline's steps need each other, and put them in order."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from oarlock.core.errors import InvalidInputError, InvalidJobError
from oarlock.core.text import quote, spelling_hint
from oarlock.core.values import parse_name
from oarlock.core.workflows import MAX_STEPS
from oarlock.job.pipeline import Step


def ancestors_in_order(steps: Mapping[str, Step]) -> dict[str, set[str]]:
    """Return all that each step waits for, directly or not. A step comes after those, and otherwise as written."""
    _check(steps)
    ancestors: dict[str, set[str]] = {}

    def visit(name: str) -> set[str]:
        if name not in ancestors:
            ancestors[name] = {each for need in steps[name].needs for each in (need, *visit(need))}
        return ancestors[name]

    for name in steps:
        visit(name)
    return ancestors


def _check(steps: Mapping[str, Step]) -> None:
    if not 1 <= len(steps) <= MAX_STEPS:
        raise InvalidJobError(("steps",), f"has {len(steps):,} steps. A pipeline needs from 1 to {MAX_STEPS}.")
    for name, step in steps.items():
        try:
            parse_name(name)
        except InvalidInputError as error:
            raise InvalidJobError(("steps", name), str(error)) from None
        for at, need in enumerate(step.needs):
            if need not in steps:
                others = [each for each in steps if each != name]
                fix = spelling_hint(need, others) if others else "Remove it."
                raise InvalidJobError(("steps", name, "needs", at), f"{quote(need)} is not a step. {fix}")
    try:
        TopologicalSorter({name: step.needs for name, step in steps.items()}).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        path = ("steps", circle[0], "needs", steps[circle[0]].needs.index(circle[1]))
        raise InvalidJobError(path, f"makes a circle: {' needs '.join(circle)}. Remove one of those needs.") from None
