"""Ask Optuna for points and for pruning. Its studies live in memory, and are rebuilt from the record's trials."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from oarlock.core.states import ChildState
from oarlock.core.workflows.record import ChildRecord, Search, StepRecord
from oarlock.core.workflows.scores import ladder
from oarlock.core.workflows.space import Parameter, Point

REQUIREMENT = "optuna>=4,<6"
_SUGGESTIONS = 10  # Among few values, TPE may keep to those that it has tried.


class Studies:
    """This is the `Advisor` of a workflow's sweeps. It imports Optuna only if one of them asks."""

    def __init__(self) -> None:
        self._by_step: dict[str, _Study] = {}

    def suggest(self, step: StepRecord, trials: Sequence[ChildRecord]) -> Iterator[Point]:
        return self._study(step, trials).suggest()

    def hopeless(self, step: StepRecord, trials: Sequence[ChildRecord]) -> set[str]:
        unfinished = self._study(step, trials).unfinished
        return {name for name, trial in unfinished.items() if trial.is_hopeless}

    def _study(self, step: StepRecord, trials: Sequence[ChildRecord]) -> "_Study":
        if step.name not in self._by_step:
            assert step.search
            self._by_step[step.name] = _Study(step.search, len(trials))
        self._by_step[step.name].update(trials)
        return self._by_step[step.name]


@dataclass
class _Trial:
    optuna: Any
    reports: float = 0
    is_hopeless: bool = False


class _Study:
    def __init__(self, search: Search, earlier_trials: int) -> None:
        import optuna  # noqa: PLC0415 (it is an extra, and slow to import)

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._optuna, self._search = optuna, search
        self._distributions = {each.name: self._distribution(each) for each in search.parameters}
        self._study = optuna.create_study(
            study_name=str(search.seed),  # Hyperband chooses a trial's bracket by this name.
            direction="minimize" if search.better == "lower" else "maximize",
            # With the first seed, a study that is rebuilt would suggest its first points again.
            sampler=optuna.samplers.TPESampler(seed=(search.seed + earlier_trials) % 2**32, constant_liar=True),
            pruner=self._pruner(),
        )
        self._suggested: dict[Point, Any] = {}
        self._told: set[str] = set()
        self.unfinished: dict[str, _Trial] = {}

    def suggest(self) -> Iterator[Point]:
        for _ in range(_SUGGESTIONS):
            trial = self._study.ask(self._distributions)
            point = tuple(each.nearest(trial.params[each.name]) for each in self._search.parameters)
            self._suggested[point] = trial
            yield point
            self._study.tell(self._suggested.pop(point), state=self._optuna.trial.TrialState.FAIL)

    def update(self, trials: Sequence[ChildRecord]) -> None:
        for trial in (each for each in trials if each.name not in self._told):
            if trial.name not in self.unfinished:
                self.unfinished[trial.name] = _Trial(self._suggested.pop(trial.point, None) or self._add(trial.point))
            self._report(self.unfinished[trial.name], trial)
            if trial.state.finished:
                self._tell(self.unfinished.pop(trial.name), trial)

    def _add(self, point: Point) -> Any:
        self._study.enqueue_trial(dict(zip(self._distributions, point, strict=True)))
        return self._study.ask(self._distributions)

    def _report(self, own: _Trial, trial: ChildRecord) -> None:
        for report, value in trial.score.curve if trial.score and self._search.prune else ():
            if report > own.reports and report in ladder():
                own.optuna.report(value, int(report))
                own.reports, own.is_hopeless = report, own.is_hopeless or own.optuna.should_prune()

    def _tell(self, own: _Trial, trial: ChildRecord) -> None:
        states = self._optuna.trial.TrialState
        if trial.state is ChildState.SUCCEEDED:
            self._study.tell(own.optuna, trial.value)
        else:
            self._study.tell(own.optuna, state=states.PRUNED if trial.state is ChildState.PRUNED else states.FAIL)
        self._told.add(trial.name)

    def _distribution(self, parameter: Parameter) -> Any:
        kinds, size = self._optuna.distributions, parameter.size
        if parameter.choices:
            return kinds.CategoricalDistribution(range(len(parameter.choices)))
        low, high = (parameter.at(0), parameter.at(size - 1)) if size else (float(parameter.low), float(parameter.high))
        if parameter.is_whole:
            return kinds.IntDistribution(low, high, log=parameter.is_log, step=int(parameter.step or 1))
        return kinds.FloatDistribution(low, high, log=parameter.is_log, step=float(parameter.step) if size else None)

    def _pruner(self) -> Any:
        search, pruners = self._search, self._optuna.pruners
        if search.prune == "hyperband":
            return pruners.HyperbandPruner(min_resource=search.prune_after, reduction_factor=search.prune_factor)
        if search.prune == "median":
            return pruners.MedianPruner(n_startup_trials=search.prune_trials, n_warmup_steps=search.prune_after)
        return pruners.NopPruner()
