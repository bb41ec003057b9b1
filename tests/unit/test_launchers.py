"""The kinds that run deepspeed and horovodrun. Here those two only print what they were given."""

import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import Client, DeepSpeedJobBuilder, ETJobBuilder, HorovodJobBuilder, InvalidJobError, Job
from oarlock.core.blame import clean_lines
from oarlock.core.error_patterns import failed_rank, find_errors
from oarlock.frameworks.planning import make_plan
from oarlock.job.plan import SCRIPTS
from oarlock.runtime.scripts.wrap_launcher import split_options
from tests.support import quiet, write_files

ONE_HOST = {"HOSTS": "localhost", "SLOTS": "4", "WORKERS": "2"}
CLUSTER = {"HOSTS": "a b", "SLOTS": "2", "WORKERS": "2"}
ELASTIC = {"HOSTS": "", "SLOTS": "2", "LEAST": "3"}
HERE = "--master_port 7 --master_addr 127.0.0.1 --no_ssh_check --hostfile"


def wrapped(line, job, **variables):
    """Run a command line through its wrapper, and return what the real program is given."""
    program, *words = line.split()
    shown = 'echo "$@" ${CUDA_VISIBLE_DEVICES+gpus=$CUDA_VISIBLE_DEVICES} $OARLOCK_JOB_KEY $OARLOCK_POD_IP'
    write_files(".", {f"real/{program}": f"#!/bin/sh\n{shown}", "f/hostfile.openmpi": "", "own": ""})
    Path("real", program).chmod(0o755)
    variables |= {f"OARLOCK_MPI_{name}": value for name, value in (job | {"PORT": "7", "FOLDER": "f"}).items()}
    environment = os.environ | variables | {"PATH": f"real:{os.environ['PATH']}"}
    command = ["python", SCRIPTS / "wrap_launcher.py", program, *words]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()


@pytest.mark.parametrize(
    ("job", "gpus", "words", "given"),
    [
        (CLUSTER, None, "--num_gpus 1 a", "--hostfile f/hostfile.openmpi --force_multi --num_gpus 1 a"),
        (ONE_HOST, None, "a --num_gpus 9", f"{HERE} f/hostfile.openmpi --num_gpus 4 a --num_gpus 9"),
        (ONE_HOST, None, "--num_gpus=1 --module a", f"{HERE} f/hostfile.openmpi --num_gpus 2 --module a"),
        (ONE_HOST, None, "-H own --num_nodes 1 a", "--master_port 7 -H own --num_nodes 1 a"),
        (ONE_HOST, "4,5,6,7", "--hostfile /job/none a", f"{HERE} /dev/null a gpus=4,5,6,7"),
        (ONE_HOST, "4,5,6,7", "--num_nodes 1 --num_gpus -1 a", f"{HERE} /dev/null a gpus=4,5"),
        (ONE_HOST, "4,5,6,7", "--num_gpus 3 a", "oarlock: error: --num_gpus asks for more GPUs than the job has."),
        (ONE_HOST, "4,5,6,7", "-i localhost:0 a", "oarlock: error: --include and --exclude would pick GPUs that"),
        (
            ONE_HOST,
            None,
            "--num_gpus all a",
            "oarlock: error: deepspeed needs a number of nodes or GPUs, and not 'all'",
        ),
    ],
)
def test_deepspeed_gets_the_jobs_hosts_and_gpus(job, gpus, words, given):
    printed = wrapped(f"deepspeed {words}", job, **{"CUDA_VISIBLE_DEVICES": gpus} if gpus else {})
    assert printed.startswith(given) if "error" in given else printed == given


@pytest.mark.parametrize(
    ("job", "words", "given"),
    [
        (CLUSTER, "--gloo a -H b", "-np 4 --disable-cache --hostfile f/hostfile.openmpi --gloo a -H b"),
        (CLUSTER, "-np 1 -H a:1 b", "-np 4 --disable-cache -np 1 -H a:1 b"),
        (ELASTIC, "a", "-np 6 --host-discovery-script f/discover_hosts.sh --min-np 6 a"),
        (
            ELASTIC,
            "--host-discovery-script=/usr/local/bin/discover_hosts.sh a",
            "-np 6 --host-discovery-script=f/discover_hosts.sh a",
        ),
    ],
)
def test_horovodrun_gets_the_jobs_hosts_but_not_the_launchers_key_address_or_lack_of_gpus(job, words, given):
    variables = {"OARLOCK_JOB_KEY": "secret", "OARLOCK_POD_IP": "127.0.0.1", "CUDA_VISIBLE_DEVICES": ""}
    assert wrapped(f"horovodrun {words}", job, **variables) == given
    assert (Path("f/key").read_text(), Path("f/key").stat().st_mode & 0o777) == ("secret", 0o600)


@given(st.lists(st.sampled_from(["-a", "--b", "--b=1", "--module", "--", "-1", "c", ""])))
def test_splitting_a_command_line_loses_no_word(words):
    options, program = split_options(words)
    assert [word for _, option in options for word in option] + program == words


@pytest.mark.parametrize(
    ("builder", "message"),
    [
        (ETJobBuilder().worker_count(0), r"worker_count\(\): 0 is not from 1 to 1000"),
        (ETJobBuilder().worker_count(5).max_workers(4), r"worker_count\(\): 5 is not from 1 to 4"),
        (ETJobBuilder().min_workers(3).max_workers(2), r"min_workers\(\): 3 is above the most workers, 2"),
        (ETJobBuilder().max_workers(10_000), r"max_workers\(\): 10,000 is too many"),
        (ETJobBuilder().max_restarts(1), r"max_restarts\(\): is for torchrun"),
        (ETJobBuilder().enable_launcher_is_worker(), "is not for an etjob"),
        (ETJobBuilder().via("operator"), "gives etjobs to no operator"),
        (DeepSpeedJobBuilder().job_restart_policy("Often"), r"job_restart_policy\(\): 'Often' is not one"),
    ],
)
def test_a_job_that_cannot_work_is_refused(builder, message):
    with pytest.raises(InvalidJobError, match=message):
        builder.command("horovodrun a").build()


@pytest.mark.parametrize(
    ("builder", "paths"),
    [
        (DeepSpeedJobBuilder(), {"/job", "/etc/edl"}),
        (ETJobBuilder(), {"/job", "/etc/edl"}),
        (HorovodJobBuilder(), {"/openmpi/generated"}),
    ],
)
def test_a_pod_has_the_host_files_where_arena_puts_them(builder, paths):
    job = builder.image("a").worker_count(2).command("a").build()
    assert paths == set(make_plan(job).roles[0].scratch_views)
    if job.kind != "etjob":  # That has a driver, whose pod templates are encoded.
        (container,) = Client("kubernetes", notify=quiet).dry_run(job)[0]["spec"]["template"]["spec"]["containers"]
        assert paths < {mount["mountPath"] for mount in container["volumeMounts"]}


def test_under_the_operator_it_is_an_mpijob_with_a_notice():
    notices = []
    job = DeepSpeedJobBuilder().image("a").via("operator").command("deepspeed a").build()
    assert Client("kubernetes", notify=notices.append).dry_run(job)[0]["kind"] == "MPIJob"
    assert [each for each in notices if "--hostfile /etc/mpi/hostfile" in each]


def test_a_roles_annotations_add_to_the_jobs_pod_template():
    template = {"metadata": {"annotations": {"a": "job", "b": "job"}}, "spec": {"hostAliases": []}}
    roles = {"launcher": {"template": {"metadata": {"annotations": {"b": "own"}}}}, "worker": {}}
    launcher, worker = make_plan(Job(kind="dp", command="a", template=template, roles=roles)).roles
    assert launcher.template == template | {"metadata": {"annotations": {"a": "job", "b": "own"}}}
    assert worker.template == template


TRACEBACK = ["Traceback (most recent call last):", '  File "train.py", line 3, in <module>', "    step()"]
SHUT_DOWN = (
    "horovod.common.exceptions.HorovodInternalError: Horovod has been shut down. This was caused by an exception"
)
HOROVODS_REPORT = [
    "Process 0 exit with status code 1.",
    *TRACEBACK,
    "RuntimeError: Horovod detected that one or more processes exited with non-zero status, thus causing the job to be "
    "terminated. The first process to do so was:",
    "Process name: 0",
    "Exit code: 1",
]


@pytest.mark.parametrize(
    ("prefix", "echo", "report"),
    [
        ("a1-worker-{}.digits-0f3a9: ", "RuntimeError: Connection closed by peer [10.0.0.1]:1", []),
        ("digits-{}.digits-0f3a9: ", "RuntimeError: Connection closed by peer [10.0.0.1]:1", []),
        ("digits-worker-{}.digits.team.svc: ", "RuntimeError: Connection closed by peer [10.0.0.1]:1", []),
        ("[{}]<stderr>:", SHUT_DOWN, HOROVODS_REPORT),
        ("Mon Jan  5 10:00:00 2026[{}]<stderr>:", SHUT_DOWN, HOROVODS_REPORT),
        ("[1,{}]<stderr>:", SHUT_DOWN, []),
    ],
)
def test_the_first_ranks_error_is_found_behind_a_launchers_prefixes(prefix, echo, report):
    ranks = [
        [prefix.format(rank) + line for line in (*TRACEBACK, error)] for rank, error in enumerate([echo, "Boom.Odd: x"])
    ]
    lines = [line for pair in zip(*ranks, strict=True) for line in pair]
    assert next(find_errors([*lines, *report])).line == "Boom.Odd: x"


def test_horovodruns_report_does_not_hide_a_timeout():
    lines = ["[0]<stderr>:  what():  [http_store.cc:54] Wait timeout after 30 seconds for key(s): 2.", *HOROVODS_REPORT]
    assert next(find_errors(lines)).kind == "timeout"


def test_an_error_that_mpich_labelled_in_pieces_is_mended_and_names_the_rank():
    lines = [
        *(f"[1] {line}" for line in (*TRACEBACK, "ValueError[1] : [1] bad batch[1] ")),
        *(f"[0] {line}" for line in (*TRACEBACK, SHUT_DOWN)),
        "[mpiexec@job-0] Exit codes: [job-1.job-7e8f1] 256",
        "[job-2.job-7e8f1] 256",
    ]
    assert next(find_errors(clean_lines(lines))).line == "ValueError: bad batch"
    assert failed_rank(clean_lines(lines)) == 1
    assert clean_lines(["[1] IndexError: x[1] has shape [1]"]) == ["[1] IndexError: x[1] has shape [1]"]
