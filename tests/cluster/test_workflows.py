"""What only a cluster's sweeps and pipelines have: their objects, rights, quotas and runner's pod."""

import re

import pytest

from oarlock import Client, InvalidJobError, Pipeline, State, Sweep
from tests.cluster.support import FLAGS, IMAGE
from tests.cluster.ticks import make_tick_due, start_tick
from tests.schedules import NEVER
from tests.support import FOREVER, eventually, oarlock, write_files
from tests.workflows import run_sweep, start_sweep, step, until_trials_are_up

pytestmark = pytest.mark.cluster


def test_an_admin_gives_the_rights_once_and_they_are_enough_for_a_scheduled_pipeline(cluster):
    as_editor = ["--config", cluster.write_kubeconfig({"token": cluster.token_for("edit")}, "editor")]
    sweep = "{command: 'echo loss={{x}}', sweep: {parameters: {x: [1]}, minimize: loss}}"
    write_files(".", {"p.yaml": f"version: 1\nname: job\nsteps:\n  a: {sweep}\n"})
    line = ["cron", "-f", "p.yaml", "--schedule", NEVER, *as_editor, *FLAGS]
    said = oarlock(*line, code=1).stderr
    assert cluster.has_nothing_of_crons() and "oarlock-workflow" in said
    cluster.kubectl("apply", "-f", "-", input=re.search(r"(?s)<<'END'\n(.*)END", said)[1])
    oarlock(*line)
    make_tick_due(cluster)
    start_tick(cluster, "tick")
    (run,) = eventually(cluster.runs, 0.3)
    oarlock("pipeline", "get", run.name, "--wait", *as_editor)
    assert cluster.client.sweeps.best(f"{run.name}-a").value == 1
    oarlock("cron", "delete", "job", *as_editor)
    eventually(cluster.has_nothing_of_workflows, 0.3)


def test_kubectl_deletes_every_child_with_the_root_and_creates_what_a_dry_run_prints(cluster):
    start_sweep(cluster, f"echo {{{{x}}}}; {FOREVER}", {"x": "1,2"}, parallel=2)
    until_trials_are_up(cluster, 2)
    cluster.client.suspend("job-t2")
    cluster.client.resume("job-t2")  # That gives it a new root.
    cluster.until_up("job-t2")
    assert until_trials_are_up(cluster, 2) == ["job-t1", "job-t2"]
    cluster.kubectl("delete", "configmap", "job.workflow")
    eventually(lambda: cluster.has_nothing_of_workflows() and not cluster.objects(), 0.5)

    line = ["sweep", "job", "--name=job", *FLAGS, "--grace-period=1s", "--vary=x=1,2", "--minimize=loss", "--dry-run"]
    cluster.kubectl("create", "-f", "-", input=oarlock(*line, f"echo {{{{x}}}}; {FOREVER}").stdout)
    until_trials_are_up(cluster, 1)
    cluster.client.sweeps.delete("job")
    eventually(cluster.has_nothing_of_workflows, 0.3)


def test_a_full_quota_makes_the_sweep_wait_and_say_so(cluster):
    cluster.create_quota("few", {"count/secrets": 2})  # One is the sweep's own.
    start_sweep(cluster, "echo loss={{x}}", {"x": "1,2"})
    waiting = eventually(lambda: (sweep := cluster.client.sweeps.get("job")).reason_code == "QuotaFull" and sweep, 0.3)
    assert waiting.state is State.RUNNING and "job-t2" in waiting.reason and "exceeded quota: few" in waiting.reason
    assert "quota raised" in cluster.client.why("job").hint
    cluster.client.delete("job-t1")
    assert [each.value for each in cluster.client.sweeps.wait("job").trials] == [1, 2]


def test_trials_that_fit_a_quota_one_at_a_time_do_not_starve_each_other(cluster):
    cluster.create_quota("few", {"pods": 3})  # The runner, a driver and a replica.
    sweep = run_sweep(cluster, "echo loss={{x}}", {"x": "1,2"}, parallel=2, fields={"run": {"retry": 1}})
    assert [each.value for each in sweep.trials] == [1, 2]


def test_a_runner_that_cannot_start_is_named_and_is_not_needed_for_a_stop(cluster, monkeypatch):
    monkeypatch.setenv("OARLOCK_HELPER_IMAGE", "test.local/absent:1")
    Client().sweeps.start(cluster.job("echo loss={{x}}", sweep=Sweep(parameters={"x": "1"}, minimize="loss")))
    eventually(lambda: "its runner cannot get the image test.local/absent:1" in cluster.client.why("job").summary, 0.3)
    cluster.kubectl("delete", "deployments", "--all")
    assert cluster.client.sweeps.get("job").reason == "its runner has been deleted"
    assert cluster.client.sweeps.stop("job").state is State.STOPPED
    monkeypatch.setenv("OARLOCK_HELPER_IMAGE", IMAGE)
    Client().sweeps.resume("job")
    assert cluster.client.sweeps.wait("job").best.value == 1


def test_a_runner_that_cannot_get_optuna_fails_the_sweep_with_pips_words(cluster):
    sweep = run_sweep(cluster, "echo loss={{x}}", {"x": "1..9"}, method="tpe", fields={"env": {"PIP_NO_INDEX": "1"}})
    assert (sweep.state, sweep.trials) == (State.FAILED, ())
    assert "No matching distribution found for optuna" in sweep.reason and "OARLOCK_HELPER_IMAGE" in sweep.hint


def test_an_output_needs_a_claim(cluster):
    steps = {"a": step(cluster, "true", storage=None), "b": step(cluster, "ls {{a.output}}", "a")}
    with pytest.raises(InvalidJobError, match=r"steps\.b\.needs: reads the output of a.*--storage CLAIM"):
        cluster.client.pipelines.run(Pipeline(name="job", steps=steps))
    assert cluster.has_nothing_of_workflows()
