"""Read Katib's Experiment. What Oarlock has no equal of is refused by its name."""

import re
from collections.abc import Callable, Mapping
from itertools import chain, repeat
from typing import Any

from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.text import join_words, match_spelling, quote
from oarlock.formats.draft import Draft
from oarlock.formats.metadata import read_metadata, read_resource
from oarlock.formats.sweeps.katib_trial import TEMPLATE, read_trial
from oarlock.job.schema import IGNORED, STRING_MAP, JsonObject, object_of
from oarlock.job.sweep import DEFAULT_TRIALS

KIND = "Experiment"
_ALGORITHM = object_of("algorithmName", algorithmSettings=[object_of("name value")])
_SPEC = object_of(
    "resumePolicy parallelTrialCount maxTrialCount maxFailedTrialCount",
    objective=object_of(
        "goal objectiveMetricName",
        type=("minimize", "maximize"),
        additionalMetricNames=[str],
        metricStrategies=[object_of("name", value=("min", "max", "latest"))],
    ),
    algorithm=_ALGORITHM,
    earlyStopping=_ALGORITHM,
    parameters=[
        object_of(
            "name",
            parameterType=("double", "int", "discrete", "categorical"),
            feasibleSpace=object_of("min max step distribution", list=[str]),
        )
    ],
    trialTemplate=object_of(
        "primaryContainerName successCondition failureCondition",
        retain=bool,
        primaryPodLabels=STRING_MAP,
        trialParameters=[object_of("name description reference")],
        configMap=object_of("configMapName configMapNamespace templatePath"),
        trialSpec=IGNORED,
    ),
    metricsCollectorSpec=object_of(
        collector=object_of("kind", customCollector=IGNORED),
        source=object_of(filter=object_of(metricsFormat=[str]), fileSystemPath=IGNORED, httpGet=IGNORED),
    ),
    nasConfig=IGNORED,
)
_METHODS = {"grid": "grid", "random": "random", "tpe": "tpe"}
_LACKING = {"enas": "architecture search", "darts": "architecture search", "pbt": "population-based training"}
_NAME_EQUALS_NUMBER = r"([\w|-]+)\s*=\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[Ee][-+]?\d+)?)"
_PARALLEL, _MEDIAN_TRIALS, _MEDIAN_START = 3, 3, 4  # These are Katib's defaults.


def read_experiment(manifest: JsonObject, read_manifest: Callable[[JsonObject], Draft]) -> Draft:
    outer, resource = read_resource(manifest, KIND, ["kubeflow.org/v1beta1"], _SPEC)
    spec, template = resource["spec"], resource["spec"].get("trialTemplate", {})
    method = _method(spec, _written(manifest, "spec", "nasConfig"))
    names = [each.get("name", "") for each in spec.get("parameters", ())]
    draft = read_trial(outer, _written(manifest, *TEMPLATE, "trialSpec"), template, names, read_manifest)
    labels, annotations = draft.fields.get("labels", {}), draft.fields.get("annotations", {})
    draft.fields.pop("name", None)
    read_metadata(draft, resource)
    draft.fields["labels"] = labels | draft.fields["labels"]
    draft.fields["annotations"] = annotations | draft.fields["annotations"]

    draft.set(("sweep", "parameters"), ("spec", "parameters"), {})
    for at, parameter in enumerate(spec.get("parameters", ())):
        path = ("spec", "parameters", at)
        if names[at] in draft.fields["sweep"]["parameters"]:
            raise InvalidJobError((*path, "name"), f"{quote(names[at])} names an earlier parameter. Keep one.")
        draft.set(("sweep", "parameters", names[at]), path, _values(parameter, (*path, "feasibleSpace")))
    draft.set(("sweep", "method"), ("spec", "algorithm", "algorithmName"), method)
    _read_settings(draft, spec, "algorithm", {"random_state": "seed"})
    _read_counts(draft, spec, method)
    _read_objective(draft, spec.get("objective", {}))
    _read_early_stopping(draft, spec)
    _read_collector(draft, spec.get("metricsCollectorSpec", {}))
    for key in (key for key in ("successCondition", "failureCondition", "primaryPodLabels") if template.get(key)):
        draft.add_notice((*TEMPLATE, key), "is not used: a trial ends as any job does, and its lead's log is read.")
    if template.get("retain") is False:
        draft.add_notice((*TEMPLATE, "retain"), "is not used: trials stay until their sweep is deleted.")
    return draft


def _written(data: Any, *path: str) -> object:
    for key in path:
        data = data.get(match_spelling(key, data)) if isinstance(data, Mapping) else None
    return data


def _method(spec: JsonObject, architectures: object) -> str:
    name = spec.get("algorithm", {}).get("algorithmName", "")
    path, use = ("spec", "algorithm", "algorithmName"), f"Use {join_words(_METHODS, 'or')}."
    if not name:
        raise InvalidJobError(path, f"is missing. {use}")
    if name.lower() not in _METHODS:
        what = f", which is {_LACKING[name.lower()]}," if name.lower() in _LACKING else ""
        instead = " --prune hyperband stops poor trials early." if name.lower() == "hyperband" else ""
        raise InvalidJobError(path, f"{quote(name)}{what} is not supported. {use}{instead}")
    if architectures:
        raise InvalidJobError(("spec", "nasConfig"), "is for architecture search, which is not supported. Remove it.")
    return _METHODS[name.lower()]


def _values(parameter: JsonObject, path: FieldPath) -> str | list[str]:
    space, kind = parameter.get("feasibleSpace", {}), parameter.get("parameterType")
    if kind not in ("double", "int"):
        return list(space.get("list", ()))
    scale = match_spelling(space.get("distribution") or "uniform", ("uniform", "logUniform"))
    if not scale:
        problem = f"{quote(space['distribution'])} is not supported. Use uniform or logUniform."
        raise InvalidJobError((*path, "distribution"), problem)
    for end in (end for end in ("min", "max") if not space.get(end)):
        raise InvalidJobError((*path, end), f"is missing. A parameter of type {kind} needs min and max.")
    if scale == "logUniform" and space.get("step") not in (None, "", "1" if kind == "int" else None):
        raise InvalidJobError((*path, "step"), "is not supported on a log scale. Remove it.")
    if space["min"] == space["max"]:
        return [space["min"]]
    low, high = (
        f"{space[end]}.0" if kind == "double" and space[end].lstrip("-+").isdigit() else space[end]
        for end in ("min", "max")
    )
    return f"{low}..{high}:{'log' if scale == 'logUniform' else space.get('step', '')}".rstrip(":")


def _read_settings(draft: Draft, spec: JsonObject, section: str, fields: Mapping[str, str]) -> None:
    for at, setting in enumerate(spec.get(section, {}).get("algorithmSettings", ())):
        path = ("spec", section, "algorithmSettings", at)
        if field := fields.get(setting.get("name", "")):
            draft.set(("sweep", field), (*path, "value"), setting.get("value"))
        else:
            draft.add_notice(path, f"{quote(setting.get('name'))} is not used: the method has its usual settings.")


def _read_counts(draft: Draft, spec: JsonObject, method: str) -> None:
    draft.set(("sweep", "parallel"), ("spec", "parallelTrialCount"), spec.get("parallelTrialCount", _PARALLEL))
    draft.set(("sweep", "trials"), ("spec", "maxTrialCount"), spec.get("maxTrialCount"))
    draft.set(("sweep", "max_failed"), ("spec", "maxFailedTrialCount"), spec.get("maxFailedTrialCount"))
    if method != "grid" and "maxTrialCount" not in spec:
        draft.add_notice(("spec",), f"with no maxTrialCount, it has {DEFAULT_TRIALS} trials unless --trials is given.")


def _read_objective(draft: Draft, objective: JsonObject) -> None:
    path, metric = ("spec", "objective"), objective.get("objectiveMetricName")
    if not (aim := objective.get("type")):
        raise InvalidJobError((*path, "type"), "is missing. Use minimize or maximize.")
    draft.set(("sweep", "minimize"), (*path, "objectiveMetricName"), None)
    draft.set(("sweep", aim), (*path, "objectiveMetricName"), metric)
    draft.set(("sweep", "goal"), (*path, "goal"), objective.get("goal"))
    for at, strategy in enumerate(objective.get("metricStrategies", ())):
        if strategy.get("name") == metric and (value := strategy.get("value", aim[:3])) != aim[:3]:
            if value != "latest":
                problem = (
                    f"{value} would score a trial by its worst value, which is not supported. Use {aim[:3]} or latest."
                )
                raise InvalidJobError((*path, "metricStrategies", at, "value"), problem)
            draft.set(("sweep", "score"), (*path, "metricStrategies", at), "last")


def _read_early_stopping(draft: Draft, spec: JsonObject) -> None:
    if "earlyStopping" not in spec:
        return
    path = ("spec", "earlyStopping", "algorithmName")
    if (name := spec["earlyStopping"].get("algorithmName", "")).lower() != "medianstop":
        raise InvalidJobError(path, f"{quote(name)} is not supported. Use medianstop.")
    draft.set(("sweep", "prune"), path, "median")
    draft.fields["sweep"] |= {"prune_trials": _MEDIAN_TRIALS, "prune_after": _MEDIAN_START}
    _read_settings(draft, spec, "earlyStopping", {"min_trials_required": "prune_trials", "start_step": "prune_after"})
    draft.add_notice(path, "medianstop is run with Optuna's median pruner, and not with Katib's running mean.")


def _read_collector(draft: Draft, settings: JsonObject) -> None:
    path = ("spec", "metricsCollectorSpec")
    if (kind := settings.get("collector", {}).get("kind", "StdOut")).lower() != "stdout":
        problem = f"{quote(kind)} is not supported: scores are read from what trials print. Use StdOut."
        raise InvalidJobError((*path, "collector", "kind"), problem)
    formats = settings.get("source", {}).get("filter", {}).get("metricsFormat") or [_NAME_EQUALS_NUMBER]
    draft.set(
        ("metric_patterns",), (*path, "source", "filter", "metricsFormat"), list(map(_with_named_groups, formats))
    )


def _with_named_groups(pattern: str) -> str:
    """Katib takes a pattern's first two groups as a name and a value, however many more it has."""
    openings = chain(["(?P<name>", "(?P<value>"], repeat("(?:"))
    return re.sub(
        r"\\.|\[\^?\]?(?:\\.|[^]\\])*+\]|(\((?!\?))", lambda found: next(openings) if found[1] else found[0], pattern
    )
