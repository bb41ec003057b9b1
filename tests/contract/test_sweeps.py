"""Sweeps, with real trials. tests/unit/test_workflow_rules.py has the many cases of each rule."""

import json
import shutil
from pathlib import Path

import pytest

from oarlock import ChildState, JobExistsError, JobNotFoundError, State, WorkflowFailedError
from tests.support import FOREVER, eventually, need, oarlock, oarlock_json, write_files
from tests.workflows import NASTY, WHEELS, by_number, gate, run_sweep, shared, start_sweep, until_trials_are_up


def test_trials_are_ordinary_jobs_and_the_best_value_that_each_prints_ranks_them(site):
    program = 'echo "epoch=1 loss=$1"; echo "epoch=2 loss=9"; [ "$RANK" != 0 ] || echo "$1" >"$OARLOCK_OUTPUT_DIR/x"'
    write_files(".", {"code/train.sh": program})
    flags = ["--name=job", "--workers=2", "--code=code", *site.flags, "--vary=x=0.3,0.1,0.2", "--minimize=loss"]
    sweep = oarlock_json("sweep", "pytorch", *flags, "--trials=2", "--parallel=2", "--wait", "sh train.sh {{x}}")
    assert (sweep["status"], sweep["best"]) == ("SUCCEEDED", "job-t2")
    assert [(each["name"], each["status"], each["params"], each["value"]) for each in sweep["trials"]] == [
        ("job-t2", "SUCCEEDED", {"x": 0.1}, 0.1),
        ("job-t1", "SUCCEEDED", {"x": 0.3}, 0.3),
    ]
    assert site.client.cp(site.client.sweeps.best("job").name, "x").read_text() == "0.1\n"
    assert site.client.job("job-t2").command == "sh train.sh 0.1"
    assert {(each.name, each.workflow) for each in site.client.list(labels="sweep=job")} == {
        ("job-t1", "job"),
        ("job-t2", "job"),
    }
    with pytest.raises(JobNotFoundError, match="is a sweep, not a job"):
        site.client.get("job")
    with pytest.raises(JobExistsError, match="--replace"):
        start_sweep(site, "echo {{x}}", {"x": "1,2"})

    write_files(".", {"code/train.sh": "exit 1"})
    site.client.sweeps.resume("job", trials=3)
    assert [each.value for each in site.client.sweeps.wait("job").trials] == [0.1, 0.2, 0.3]
    site.client.sweeps.delete("job")
    assert site.client.list() == site.client.sweeps.list() == []
    eventually(site.has_nothing_of_workflows)


@pytest.mark.parametrize(
    "fields", [{"run": {"retry": 1}}, {"conventions": "kubernetes"}], ids=["with a driver", "expanded"]
)
def test_a_value_stays_one_word_of_text_wherever_it_stands(site, fields):
    parameters = {f"p{at}": [value] for at, value in enumerate(NASTY)}
    places = ["{{NAME}}", '"<{{NAME}}>"', "'<{{NAME}}>'", '"`printf %s {{NAME}}`"', '"$ENAME"']
    words = " ".join(place.replace("NAME", name) for name in parameters for place in places)
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], json.loads(os.environ['OARLOCK_PARAMS'])]))"
    env = {f"E{name}": f"{{{{{name}}}}}!" for name in parameters}
    sweep = run_sweep(
        site, f'python -c "{show}" {words}; echo loss=1; ls bad; true', parameters, fields=fields | {"env": env}
    )
    assert sweep.state is State.SUCCEEDED
    shown, _, listing = site.lines(name="job-t1")
    arguments, params = json.loads(shown)
    assert arguments == [each for value in NASTY for each in (value, f"<{value}>", f"<{value}>", value, f"{value}!")]
    assert params == sweep.best.params == dict(zip(parameters, NASTY, strict=True))
    assert "No such file" in listing
    site.client.rerun("job-t1", new_name="again").wait()
    assert site.lines(name="again")[0] == shown


def test_each_way_to_fail_is_told_apart_and_why_leads_to_the_trial(site):
    command = (
        f"case {{{{x}}}} in 1) echo acc=1 f1=2;; 2) echo ValueError: bad; exit 3;; 3) {FOREVER};; *) {FOREVER};; esac"
    )
    start_sweep(site, command, {"x": "1,2,3,4,5"}, parallel=2, max_failed=3)
    eventually(lambda: len(site.client.sweeps.get("job").trials) == 4, 0.1)
    assert until_trials_are_up(site, 2) == ["job-t3", "job-t4"]
    assert "job-t3 has run for" in str(site.client.why("job"))
    site.client.delete("job-t3")
    with pytest.raises(WorkflowFailedError, match="limit of 3") as raised:
        site.client.sweeps.wait("job")
    assert [(each.state.value, each.reason) for each in by_number(raised.value.status)] == [
        ("FAILED", "it printed no loss, only acc, f1"),
        ("FAILED", "worker-0 exited with code 3: ValueError: bad"),
        ("FAILED", "its job was deleted"),
        ("STOPPED", "stopped, as its sweep had ended"),
    ]
    assert site.client.get("job-t4").state is State.STOPPED and "up" in site.lines(name="job-t4")


def test_a_sweep_outlives_its_runner_and_goes_on_after_a_stop(site, tmp_path):
    folder, mounts = shared(site, tmp_path)
    command = f"echo {{{{x}}}} >>{folder}/ledger; echo loss={{{{x}}}}; echo up; {gate(folder, 'go-{{x}}')}"
    start_sweep(site, command, {"x": "1,2,3"}, parallel=2, fields=mounts)
    until_trials_are_up(site, 2)
    site.kill_runner()
    (folder / "go-1").touch()
    eventually(lambda: "3" in (folder / "ledger").read_text())  # No client has asked for anything meanwhile.
    assert until_trials_are_up(site, 2) == ["job-t2", "job-t3"]

    stopped = site.client.sweeps.stop("job")
    assert (stopped.state, stopped.best.name) == (State.STOPPED, "job-t1")
    assert {each.name: (each.state.value, each.reason) for each in site.client.list()} == {
        "job-t1": ("SUCCEEDED", ""),
        "job-t2": ("STOPPED", "stopped with its sweep"),
        "job-t3": ("STOPPED", "stopped with its sweep"),
    }
    eventually(lambda: not site.runners())
    write_files(folder, {"go-2": "", "go-3": ""})
    oarlock("sweep", "resume", "job", "--wait")
    assert sorted((folder / "ledger").read_text().split()) == ["1", "2", "2", "3", "3"]
    assert [each.params["x"] for each in site.client.sweeps.get("job").trials[:3]] == [1, 2, 3]


def test_optuna_chooses_points_and_prunes_a_trial_that_falls_behind(site, tmp_path):
    """In the cluster, the runner installs Optuna with the job's settings for pip."""
    need(not site.flags or WHEELS.exists(), f"Optuna's wheels in {WHEELS}")
    wheels = site.shared_folder(tmp_path) / "wheels"
    if site.flags:  # The runner has a /tmp of its own, which would hide a checkout that lies there.
        shutil.copytree(WHEELS, wheels)
    command = (
        f"case $OARLOCK_JOB in job-t1) echo loss=1; echo loss=0.5;; *) echo loss=2; echo x={{{{x}}}}; {FOREVER};; esac"
    )
    fields = {"env": {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}}
    sweep = run_sweep(
        site, command, {"x": "0.0..1.0"}, method="tpe", trials=2, prune="median", prune_trials=1, fields=fields
    )
    assert sweep.state is State.SUCCEEDED, sweep.reason
    assert [(each.state, each.value) for each in sweep.trials] == [(ChildState.SUCCEEDED, 0.5), (ChildState.PRUNED, 2)]
    assert sweep.best.curve == ((1, 1), (2, 0.5))
    assert "median pruning" in site.client.get("job-t2").reason
    assert f"x={sweep.trials[1].params['x']}" in site.lines(name="job-t2")


@pytest.mark.local_only
def test_a_goal_ends_the_sweep_and_stops_the_other_trials(site):
    command = f"echo acc={{{{x}}}}; [ {{{{x}}}} = 0.9 ] || {{ {FOREVER}; }}"
    sweep = run_sweep(site, command, {"x": "0.99,0.9,0.5"}, minimize=None, maximize="acc", goal=0.9, parallel=2)
    assert (sweep.state, sweep.reason, sweep.best.name) == (State.SUCCEEDED, "it reached its goal of 0.9", "job-t2")
    assert [each.state.value for each in by_number(sweep)] == ["STOPPED", "SUCCEEDED"]


@pytest.mark.local_only
def test_a_fault_that_every_trial_has_stops_the_sweep_and_resume_tries_those_points_again(site):
    sweep = run_sweep(site, "python train.py {{x}}", {"x": "1..4"}, method="grid")
    assert (sweep.state, len(sweep.trials)) == (State.FAILED, 3)
    why = site.client.why("job")
    assert "first 3 trials all failed for one cause" in why.summary and "train.py" in why.summary
    assert why.failure.replica == "worker-0" and why.last_lines
    Path("train.py").write_text("import sys; print('loss', sys.argv[1], sep='=')")
    site.client.sweeps.resume("job")
    assert [each.value for each in site.client.sweeps.wait("job").trials] == [1, 2, 3, 4, None, None, None]


@pytest.mark.local_only
def test_a_retry_counts_within_its_trial(site):
    command = '[ "$OARLOCK_ATTEMPT" = 2 ] && echo "step=1 loss={{x}}" || { echo "step=1 loss=0"; exit 1; }'
    sweep = run_sweep(site, command, {"x": "5"}, fields={"run": {"retry": 1}})
    assert [(each.state, each.value) for each in sweep.trials] == [(ChildState.SUCCEEDED, 5)]
