"""Name a workflow's children, and fill in the values that their plans lack.

A step is planned once, at submission, with a token wherever a value is known only later. Each such place is a slot: the
job's name, a parameter, or another step's output folder. Binding replaces the tokens, and nothing else.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from oarlock.core.values import name_with_suffix
from oarlock.core.workflows.record import ChildRecord, Kind, StepRecord, Workflow

JOB, WORKFLOW, PARAMS = "the job", "the workflow", "OARLOCK_PARAMS"
"""These slots hold the child's name, its workflow's, and all parameters as JSON."""
_MAX_SUFFIX = len("-t999999")


def token(marker: str, position: int) -> str:
    """Return what stands for the slot at that position. It is a valid name, and needs no quotes anywhere."""
    return f"{marker}-{position}x"


def output_slot(step: str) -> str:
    return f"{step}.output"


def job_slot(step: str) -> str:
    return f"the job of {step}"


class Binding(NamedTuple):
    marker: str
    values: Sequence[str]

    def into_json(self, text: str, *, is_expanded: bool) -> str:
        """Fill the slots of a JSON text. `is_expanded` says that $(NAME) will be expanded in its strings."""
        escaped = [json.dumps(value.replace("$", "$$") if is_expanded else value)[1:-1] for value in self.values]
        return re.sub(rf"{self.marker}-([0-9]+)x", lambda found: escaped[int(found[1])], text)


def binding_of(workflow: Workflow, child: ChildRecord) -> Binding:
    step, known = workflow.step(child.step), {JOB: child.name, WORKFLOW: workflow.name}
    for other in workflow.steps:
        if other.result:
            known |= {output_slot(other.name): other.result.output, job_slot(other.name): other.result.job}
    if search := step.search:
        known[PARAMS] = json.dumps(search.values(child.point))
        known |= {each.name: each.text(number) for each, number in zip(search.parameters, child.point, strict=True)}
    return Binding(workflow.marker, [known[slot] for slot in step.slots])


def step_name(workflow: Workflow, step: StepRecord) -> str:
    """Return the name of a step's first job or, if the step is a sweep, of that sweep."""
    whole = workflow.name if workflow.kind is Kind.SWEEP else f"{workflow.name}-{step.name}"
    return whole if workflow.kind is Kind.SWEEP else name_with_suffix(whole, "")


def child_name(workflow: Workflow, step: StepRecord, number: int) -> str:
    """Return the name of a step's child. A letter before its number keeps it apart from the names of reruns."""
    suffix = f"-t{number}" if step.search else f"-r{number}" if number > 1 else ""
    return name_with_suffix(step_name(workflow, step), suffix, room=_MAX_SUFFIX if suffix else 0)


def is_name_of_child(workflow: Workflow, name: str) -> bool:
    """Return whether the workflow may give that name to a child."""
    number = int(found[1]) if (found := re.search(r"-[tr]([1-9][0-9]{0,5})$", name)) else 1
    return any(name in (child_name(workflow, step, 1), child_name(workflow, step, number)) for step in workflow.steps)
