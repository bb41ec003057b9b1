"""Define the part of a job that makes it a sweep, which runs it with many settings and ranks the results."""

import json
import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from numbers import Number
from typing import Annotated, Literal

import msgspec

from oarlock.core.errors import FieldPath, InvalidInputError, InvalidJobError
from oarlock.core.text import quote
from oarlock.core.values import as_text
from oarlock.core.workflows import MAX_PARALLEL, MAX_PARAMETERS, MAX_TRIALS
from oarlock.job.options import Flag, checked, option, read_by
from oarlock.job.types import Count, Model, NonEmpty, Positive

DEFAULT_TRIALS = 20
_MAX_VALUES = 10_000


def _read_parameters(given: object, path: FieldPath) -> dict[str, str | list[str]]:
    from oarlock.core.workflows import space  # noqa: PLC0415 (every supervisor loads this module, and reads no sweep)

    if not isinstance(given, Mapping):
        raise InvalidJobError(path, f"is {quote(given)}. Write it like {{lr: 1e-5..1e-2:log, opt: [adam, sgd]}}.")
    if len(given) > MAX_PARAMETERS:
        raise InvalidJobError(path, f"has {len(given)} parameters, and the most is {MAX_PARAMETERS}. Use fewer.")
    parameters: dict[str, str | list[str]] = {}
    for name, values in given.items():
        try:
            parameters[name] = _as_texts(values)
            space.parse_parameter(space.parse_parameter_name(as_text(name)), parameters[name])
        except InvalidInputError as error:
            raise InvalidJobError((*path, str(name)), str(error)) from None
    return parameters


def _as_texts(values: object) -> str | list[str]:
    """From Python, the values may be any collection, such as a range or an array of NumPy's numbers."""
    if isinstance(values, Mapping):
        raise InvalidInputError("is a mapping. Give a list of values, or a range such as 1..3 or 1e-5..1e-2:log.")
    if isinstance(values, str) or not isinstance(values, Collection):
        return as_text(values)
    if len(values) > _MAX_VALUES:
        raise InvalidInputError(f"has {len(values):,} values, and the most is {_MAX_VALUES:,}. Give a range like 1..3.")
    return [as_text(each if isinstance(each, bool) or not isinstance(each, Number) else str(each)) for each in values]


def _parse_vary(text: str) -> dict[str, object]:
    name, equals, values = text.partition("=")
    if not equals:
        raise InvalidInputError(f"{quote(text)} has no '='. Write it like lr=1e-5..1e-2:log or opt=adam,sgd.")
    if not values.startswith("["):
        return {name: values}
    with suppress(ValueError, RecursionError):
        return {name: json.loads(values, parse_int=str, parse_float=str, parse_constant=str)}
    raise InvalidInputError(f'{quote(values)} is not a JSON list. Write {name}=a,b or, to keep commas, ["a,b", "c"].')


def parse_goal(value: str | float) -> float:
    with suppress(ValueError):
        if math.isfinite(goal := float(value)):
            return goal
    raise InvalidInputError(f"{quote(value)} is not a number. Write it like 0.95.")


class Sweep(Model, frozen=True, kw_only=True):
    """A sweep runs its job once for each point that it tries. Each such trial is a job of its own."""

    parameters: Annotated[
        dict[str, str | list[str | float | bool]],
        read_by(_read_parameters),
        option(
            "What to vary, as {{name}} in the command: a list such as adam,sgd, or a range such as 2..8, "
            "1e-5..1e-2:log or 0..1:0.25.",
            Flag("--vary", "NAME=VALUES", _parse_vary),
        ),
    ]
    minimize: Annotated[
        NonEmpty | None, option("The printed metric whose lowest value wins.", Flag("--minimize", "METRIC"))
    ] = None
    maximize: Annotated[
        NonEmpty | None, option("The printed metric whose highest value wins.", Flag("--maximize", "METRIC"))
    ] = None
    score: Annotated[
        Literal["best", "last"], option("Which of a trial's values is its score.", Flag("--score", "best|last"))
    ] = "best"
    method: Annotated[
        Literal["grid", "random", "tpe"] | None,
        option(
            "How points are chosen. By default grid if all parameters are lists, else random.",
            Flag("--method", "grid|random|tpe"),
        ),
    ] = None
    trials: Annotated[
        Annotated[int, msgspec.Meta(ge=1, le=MAX_TRIALS)] | None,
        option(f"How many points to try. By default a whole grid, else {DEFAULT_TRIALS}.", Flag("--trials", "N")),
    ] = None
    parallel: Annotated[
        int, msgspec.Meta(ge=1, le=MAX_PARALLEL), option("How many trials run at once.", Flag("--parallel", "N"))
    ] = 1
    goal: Annotated[
        Annotated[str, checked(parse_goal)] | float | None,
        option("End once a trial has succeeded with a score this good.", Flag("--goal", "VALUE")),
    ] = None
    max_failed: Annotated[
        Count | None, option("Fail once this many trials have failed.", Flag("--max-failed", "N"))
    ] = None
    seed: Annotated[
        Annotated[int, msgspec.Meta(ge=0, le=2**32 - 1)] | None,
        option("Makes the choice of points repeatable. By default one is made up.", Flag("--seed", "N")),
    ] = None
    prune: Annotated[
        Literal["median", "hyperband"] | None,
        option("Stop trials early whose curves fall behind.", Flag("--prune", "median|hyperband")),
    ] = None
    prune_after: Annotated[
        Positive | None,
        option("How often a trial prints the metric before it may be pruned; 1 if unset.", Flag("--prune-after", "N")),
    ] = None
    prune_trials: Annotated[
        Count | None,
        option("How many trials must succeed before median prunes any; 5 if unset.", Flag("--prune-trials", "N")),
    ] = None
    prune_factor: Annotated[
        Annotated[int, msgspec.Meta(ge=2, le=100)] | None,
        option("At each rung, hyperband keeps one in this many trials; 3 if unset.", Flag("--prune-factor", "N")),
    ] = None
