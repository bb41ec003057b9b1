import json
from pathlib import Path

import pytest

from oarlock import Cause, State
from tests.evaluations import submit_evaluation
from tests.support import PATIENCE, local_row, oarlock, oarlock_json, write_files


def test_the_command_gets_arenas_variables_and_its_results_are_kept(site):
    flags = ["--model-name=a/b $c", "--model-version=1.0+x", "--model-path=s3://me:hunter2@m", "--dataset-path=/d"]
    command = """echo "$MODEL_NAME|$MODEL_VERSION|$MODEL_PATH|$DATASET_PATH|$JOB_ID"; mkdir out; umask 77
        printf '\\357\\273\\277acc;loss\\r\\n0,95;NaN' >out/a.CSV
        echo '{"by": {"cat": 1}}' >out/b.json; echo x >out/c.png"""
    line = ["--name=job", *site.flags, *flags, "--metrics-path=out", "--require=acc>=0.9", "--wait", command]
    data = oarlock_json("evaluate", "model", *line)
    assert data["metrics"] == {"acc": 0.95, "loss": "NaN", "by.cat": 1}
    assert site.lines() == [f"a/b $c|1.0+x|s3://me:hunter2@m|/d|{data['jobId']}", "oarlock: met acc>=0.9"]
    (listed,) = oarlock_json("evaluate", "list")
    assert (listed["status"], listed["modelName"], listed["modelPath"]) == ("Complete", "a/b $c", "s3://***@m")
    oarlock("evaluate", "delete", "job")
    assert oarlock_json("evaluate", "list") == []


def test_a_missed_requirement_fails_it_with_no_client_attached(site):
    job = submit_evaluation(
        site, """echo '{"acc": 0.85, "loss": 1}' >"$METRICS_PATH" """, require=["acc>=0.9", "loss<2"]
    )
    failure = site.until_state(State.FAILED).failure
    assert (failure.cause, failure.message) == (Cause.REQUIREMENT, "the model missed acc>=0.9: it is 0.85")
    assert "oarlock evaluate get job" in job.why().hint
    results = site.client.evaluations.get("job")
    assert (results.values, results.missed) == ({"acc": 0.85, "loss": 1}, {"acc>=0.9": "it is 0.85"})


@pytest.mark.local_only  # The test of old results has a missing result in the cluster.
def test_missing_results_are_said_to_be_so_and_meet_no_requirement(site):
    submit_evaluation(site, "true", metrics_path="none.json", require=["loss<1"])
    submit_evaluation(site, "echo '{' >bad.json", name="bad", metrics_path="bad.json")
    assert "none.json does not exist" in site.until_state(State.FAILED).reason
    site.client.wait("bad")
    data = oarlock_json("evaluate", "get", "bad")
    assert data["metrics"] is None and data["problem"].startswith("bad.json is not valid JSON at line 2")


@pytest.mark.parametrize("length", [512 * 1024, local_row(512 * 1024 + 1)])
def test_results_come_back_up_to_the_stated_size(site, length):
    text = f"json.dumps(dict(a=1, b=os.urandom(260000).hex())).ljust({length})"
    program = f"import json, os; open('m.json', 'w').write({text})"
    submit_evaluation(site, ["python3", "-c", program], metrics_path="m.json", fields={"storage": None}).wait()
    results = site.client.evaluations.get("job")
    assert len(results.values["b"]) == 520000 if length == 512 * 1024 else "holds over 512Ki" in results.problem


def test_the_model_comes_from_another_job_and_old_results_never_pass_for_new(site):
    site.run(
        """cd $OARLOCK_OUTPUT_DIR; echo '{"acc": 1}' >model; echo epoch=1 loss=2; echo '{"epoch": 2, "loss": 1}'""",
        name="train",
    )
    assert site.client.metrics("train")["loss"].values == [2, 1]
    submit_evaluation(
        site, "cp $MODEL_PATH $METRICS_PATH", model_job="train", model_path="model", require=["acc==1"]
    ).wait()
    model = site.client.job("job").evaluation.model_path
    submit_evaluation(site, "true", name="old", model_job="train", metrics_path=model, require=["acc==1"])
    assert "is as it was before the command ran" in site.until_state(State.FAILED, "old").reason


@pytest.mark.local_only  # The test before it finds a job's model in the cluster.
def test_a_rerun_looks_for_its_model_job_again(site):
    train = 'echo "$MODEL" >"$OARLOCK_OUTPUT_DIR/model"'
    site.run(train, name="train", env={"MODEL": "acc,1"})
    job = submit_evaluation(site, 'cp "$MODEL_PATH" "$METRICS_PATH"', model_job="train", model_path="model")
    site.client.rerun("train", new_name="other", changes={"env": {"MODEL": "acc,2"}}).wait(timeout=PATIENCE)
    job.wait(timeout=PATIENCE)
    site.client.rerun("train", replace=True, changes={"env": {"MODEL": "acc,3"}}).wait(timeout=PATIENCE)
    for rerun in (job.rerun(changes={"evaluation": {"model_job": "other"}}), job.rerun()):
        rerun.wait(timeout=PATIENCE)
    assert [site.client.evaluations.get(name).values["acc"] for name in ("job", "job-2", "job-3")] == [1, 2, 3]
    assert site.notices.count("train has been replaced, so the rerun evaluates the new job's model.") == 1

    site.client.delete("train")
    site.client.dry_rerun("job")
    assert "train has been deleted, so its model is missing unless it stayed on a claim." in site.notices


@pytest.mark.cluster
def test_results_outlive_the_pod_once_read_and_need_only_the_edit_role(cluster):
    as_editor = ["--config", cluster.write_kubeconfig({"token": cluster.token_for("edit")}, "editor")]
    line = ["--name=job", "--model-name=m", "--model-path=p", "--run-as-user=1234", *cluster.flags, *as_editor]
    assert "a  1" in oarlock("evaluate", "model", *line, "--wait", 'echo a,1 >"$METRICS_PATH"').stdout
    cluster.kubectl("delete", "pod", cluster.pod("worker-0"))
    assert cluster.client.evaluations.get("job").values == {"a": 1}


@pytest.mark.cluster
def test_an_images_own_command_has_its_results_read_from_a_volume(cluster):
    write_files(cluster.volume, {"out/old.json": '{"old": 1}'})
    job = {"version": 1, "kind": "evaluatejob", "name": "job", "args": ["sh", "-c", "echo a,1 >$METRICS_PATH/new.csv"]}
    Path("job.json").write_text(json.dumps(job))
    line = ["-f", "job.json", "--model-name=m", "--model-path=p", *cluster.flags, "--data=work:/data"]
    assert oarlock_json("evaluate", "model", *line, "--metrics-path=/data/out", "--wait")["metrics"] == {"a": 1}
    assert "No results will be kept" in oarlock("evaluate", "model", *line, "--metrics-path=/a", "--dry-run").stderr


@pytest.mark.local_only  # The diagnosis needs only the two jobs' states.
def test_why_blames_a_model_job_that_had_not_finished(site):
    site.submit("true", name="train", run={"suspend": True})
    job = submit_evaluation(site, 'cat "$MODEL_PATH"', model_job="train", model_path="model.pt")
    assert "train is SUSPENDED, so its model may be missing or unfinished." in site.notices
    site.until_state(State.FAILED)
    assert job.why().summary == "job failed: train, which trains its model, had not finished."
    site.client.stop("train")
    assert job.why().summary == "job failed: train, which trains its model, is STOPPED."
