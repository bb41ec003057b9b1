"""A job's metrics come from its log and its files in the same way on every backend."""

import shlex

import pytest

from oarlock import InvalidInputError
from tests.support import PATIENCE, eventually, oarlock, oarlock_json, write_files


def values(metrics):
    return {name: metric.values for name, metric in metrics.items()}


def writes_csv(text, redirect=">"):
    return f'printf {shlex.quote(text)} {redirect}"$OARLOCK_OUTPUT_DIR/metrics.csv"'


def test_a_reader_gets_each_line_once_and_never_half_of_one(site):
    wait = 'until [ -e "$OARLOCK_OUTPUT_DIR/{}" ]; do sleep 0.1; done'.format
    first = r"printf 'step=1 loss=3\nstep=1 loss=3\nstep=2 loss=2'"
    job = site.submit(f"{first}; {wait('a')}; printf '5\\nstep=3 loss=1\\n'; {wait('b')}; printf 'step=4 loss=0'")
    reader = site.client.metric_reader("job")
    eventually(reader.read)
    assert values(reader.read()) == values(reader.read()) == {"loss": [3, 3]}
    job.attach(command=["sh", "-c", 'touch "$OARLOCK_OUTPUT_DIR/a"'])
    eventually(lambda: reader.read()["loss"].last == 1)
    assert values(reader.read()) == {"loss": [3, 3, 25, 1]}
    job.attach(command=["sh", "-c", 'touch "$OARLOCK_OUTPUT_DIR/b"'])
    job.wait(timeout=PATIENCE)
    assert values(reader.read()) == {"loss": [3, 3, 25, 1, 0]}


def test_a_loggers_file_wins_over_the_log(site):
    csv = writes_csv(r"epoch,step,loss,val_loss\r\n0,9,0.123456,\r\n0,9,,0.5\r\n1,19,0.0625,\r\n")
    site.run(f"{csv}; echo Epoch 0: v_num=0, loss=0.12, acc=0.9")
    found = site.client.metrics("job")
    assert values(found) == {"loss": [0.123456, 0.0625], "val_loss": [0.5], "acc": [0.9]}
    assert (found["loss"].step_name, found["loss"].steps) == ("step", [9, 19])
    assert values(site.client.metrics("job", source="log")) == {"loss": [0.12], "acc": [0.9]}


@pytest.mark.cluster
def test_a_cluster_starts_no_pod_for_files_without_a_reason(cluster):
    cluster.run(writes_csv(r"step,hidden\n1,2\n") + "; echo loss=1")
    assert values(cluster.client.metrics("job")) == {"loss": [1]}
    assert values(cluster.client.metrics("job", source="files")) == {"hidden": [2]}


@pytest.mark.local_only  # test_notify.py uses a job's pattern in the cluster.
def test_a_job_keeps_its_pattern_and_another_can_replace_it(site):
    site.run("echo 'after 5 rounds we are 0.25 off'", metric_patterns=[r"(?P<step>\d+) rounds we are (?P<gap>\S+)"])
    gap = site.client.metrics("job")["gap"]
    assert (gap.steps, gap.values) == ([5], [0.25])
    assert [each["name"] for each in oarlock_json("metrics", "job", r"--metric-pattern=(?P<off>\S+) off")] == ["off"]
    assert "'(?P<a>z)' has found no number" in oarlock("metrics", "job", "--metric-pattern=(?P<a>z)").stderr


def test_why_says_that_a_job_which_succeeded_ended_with_a_nan_loss(site):
    site.run("seq 3000; echo step=1 loss=2; echo step=2 loss=nan; echo saved")
    why = site.client.why("job")
    assert why.summary.endswith(", but its last loss is NaN.") and "oarlock metrics job" in why.hint


@pytest.mark.parametrize("line", ["loss=nan; echo loss=1", "best_loss=inf grad_norm=nan loss_scale=inf loss=1"])
def test_why_is_content_with_a_loss_that_ends_as_a_number(local, line):
    local.run(f"echo {line}")
    why = local.client.why("job")
    assert ("but" in why.summary, why.hint) == (False, None)


def test_a_reader_asks_only_for_what_is_new_and_notices_a_new_job_of_that_name(local, monkeypatch):
    local.submit("seq -f loss=%g 5000; sleep 0.1; echo loss=0; sleep 600")
    reader, logs, given = local.client.metric_reader("job"), local.client._backend.logs, []
    eventually(lambda: (found := reader.read()) and found["loss"].last == 0)
    read = logs.read
    monkeypatch.setattr(logs, "read", lambda *query: (given.append(line.text) or line for line in read(*query)))
    assert len(reader.read()["loss"].values) == 5001 and given == ["loss=0"]
    local.client.delete("job")
    local.submit("echo acc=1; sleep 600")
    assert values(eventually(reader.read)) == {"acc": [1]}


def test_a_reader_goes_on_into_the_next_attempt(local):
    script = "echo step=$OARLOCK_ATTEMPT loss=$OARLOCK_ATTEMPT; echo step=2 loss=9 | grep -v $((OARLOCK_ATTEMPT + 7))"
    job = local.submit(f"{script}; sleep 600")
    reader = local.client.metric_reader("job")
    eventually(lambda: values(reader.read()) == {"loss": [1, 9]})
    job.suspend()
    job.resume()
    eventually(lambda: reader.read()["loss"].last == 2)
    assert values(reader.read()) == {"loss": [1, 2]}


def test_files_that_came_with_the_code_are_not_the_jobs(local):
    write_files("code", {"lightning_logs/version_0/metrics.csv": "step,old\n1,1\n"})
    new = "lightning_logs/version_1"
    local.run(f"sleep 0.05; mkdir {new}; printf 'step,new\\n1,2' >{new}/metrics.csv", code="code")
    assert values(local.client.metrics("job")) == {"new": [2]}


def test_bad_requests_for_metrics_are_refused(local):
    for command in (["submit", "jax", "true"], ["metrics", "job"]):
        problem = oarlock(*command, "--metric-pattern=(a", code=2).stderr
        assert "--metric-pattern: '(a' is not a regular expression" in problem
    assert local.client.list() == []
    with pytest.raises(InvalidInputError, match=r"source: 'csv' is unknown\. Use auto, log or files"):
        local.client.metrics("job", source="csv")
    with pytest.raises(InvalidInputError, match="only files were asked for"):
        local.client.metrics("job", source="files", patterns=["(?P<a>.)"])


def test_settings_stay_out_of_the_table(local):
    local.run("echo lr=0.01 dim=8; echo step=1 loss=2")
    table = oarlock("metrics", "job").stdout.splitlines()
    assert [line.split()[0] for line in table[:2]] == ["METRIC", "loss"]
    assert table[2:] == ["", "Settings, which -m NAME shows: lr and dim."]
    assert oarlock("metrics", "job", "-m", "dim").stdout.splitlines()[1].split()[:2] == ["dim", "8"]


def test_why_knows_the_nan_loss_that_trainer_prints_as_0(local):
    local.run(["echo", "{'loss': 0.0, 'grad_norm': nan, 'epoch': 0.5}"])
    assert local.client.why("job").summary.endswith("its grad_norm is NaN.")


@pytest.mark.parametrize("pattern", [r"(?P<step>\d+)", r"(?P<name>\w+)"])
def test_a_pattern_that_can_find_no_metric_is_refused(local, pattern):
    assert "does not say which metric" in oarlock("submit", "jax", "--metric-pattern", pattern, "true", code=2).stderr
