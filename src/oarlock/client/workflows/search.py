"""Check a sweep's settings against each other, and apply their defaults."""

import secrets
from collections.abc import Sequence

from oarlock.core.errors import InvalidJobError
from oarlock.core.text import Notify, pluralize
from oarlock.core.workflows import MAX_TRIALS
from oarlock.core.workflows.record import Search
from oarlock.core.workflows.space import Parameter, grid_size, parse_parameter
from oarlock.job.model import Job
from oarlock.job.sweep import DEFAULT_TRIALS, Sweep, parse_goal

_PRUNERS = {"prune_after": ("median", "hyperband"), "prune_trials": ("median",), "prune_factor": ("hyperband",)}


def search_of(job: Job, sweep: Sweep, notify: Notify) -> Search:
    parameters = tuple(
        parse_parameter(name, given if isinstance(given, str) else list(map(str, given)))
        for name, given in sweep.parameters.items()
    )
    if not parameters:
        raise InvalidJobError(("sweep", "parameters"), "is missing. Say what to vary, like --vary lr=1e-5..1e-2:log.")
    if sweep.minimize and sweep.maximize:
        raise InvalidJobError(("sweep", "maximize"), "is given beside minimize, and a sweep has one aim. Keep one.")
    if not (metric := sweep.minimize or sweep.maximize):
        raise InvalidJobError(("sweep", "minimize"), "is missing. Name a metric to minimize, or one to maximize.")
    if job.tensorboard.enabled:
        problem = "would start a TensorBoard for every trial. Leave it out: the server's page compares their curves."
        raise InvalidJobError(("tensorboard", "enabled"), problem)
    if job.notify:
        notify("Each trial sends its own notification, and the sweep sends none.")
    for each in (each for each in parameters if (each.low, each.high, each.step) in (("0", "1", ""), ("-1", "1", ""))):
        notify(
            f"{each.name} takes only whole numbers, since both its ends are. For fractions, write {each.low}.0..1.0."
        )
    pruning = {field: value for field in _PRUNERS if (value := getattr(sweep, field)) is not None}
    for field in pruning:
        if sweep.prune not in _PRUNERS[field]:
            raise InvalidJobError(
                ("sweep", field), f"needs --prune {' or '.join(_PRUNERS[field])}. Add that, or drop it."
            )
    method = sweep.method or ("grid" if all(each.choices for each in parameters) else "random")
    return Search(
        parameters=parameters,
        metric=metric,
        better="lower" if sweep.minimize else "higher",
        method=method,
        trials=_trials(sweep, method, parameters, notify),
        parallel=sweep.parallel,
        seed=secrets.randbelow(10**6) if sweep.seed is None else sweep.seed,
        goal=None if sweep.goal is None else parse_goal(sweep.goal),
        max_failed=sweep.max_failed,
        score=sweep.score,
        prune=sweep.prune or "",
        patterns=tuple(job.metric_patterns),
        **pruning,
    )


def _trials(sweep: Sweep, method: str, parameters: Sequence[Parameter], notify: Notify) -> int:
    size = grid_size(parameters)
    if method == "grid":
        for each in (each for each in parameters if not each.size or each.is_log):
            problem = f"has no grid, as a {'log scale' if each.is_log else 'range without a step'}. "
            raise InvalidJobError(
                ("sweep", "parameters", each.name),
                f"{each.name} {problem}Give it a list or a step, like 0..1:0.25, or use --method random.",
            )
        assert size
        if size > MAX_TRIALS and not sweep.trials:
            problem = f"make a grid of {size:,} points, and a sweep has {MAX_TRIALS:,} trials at most. Use fewer values"
            raise InvalidJobError(("sweep", "parameters"), f"{problem}, or --method random with --trials N.")
        if sweep.trials and sweep.trials < size:
            notify(f"The grid has {size:,} points, and only the first {sweep.trials:,} are tried.")
    if size and sweep.trials and sweep.trials > size:
        notify(f"The sweep has only {pluralize(size, 'point')}, and tries each once.")
    wanted = sweep.trials or (size if size and method == "grid" else DEFAULT_TRIALS)
    return min(wanted, size or wanted)
