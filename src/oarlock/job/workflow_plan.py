"""What a backend runs of a sweep or pipeline: its first record, and a plan for each step."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from oarlock.core.errors import InvalidJobError
from oarlock.core.text import Notify, join_words
from oarlock.core.workflows.binding import JOB, WORKFLOW, Binding, child_name
from oarlock.core.workflows.record import Kind, Workflow
from oarlock.job.plan import Plan

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class WorkflowPlan(NamedTuple):
    record: Workflow
    plans: list[Plan]
    """These are in the order of the record's steps, and have tokens in place of the values of their slots."""

    def each(self, work: Callable[[int, Plan, Notify], _Result], notify: Notify) -> list[_Result]:
        """Call `work` with each step's position and plan. Its errors and notices are made to name the step."""

        def one(at: int, own: Notify) -> _Result:
            try:
                return work(at, self.plans[at], lambda notice: own(self.readable(at, notice)))
            except InvalidJobError as error:
                raise InvalidJobError(error.path, self.readable(at, error.problem), error.where) from None

        positions = {step.name: at for at, step in enumerate(self.record.steps)}
        return for_each_step(self.record.kind, positions, one, notify)

    def readable(self, at: int, data: Any) -> Any:
        """Return text or plain data from that step's plan, with each token as the user would write it."""
        record, step = self.record, self.record.steps[at]
        names = {JOB: child_name(record, step, 1), WORKFLOW: record.name}
        binding = Binding(record.marker, [names.get(slot, f"{{{{{slot}}}}}") for slot in step.slots])
        return json.loads(binding.into_json(json.dumps(data), is_expanded=False))


def for_each_step(
    kind: Kind, steps: Mapping[str, _Item], work: Callable[[_Item, Notify], _Result], notify: Notify
) -> list[_Result]:
    """Do the work for each step. A notice that several steps give is passed on once, with their names."""
    if kind is Kind.SWEEP:
        return [work(item, notify) for item in steps.values()]
    results, givers = [], dict[str, list[str]]()
    for name, item in steps.items():
        notices: list[str] = []
        try:
            results.append(work(item, notices.append))
        except InvalidJobError as error:
            raise InvalidJobError(("steps", name, *error.path), error.problem, error.where) from None
        for notice in dict.fromkeys(notices):
            givers.setdefault(notice, []).append(name)
    for notice, names in givers.items():
        notify(f"{join_words(names, most=4)}: {notice}")
    return results
