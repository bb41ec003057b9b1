"""The tests of sweeps and pipelines share ways to start them and to look at them."""

from msgspec.structs import replace

from oarlock import ChildState, Mount, Pipeline, Step, Sweep
from tests.support import PATIENCE, ROOT, eventually

NASTY = ["two  words", "it's", 'a "b"', "$(touch bad) `touch bad` $HOME $$ $(HOME)", "a;b\\", "{{x}} *", "é\n#", ""]
WHEELS = ROOT / ".venv/wheels"


def start_sweep(site, command, parameters, *, name="job", fields=None, **settings):
    fields = {"kind": "job", "run": {"grace_period": "1s"}} | (fields or {})
    sweep = Sweep(parameters=parameters, **{"minimize": "loss"} | settings)
    return site.client.sweeps.start(site.job(command, name=name, sweep=sweep, **fields))


def run_sweep(site, command, parameters, *, name="job", **settings):
    start_sweep(site, command, parameters, name=name, **settings)
    return site.client.sweeps.wait(name, timeout=PATIENCE * 2, check=False)


def by_number(sweep):
    return sorted(sweep.trials, key=lambda trial: trial.number)


def until_trials_are_up(site, count, name="job"):
    def running():
        trials = by_number(site.client.sweeps.get(name))
        return [each.name for each in trials if each.state is ChildState.RUNNING]

    for trial in (names := eventually(lambda: found if len(found := running()) == count else None, 0.1)):
        site.until_line("up", name=trial)
    return names


def step(site, command, *needs, **fields):
    job = site.job(command, **{"kind": "job", "run": {"grace_period": "1s"}} | fields)
    return Step(replace(job, name=None), list(needs))


def run_pipeline(site, name="job", **steps):
    site.client.pipelines.run(Pipeline(name=name, steps=steps))
    return site.client.pipelines.wait(name, timeout=PATIENCE * 2, check=False)


def step_states(pipeline):
    return {each.name: each.state.value for each in pipeline.steps}


def shared(site, tmp_path):
    """Return a folder that the test and the jobs both see, and the fields that the jobs need for that."""
    (folder := site.shared_folder(tmp_path)).mkdir(parents=True, exist_ok=True)
    return folder, {"mounts": [Mount(host_path=str(folder))]}


def gate(folder, name):
    """Return shell text that waits until the test creates that file."""
    return f"until [ -e {folder}/{name} ]; do sleep 0.1; done"
