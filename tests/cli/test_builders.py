import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

import oarlock
from oarlock import Client, InvalidJobError, Mount, PyTorchJobBuilder, TFJobBuilder, load_job
from oarlock.builders.base import RENAMED, flags_of, method_name, takes_mapping
from tests.cli.flag_fields import CASES, changed_fields
from tests.cli.flag_values import required_flags, value_for

BUILDERS = [getattr(oarlock, name) for name in oarlock.__all__ if name.endswith("Builder") and "Cron" not in name]
TENSORFLOW_METHODS = """
name working_dir envs gpu_count image tolerations config_files node_selectors annotations labels enable_chief
chief_cpu chief_memory chief_port chief_selectors datas data_dirs enable_evaluator evaluator_cpu evaluator_memory
evaluator_selectors log_dir priority ps_count ps_gpu ps_cpu ps_image ps_memory ps_port ps_selectors enable_rdma
sync_image sync_mode sync_source enable_tensorboard tensorboard_image worker_cpu worker_image worker_memory worker_port
worker_selectors worker_count image_pull_secrets clean_pod_policy role_sequence active_deadline_seconds
ttl_seconds_after_finished shell command build"""


SPARK_METHODS = """
name image executor_replicas main_class jar driver_cpu_request driver_memory_request executor_cpu_request
executor_memory_request labels annotations build"""


EVALUATE_METHODS = """
name namespace command working_dir envs image tolerations node_selectors annotations data_dirs datas
sync_image sync_mode sync_source image_pull_secrets model_name model_path model_version dataset_path metrics_path cpu
memory gpu build"""


def test_the_builders_have_every_method_of_arenas():
    assert [name for name in SPARK_METHODS.split() if not hasattr(oarlock.SparkJobBuilder, name)] == []
    assert [name for name in EVALUATE_METHODS.split() if not hasattr(oarlock.EvaluateJobBuilder, name)] == []
    crons = f"{TENSORFLOW_METHODS} schedule concurrency_policy deadline history_limit"
    assert [name for name in crons.split() if not hasattr(oarlock.CronTFJobBuilder, name)] == []
    assert [name for name in TENSORFLOW_METHODS.split() if not hasattr(TFJobBuilder, name)] == []


BUILDER_OF = {builder._kind: builder for builder in BUILDERS}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_each_method_sets_its_fields_and_no_other(case):
    def job_file(*cases):
        builder = BUILDER_OF[case.kind]().command(["1"])
        for each in cases:
            getattr(builder, each.method)(*([] if each.text is None else [each.argument]))
        return yaml.safe_load(oarlock.dump_job(builder.build()))

    assert changed_fields(job_file(*case.beside), job_file(*case.beside, case)) == case.fields


@pytest.mark.parametrize("builder", BUILDERS)
def test_each_method_changes_the_job_just_as_its_flag_does(builder, cli):
    def start():
        built = builder().name("job").command(["1"]).sync_source("https://127.0.0.1:9/a")
        for name, value in base.items():
            getattr(built, RENAMED.get(name) or name[2:].replace("-", "_"))(value)
        return built

    for flag in flags_of(builder._kind):
        base = required_flags(flag, builder._kind)
        if builder._kind == "evaluatejob" and flag.name in ("--workers", "--via", "--clean-task-policy"):
            continue  # It refuses those values.
        if builder._kind == "job" and flag.name in ("--workers", "--via"):
            continue  # So does this kind.
        if builder._kind == "etjob" and flag.name in ("--via", "--max-restarts", "--launcher-is-worker"):
            continue  # And this one.
        if flag.name == "--shutdown-after-finished":
            continue  # It is on already.
        if flag.name == "--plugin":
            continue  # Its method takes lists, as its row of CASES shows.
        text, built = value_for(flag, builder._kind), start()
        before = built.elastic("1:1").build() if flag.name == "--max-restarts" else built.build()
        if takes_mapping(flag):
            key, _, value = text.replace(":", "=").partition("=")
            arguments = [{key: value or (key if flag.name == "--data-dir" else None)}]
        else:
            arguments = [] if flag.is_switch else [[text] if flag.repeats else int(text) if flag.is_number else text]
        if flag.name == "--elastic":
            built = start()
        assert getattr(built, method_name(flag))(*arguments) is built
        line = f"{builder._kind} --name job --sync-source https://127.0.0.1:9/a {flag.name} {text} 1"
        line = line.replace(" ", "".join(f" {name} {value}" for name, value in base.items()) + " ", 1)
        Path("job.yaml").write_text(cli(f"convert {line} {'--elastic 1:1' * (flag.name == '--max-restarts')}").stdout)
        assert built.build() != before, flag.name
        assert cli(f"convert -f {save(built.build())}").stdout == Path("job.yaml").read_text(), flag.name


def save(job):
    Path("built.yaml").write_text(oarlock.dump_job(job))
    return "built.yaml"


def test_none_and_empty_text_leave_the_default_and_zero_is_a_value():
    job = TFJobBuilder().command(["a"]).command([]).image("a").image("").worker_count(None).shell("").envs(None).build()
    assert (job.command, job.image, job.roles["worker"].replicas, job.shell) == ("a", "a", 1, "sh")
    job = TFJobBuilder().command(["a"]).enable_chief().worker_count(0).gpu_count(0).build()
    assert ([role.replicas for role in job.roles.values()], job.resources.gpus) == ([1, 0], 0)


def test_mappings_add_up_in_order_and_the_last_command_counts():
    builder = TFJobBuilder().command(["a"]).command(["b", "c d"]).envs({"Z": "a=b:c"}).envs({"A": '{"a": 1}'})
    job = builder.datas({"my.claim": "/a:b"}).datas({"my.claim": "/c"}).role_sequence(["w", "PS"]).build()
    assert (job.command, list(job.env.items())) == (["b", "c d"], [("Z", "a=b:c"), ("A", '{"a": 1}')])
    assert job.mounts == [Mount(claim="my.claim", path="/a:b"), Mount(claim="my.claim", path="/c")]
    assert job.placement.role_sequence == ["worker", "ps"]
    assert builder.build() == job


@pytest.mark.parametrize("value", [90, 90.0, timedelta(seconds=90), "90s"])
def test_a_deadline_is_seconds_or_a_duration(value):
    assert TFJobBuilder().command("a").active_deadline_seconds(value).build().run.running_timeout == "90s"


def test_a_tensorflow_job_cleans_up_running_pods_and_works_in_root():
    job = TFJobBuilder().command(["a"]).image("a").namespace("team").build()
    root = Client("kubernetes").dry_run(job)[0]
    assert (job.run.clean_task_policy, root["metadata"]["namespace"]) == ("Running", "team")
    assert root["spec"]["template"]["spec"]["containers"][0]["workingDir"] == "/root"


@pytest.mark.parametrize(
    ("method", "value", "message"),
    [
        ("worker_count", -1, "-1 is not allowed"),
        ("ps_gpu", True, "True is not allowed"),
        ("ttl_seconds_after_finished", -5, "'-5s' is not a duration"),
        ("chief_memory", "4GB", "Did you mean '4Gi'"),
        ("envs", ["A=b"], "needs a mapping"),
        ("tolerations", ["a=b=c"], "is not a toleration"),
        ("tolerations", 3, "is not a list"),
        ("datas", {"a": "relative"}, "cannot be mounted"),
        ("role_sequence", ["boss"], "is an unknown or repeated role"),
        ("clean_pod_policy", "Some", "is not one of the choices"),
        ("namespace", "A_b", "cannot be a namespace"),
        ("command", [""], "is empty"),
    ],
)
def test_a_value_that_makes_no_sense_names_its_method(method, value, message):
    with pytest.raises(InvalidJobError, match=rf"^{method}\(\): .*{message}"):
        getattr(TFJobBuilder().command(["a"]), method)(value).build()


def test_the_client_submits_what_they_build(local):
    job = PyTorchJobBuilder().name("job").worker_count(2).command(["echo $RANK of $workers"]).build()
    local.client.submit(job).wait()
    assert local.lines("worker-0") == ["1 of 2"]
    assert load_job(save(job)) == local.client.job("job")


def test_a_type_checker_knows_the_methods():
    start = "from oarlock import JAXJobBuilder, Job\njob: Job = JAXJobBuilder().name('a').worker_count(2)"
    Path("use.py").write_text(f"{start}.build()\nJAXJobBuilder().worker_count('2').ps_count(1)\n")
    command = [sys.executable, "-m", "mypy", "--cache-dir=/dev/null", "--follow-imports=silent", "use.py"]
    errors = [
        line for line in subprocess.run(command, capture_output=True, text=True).stdout.splitlines() if "error:" in line
    ]
    assert sorted(line.split()[-1] for line in errors) == ["[arg-type]", "[attr-defined]"]
    assert all(line.startswith("use.py:3:") for line in errors)
