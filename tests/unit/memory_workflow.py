"""A workflow in memory, whose children are simulated. It stands in for a backend to reach many cases quickly."""

from oarlock import State
from oarlock.core.reasons import Code, Reason
from oarlock.core.workflows.record import Kind, Score, Search, StepRecord, Workflow
from oarlock.core.workflows.rules import ObservedChild
from oarlock.core.workflows.space import parse_parameter
from oarlock.runtime.workflows.runner import Runner
from oarlock.runtime.workflows.studies import Studies


def sweep_step(name="sweep", needs=(), x="1,2,3,4,5,6", parameters=None, **settings):
    own = tuple(parse_parameter(*each) for each in (parameters or {"x": x}).items())
    usual = {"metric": "loss", "better": "lower", "method": "grid", "trials": own[0].size, "parallel": 1, "seed": 0}
    return StepRecord(name, "job", tuple(needs), search=Search(own, **usual | settings))


def sweep(**settings):
    return Workflow("w", "w-1", Kind.SWEEP, 0, "m", [sweep_step(**settings)])


def pipeline(*steps, **needs):
    records = [StepRecord(name, "job", tuple(own.split())) for name, own in needs.items()]
    return Workflow("w", "w-1", Kind.PIPELINE, 0, "m", [*records, *steps])


def scored(*values):
    curve = tuple(enumerate(values, 1))
    return ObservedChild(
        State.SUCCEEDED,
        score=Score(min(values, default=None), curve),
        why_no_score=Reason.of(Code.NO_METRICS, metric="loss"),
    )


def failed(message="exited with code 1"):
    return ObservedChild(State.FAILED, failure=message)


class MemorySite:
    """`outcome` gets a child's name and parameters, and returns how it ends. Each wait brings the oldest to its end.

    A child first prints its curve, a value for each wait, so that it can be pruned.
    """

    def __init__(self, workflow, outcome):
        self.head, self.pages, self.request = workflow.head(), {}, None
        self.jobs, self.started, self.most_at_once = {}, [], 0
        self._outcome, self._ends, self._cached = outcome, {}, workflow

    @property
    def record(self):
        return Workflow.decode(self.head, lambda count: [self.pages[number] for number in range(count)])

    def run(self):
        self._cached = self.record
        Runner(self, Studies()).run()
        return self.record

    def load(self):
        return self._cached, self.request

    def save(self, workflow):
        self.head, self._cached = workflow.head(), workflow

    def save_page(self, number, text):
        assert self.pages.setdefault(number, text) == text

    def observe(self, workflow):
        return {child.name: self.jobs[child.name] for child in workflow.live if child.name in self.jobs}

    def start(self, workflow, child):
        search = workflow.step(child.step).search
        self._ends[child.name] = self._outcome(child.name, **search.values(child.point) if search else {})
        self.jobs[child.name] = ObservedChild(State.RUNNING)
        self.started.append(child.name)
        self.most_at_once = max(self.most_at_once, len(self._ends))
        MemorySite.save(self, workflow)

    def stop(self, name, reason):
        if self._ends.pop(name, None):
            self.jobs[name] = self.jobs[name]._replace(state=State.STOPPED)

    def wait(self):
        for name, end in list(self._ends.items())[:1]:
            so_far = len(self.jobs[name].score.curve) if self.jobs[name].score else 0
            if end.score and so_far + 1 < len(end.score.curve):
                self.jobs[name] = scored(*(value for _, value in end.score.curve[: so_far + 1]))._replace(
                    state=State.RUNNING
                )
            else:
                self.jobs[name] = self._ends.pop(name)
