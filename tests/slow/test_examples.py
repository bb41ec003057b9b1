"""The examples, trained for real."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from oarlock import Elastic, RunPolicy, State, load_job
from tests.cluster.ticks import make_tick_due, start_tick
from tests.schedules import NEVER
from tests.slow.examples import assert_demo_has_run, assert_one_good_model, rank_results, submit_example
from tests.support import EXAMPLES, ROOT, eventually, need, need_module, oarlock, roles, states

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("module", "file", "ranks"),
    [
        ("torch", "pytorch/job.yaml", 3),
        ("jax", "jax/job.yaml", 2),
        ("tensorflow", "tensorflow/job.yaml", 2),
        ("paddle", "paddle/job.yaml", 2),
        ("xgboost", "xgboost/submarine.json", 3),
    ],
)
def test_every_rank_ends_on_the_same_model(site, module, file, ranks):
    need_module(module)
    if module == "paddle" and site.flags:  # Locally, test_manual.py trains this one.
        file = "paddle/paddlejob.yaml"
    done = submit_example(site, file, "--follow", f"--code={(EXAMPLES / file).parent}")
    assert_one_good_model(done.stdout, ranks)
    assert [
        int(rank_results("\n".join(site.lines(each.name)))[0]["rank"]) for each in site.client.get("job").replicas
    ] == [*range(ranks)]
    assert [file.stem for file in site.client.cp("job", destination="out").iterdir()] == ["model"]


@pytest.mark.cluster
def test_the_demo_runs_in_a_cluster(cluster):
    """The test of the README runs it on this machine."""
    need_module("xgboost")
    done = subprocess.run([EXAMPLES / "demo.sh", *cluster.flags], check=True, stdout=subprocess.PIPE, text=True)
    assert_demo_has_run(cluster, done.stdout)


SERVED = """
import os, tensorflow as tf
resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
if resolver.task_type == "ps":
    tf.distribute.Server(resolver.cluster_spec(), "ps", 0).join()
tf.config.experimental_connect_to_cluster(resolver.cluster_spec(), job_name="chief")
with tf.device("/job:ps/task:0"):
    run = tf.Variable(os.environ["OARLOCK_JOB"])
print("stored", run.numpy().decode(), run.device)
"""


@pytest.mark.local_only  # The next test has a server in the cluster, and the contract has crons.
@pytest.mark.timeout(600)
def test_a_scheduled_tensorflow_job_fires_again_with_a_server_of_its_own(site):
    need_module("tensorflow")
    flags = ["--name=job", "--chief", "--ps=1", "--workers=0", "--concurrency-policy=Forbid", *site.flags]
    in_cluster = bool(site.flags)
    oarlock("cron", "tfjob", *flags, "--schedule", NEVER if in_cluster else site.schedule, "--", "python", "-c", SERVED)
    for number in (0, 1):
        if in_cluster:  # Its own ticks are a minute apart. tests/contract/test_cron.py waits for those.
            make_tick_due(site)
            start_tick(site, f"tick-{number}")
        name = eventually(lambda number=number: site.runs()[number:], 0.5)[0].name
        if number:
            site.client.crons.suspend("job")
        site.client.wait(name)
        assert site.until_line("stored", name=name).startswith(f"stored {name} /job:ps/")


def test_tensorflow_with_a_parameter_server(site):
    need_module("tensorflow")
    submit_example(site, "tensorflow/ps.yaml", "--wait", "--finish-timeout=1h")
    assert "/job:ps" in site.until_line("weights_on=")
    assert float(site.until_line("accuracy=").split("=")[1]) > 0.85
    assert states(site.client.get("job"))["ps-0"] == "STOPPED"


def test_paddle_2_with_a_parameter_server(local):
    programs = Path(os.environ.get("PADDLE2_VENV", ROOT / ".venv-paddle2"), "bin")
    need(programs.exists(), "paddlepaddle 2.6")
    path = f"PATH={programs}{os.pathsep}{os.environ['PATH']}"
    ends = rank_results(
        oarlock("submit", "-f", EXAMPLES / "paddle/ps.yaml", "--name=job", "--follow", "-e", path).stdout
    )
    assert sorted((end["rank"], end["ranks"]) for end in ends) == [("0", "2"), ("1", "2")]  # The server trains nothing.
    assert all(float(end["accuracy"]) > 0.7 for end in ends)


@pytest.mark.cluster  # Locally, test_manual.py trains these.
@pytest.mark.parametrize("file", ["trainjob.yaml", "volcano.yaml"])
def test_a_trainjob_and_a_volcano_job_train_with_no_operator(cluster, file):
    need_module("torch")
    done = submit_example(cluster, f"pytorch/{file}", "--follow", f"--code={EXAMPLES / 'pytorch'}")
    assert_one_good_model(done.stdout, 2)


def pytorch_example(site, file, command, **fields):
    need_module("torch")
    return site.adapt(replace(load_job(EXAMPLES / "pytorch" / file), name="job", command=command, **fields))


def resumed_after(site):
    return int(site.until_line("rank=0 resumed_after_epoch=").rpartition("=")[2])


@pytest.mark.local_only  # test_metric_files.py retries a PyTorch job in the cluster.
def test_a_killed_pytorch_job_resumes_from_its_checkpoint(site):
    job = site.client.submit(pytorch_example(site, "job.yaml", "python train.py --epochs 100", run=RunPolicy(retry=1)))
    site.until_line("epoch=3 ")
    site.kill("worker-1")
    status = job.wait()
    assert (status.attempt, status.failures[0].replica, status.failures[0].signal) == (2, "worker-1", "SIGKILL")
    assert set(status.failures[0].casualties) <= {"master-0", "worker-0"}
    epochs = [line.split()[0] for line in site.lines() if line.startswith("epoch=")]
    assert 3 <= resumed_after(site) < 100
    assert epochs == [f"epoch={number}" for number in range(resumed_after(site) + 1, 101)]
    assert_one_good_model("\n".join(site.lines(all=True)), 3)


def test_an_elastic_job_finishes_after_losing_a_worker(site):
    job = site.client.submit(pytorch_example(site, "elastic.yaml", "torchrun train.py --epochs 100"))
    eventually(lambda: any(line.startswith("epoch=3 ") for line in site.lines(all=True)))
    site.kill("worker-2")
    status = job.wait()
    assert (status.attempt, status.state, states(status)["worker-2"]) == (1, State.SUCCEEDED, "FAILED")
    output = "\n".join(site.lines(all=True))
    assert "resumed_after_epoch" in output
    assert_one_good_model(output, 2)


@pytest.mark.timeout(600)
def test_torchrun_goes_from_two_to_three_to_one_replica_from_its_checkpoint(site):
    elastic = Elastic(min_replicas=1, max_replicas=3, rdzv_conf={"last_call_timeout": "2"})
    fields = {"roles": roles(worker=2), "elastic": elastic}
    job = site.client.submit(pytorch_example(site, "elastic.yaml", "torchrun train.py --epochs 100000", **fields))

    def epoch_with(ranks, after):
        """Wait until that many ranks have trained beyond an epoch, and return the one that they began with."""
        pattern = rf"(?s)starting at epoch (\d+) with {ranks} ranks\n(?:(?!starting).)*?\nepoch=(\d+) "
        trained = lambda: re.findall(pattern, "\n".join([*site.lines(), ""]))  # noqa: E731
        return eventually(lambda: next((int(start) for start, _ in trained() if int(start) > after), None), every=1)

    with_two = epoch_with(2, after=0)
    job.scale(workers=3)
    with_three = epoch_with(3, after=with_two + 1)
    job.scale(workers=1)
    epoch_with(1, after=with_three + 1)
    status = job.get()
    assert (status.attempt, status.failures, states(status)) == (1, (), {"worker-0": "RUNNING"})


def test_torchrun_with_two_nodes_of_four_processes(site):
    """trainer#1790"""
    need_module("torch")
    Path("ranks.sh").write_text('echo "rank $RANK of $WORLD_SIZE"')
    status = site.run("torchrun --no-python sh ranks.sh", master=1, worker=1, nproc_per_node=4, code=".")
    assert len(status.replicas) == 2
    assert sorted(line for line in site.lines(all=True) if line.startswith("rank")) == [
        f"rank {n} of 8" for n in range(8)
    ]
