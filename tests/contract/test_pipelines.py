"""Pipelines, with real steps. tests/unit/test_workflow_rules.py has the many cases of each rule."""

import pytest

from oarlock import Evaluation, JobStateError, Pipeline, Schedule, State, Sweep
from tests.schedules import NEVER
from tests.support import FOREVER, eventually, oarlock, oarlock_json, write_files
from tests.workflows import gate, run_pipeline, shared, step, step_states


def test_outputs_pass_by_path_through_a_sweep_to_a_gate_and_resume_runs_only_what_is_left(site, tmp_path):
    folder, mounts = shared(site, tmp_path)
    (folder / "bonus").write_text("0")
    train = 'echo "$(cat {{prepare.output}}/n){{x}}" >"$OARLOCK_OUTPUT_DIR/model"; echo loss={{x}}'
    evaluate = f'echo "{{\\"score\\": $(($(cat "$MODEL_PATH") + $(cat {folder}/bonus)))}}" >"$METRICS_PATH"'
    evaluation = Evaluation(model_name="m", model_job="tune", model_path="model", require=["score>=50"])
    pipeline = run_pipeline(
        site,
        ship=step(site, "cat '{{tune.output}}/model'", "test"),
        prepare=step(site, f'touch {folder}/a; {gate(folder, "b")}; echo 4 >"$OARLOCK_OUTPUT_DIR/n"', **mounts),
        beside=step(
            site, f"touch {folder}/b; {gate(folder, 'a')}", **mounts
        ),  # Neither ends unless they run side by side.
        tune=step(site, train, "prepare", sweep=Sweep(parameters={"x": "2,1"}, minimize="loss", parallel=2)),
        test=step(site, evaluate, "tune", kind="evaluatejob", evaluation=evaluation, **mounts),
    )
    done = dict.fromkeys(("prepare", "beside", "tune"), "SUCCEEDED")
    assert (pipeline.state, step_states(pipeline)) == (State.FAILED, done | {"test": "FAILED", "ship": "SKIPPED"})
    assert "step test failed" in pipeline.reason and "score>=50" in pipeline.reason and "41" in pipeline.reason
    assert "job-test failed" in str(site.client.why("job"))
    assert site.client.get("job-test").evaluation.model_job == site.client.sweeps.best("job-tune").name == "job-tune-t2"
    with pytest.raises(JobStateError, match="oarlock pipeline delete job"):
        site.client.sweeps.delete("job-tune")

    (folder / "bonus").write_text("10")
    resumed = oarlock_json("pipeline", "resume", "job", "--wait")
    assert {each["name"]: (each["status"], each["job"]) for each in resumed["steps"]} == {
        "prepare": ("SUCCEEDED", "job-prepare"),
        "beside": ("SUCCEEDED", "job-beside"),
        "tune": ("SUCCEEDED", "job-tune-t2"),
        "test": ("SUCCEEDED", "job-test-r2"),
        "ship": ("SUCCEEDED", "job-ship"),
    }
    assert site.lines(name="job-ship") == ["41"] and len(site.client.list()) == 7


def test_a_cron_runs_a_pipeline_under_its_policy_and_history_limit(site):
    write_files(".", {"code/a.sh": FOREVER})
    text = "version: 1\nname: job\ndefaults: {code: code, run: {grace_period: 1s}}\nsteps:\n  a: {command: sh a.sh}\n"
    write_files(".", {"p.yaml": text + "  b: {needs: a, command: 'true'}\n"})
    line = ["cron", "-f", "p.yaml", "--schedule", NEVER, "--history-limit=1", *site.flags]
    oarlock(*line, "--concurrency-policy=Forbid")
    first = site.client.crons.run("job")
    assert (first.kind, first.cron) == ("pipeline", "job")
    with pytest.raises(JobStateError, match=f"Forbid, and {first.name} has not finished"):
        site.client.crons.run("job")
    eventually(lambda: site.client.list())
    site.until_up(f"{first.name}-a")

    write_files(".", {"code/a.sh": "true"})
    oarlock(*line, "--concurrency-policy=Replace", "--replace")
    second = site.client.crons.run("job")
    assert "policy is Replace" in site.client.pipelines.get(first.name).reason
    assert site.client.get(f"{first.name}-a").state is State.STOPPED
    eventually(lambda: [(each.name, each.state) for each in site.runs()] == [(second.name, State.SUCCEEDED)], 0.2)
    eventually(lambda: {each.workflow for each in site.client.list()} == {second.name}, 0.2)
    oarlock("cron", "delete", "job")
    assert site.client.list() == site.client.pipelines.list() == []
    eventually(lambda: site.has_nothing_of_crons() and site.has_nothing_of_workflows())


@pytest.mark.local_only
def test_a_tick_starts_a_pipeline_with_no_client(site, tmp_path):
    steps = {"a": step(site, "true"), "b": step(site, f"touch {tmp_path}/ran", "a")}
    site.client.pipelines.schedule(Pipeline(name="job", steps=steps, schedule=Schedule(cron="* * * * * *")))
    eventually((tmp_path / "ran").exists)
    assert site.runs()[0].kind == "pipeline"


@pytest.mark.local_only
def test_a_step_that_is_suspended_holds_the_pipeline_up_and_one_that_is_deleted_fails_it(site):
    site.client.pipelines.run(Pipeline(name="job", steps={"a": step(site, FOREVER), "b": step(site, "true", "a")}))
    eventually(site.client.list)
    site.until_up("job-a")
    site.client.suspend("job-a")
    eventually(lambda: step_states(site.client.pipelines.get("job")) == {"a": "SUSPENDED", "b": "PENDING"})
    assert site.client.why("job").hint == "oarlock resume job-a"
    site.client.delete("job-a")
    pipeline = site.client.pipelines.wait("job", check=False)
    assert (pipeline.reason, step_states(pipeline)["b"]) == ("step a failed: its job was deleted", "SKIPPED")


@pytest.mark.local_only
def test_resume_runs_a_step_again_whose_output_has_been_deleted(site, tmp_path):
    steps = {
        "a": step(site, 'echo made >"$OARLOCK_OUTPUT_DIR/x"'),
        "b": step(site, f"cat {{{{a.output}}}}/x {tmp_path}/later", "a"),
    }
    assert run_pipeline(site, **steps).state is State.FAILED
    site.client.delete("job-a")
    (tmp_path / "later").touch()
    site.client.pipelines.resume("job")
    assert [each.job for each in site.client.pipelines.wait("job").steps] == ["job-a-r2", "job-b-r2"]
    assert site.lines(name="job-b-r2") == ["made"]
