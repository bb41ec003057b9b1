"""Read a sweep file of Weights & Biases."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.text import join_words, quote
from oarlock.core.values import to_valid_name
from oarlock.core.workflows.binding import PARAMS
from oarlock.formats.draft import Draft
from oarlock.job.schema import IGNORED, JsonObject, as_mapping, object_of, validate
from oarlock.job.sweep import DEFAULT_TRIALS, parse_goal

_SHOWN_BY_WANDB = "description project entity"
_FILE = object_of(
    f"name program run_cap {_SHOWN_BY_WANDB}",
    method=("grid", "random", "bayes"),
    metric=object_of("name target impute", goal=("minimize", "maximize")),
    early_terminate=object_of(type=("hyperband",), min_iter=int, max_iter=int, s=int, eta=int, strict=bool),
    command=[str],
    parameters=IGNORED,
)
_PARAMETER = object_of("distribution", min=parse_goal, max=parse_goal, q=parse_goal)
_PARAMETER |= dict.fromkeys(("value", "values", "probabilities", "parameters", "mu", "sigma", "a", "b"), IGNORED)
_DISTRIBUTIONS = ("uniform", "int_uniform", "q_uniform", "log_uniform", "log_uniform_values", "q_log_uniform_values")
_DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
_PYTHON_CONSTANTS = {"true": "True", "false": "False"}


def read_wandb(data: Mapping[str, Any], kind: str | None) -> Draft:
    draft = Draft("a W&B sweep file")
    file = validate(data, _FILE, unknown=draft.add_unknown_field_notice)
    draft.fields = {"kind": kind or "job"}
    if re.search("[A-Za-z0-9]", name := file.get("name", "")):
        draft.set(("name",), ("name",), to_valid_name(name))
    elif name:
        draft.add_notice(("name",), f"{quote(name)} has no Latin letter, so a name is made up. --name gives one.")
    if unused := [key for key in _SHOWN_BY_WANDB.split() if key in file]:
        draft.add_notice((unused[0],), f"nothing is sent to W&B, so the file's {join_words(unused)} has no effect.")
    draft.set(("sweep", "parameters"), ("parameters",), {})
    written = next((value for key, value in data.items() if key.lower() == "parameters"), None)
    for name, path, values in _parameters(written, ("parameters",), ""):
        draft.set(("sweep", "parameters", name), path, values)
    _read_method(draft, file)
    _read_metric(draft, file.get("metric", {}))
    if "early_terminate" in file:
        _read_hyperband(draft, file["early_terminate"])
    words = (
        _words(word, ("command", at), file, draft) for at, word in enumerate(file.get("command", _DEFAULT_COMMAND))
    )
    draft.set(("command",), ("command" if "command" in file else "program",), [each for part in words for each in part])
    return draft


def _parameters(given: object, path: FieldPath, prefix: str) -> Iterator[tuple[str, FieldPath, str | list[str]]]:
    """Nested parameters get names with dots, as on W&B's command lines."""
    for name, written in as_mapping(given, path, "{lr: {min: 0.001, max: 0.1}}").items():
        here = (*path, name)
        settings = validate(written, _PARAMETER, here)
        rest = {key.lower(): value for key, value in (written or {}).items()}
        if "parameters" in rest:
            yield from _parameters(rest["parameters"], (*here, "parameters"), f"{prefix}{name}.")
        elif "probabilities" in rest:
            raise InvalidJobError((*here, "probabilities"), "is not supported: all values are as likely. Remove it.")
        elif "value" in rest or "values" in rest:
            values = [rest["value"]] if "value" in rest else rest["values"]
            if not isinstance(values, list):
                raise InvalidJobError((*here, "values"), f"{quote(values)} is not a list. Write it like [1, 2].")
            yield prefix + name, here, list(map(_as_argument, values))
        else:
            yield prefix + name, here, _range(settings, here)


def _as_argument(value: object) -> str:
    """Write a value as W&B's agent does, which is as Python prints it."""
    if isinstance(value, str):
        return _PYTHON_CONSTANTS.get(value, value)
    return str(_with_numbers(value))


def _with_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_numbers, value))
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(value)
    return value


def _range(settings: JsonObject, path: FieldPath) -> str:
    distribution, step = settings.get("distribution", ""), str(settings.get("q", 1))
    is_whole = all(re.fullmatch(r"[-+]?[0-9]+", str(settings.get(end))) for end in ("min", "max"))
    if distribution and (distribution not in _DISTRIBUTIONS or (distribution.startswith("q_log") and step != "1")):
        problem = f"{quote(distribution)} is not supported. Use {join_words(_DISTRIBUTIONS, 'or')}, the last with q: 1."
        raise InvalidJobError((*path, "distribution"), problem)
    for end in (end for end in ("min", "max") if end not in settings):
        raise InvalidJobError((*path, end), "is missing. Give a value, values, or both min and max.")
    low, high = float(settings["min"]), float(settings["max"])
    if distribution == "log_uniform":  # Its bounds are exponents.
        low, high = (math.exp(min(end, 100)) for end in (low, high))
    if distribution == "q_uniform":  # W&B rounds to multiples of q.
        low, high = (float(f"{round(end / (float(step) or 1)) * float(step):.12g}") for end in (low, high))
        is_whole = step.isdigit()
    elif distribution:
        is_whole = distribution in ("int_uniform", "q_log_uniform_values")
    bounds = f"{math.ceil(low)}..{math.floor(high)}" if is_whole else f"{low!r}..{high!r}"
    return f"{bounds}:log" if "log" in distribution else f"{bounds}:{step}" if distribution == "q_uniform" else bounds


def _read_method(draft: Draft, file: JsonObject) -> None:
    if not (method := file.get("method")):
        raise InvalidJobError(("method",), "is missing. Use grid, random or bayes.")
    if method == "bayes":
        draft.add_notice(("method",), "bayes is run with Optuna's TPE, and not with a Gaussian process.")
    if method != "grid" and "run_cap" not in file:
        draft.add_notice(
            ("method",), f"with no run_cap, the sweep has {DEFAULT_TRIALS} trials unless --trials is given."
        )
    draft.set(("sweep", "method"), ("method",), "tpe" if method == "bayes" else method)
    draft.set(("sweep", "trials"), ("run_cap",), file.get("run_cap"))


def _read_metric(draft: Draft, metric: JsonObject) -> None:
    draft.set(("sweep", "minimize"), ("metric", "name"), None)
    draft.set(("sweep", metric.get("goal", "minimize")), ("metric", "name"), metric.get("name"))
    draft.set(("sweep", "goal"), ("metric", "target"), metric.get("target"))
    draft.set(("sweep", "score"), ("metric",), "last")  # A run's summary in W&B has its last value.
    if "name" in metric:
        example = f"{metric['name']}=0.41"
        draft.add_notice(
            ("metric", "name"), f"is read from lines that trials print, like {example}, not from wandb.log."
        )
    if "impute" in metric:
        draft.add_notice(("metric", "impute"), "is not used: a trial that fails has no score.")


def _read_hyperband(draft: Draft, settings: JsonObject) -> None:
    path, factor, first = ("early_terminate",), settings.get("eta", 3), settings.get("min_iter")
    if first is None and not {"max_iter", "s"} <= settings.keys():
        raise InvalidJobError((*path, "min_iter"), "is missing. Give that, or max_iter and s.")
    if first is None:
        first = max(settings["max_iter"] // max(factor, 1) ** min(max(settings["s"], 0), 64), 1)
    draft.set(("sweep", "prune"), path, "hyperband")
    draft.set(("sweep", "prune_after"), (*path, "min_iter"), first)
    draft.set(("sweep", "prune_factor"), (*path, "eta"), factor)
    if settings.get("strict"):
        draft.add_notice((*path, "strict"), "is not used: Optuna's Hyperband has one way to prune.")


def _words(word: str, path: FieldPath, file: JsonObject, draft: Draft) -> list[str]:
    parameters = draft.fields["sweep"]["parameters"]
    has_booleans = any({"True", "False"} & set(values) for values in parameters.values() if isinstance(values, list))
    macros = {
        "${env}": [],
        "${interpreter}": ["python"],
        "${args}": [f"--{name}={{{{{name}}}}}" for name in parameters],
        "${args_no_hyphens}": [f"{name}={{{{{name}}}}}" for name in parameters],
    }
    macros |= {} if has_booleans else {"${args_no_boolean_flags}": macros["${args}"]}
    macros |= {} if any("." in name for name in parameters) else {"${args_json}": [f"{{{{{PARAMS}}}}}"]}
    if word == "${program}" and "program" not in file:
        raise InvalidJobError(("program",), "is missing. Name the script that trains, such as train.py.")
    if word in macros:
        return macros[word]
    if re.fullmatch(r"\$\{(args\w*|envvar:.*)\}", word):
        problem = f"{quote(word)} is not supported for this sweep. Use ${{args}}, or read the JSON in {PARAMS}."
        raise InvalidJobError(path, problem)
    return [(file["program"] if word == "${program}" else word).replace("{{", "{{{{")]
