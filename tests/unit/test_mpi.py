import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from oarlock import Client, InvalidJobError, MPIJobBuilder, job_from_kubeflow, kubeflow_defaults, kubeflow_manifest
from oarlock.core.error_patterns import failed_rank
from oarlock.job.plan import SCRIPTS
from tests.manifests import resource, role
from tests.support import quiet

V1, V2 = "kubeflow.org/v1", "kubeflow.org/v2beta1"


def manifest(version, **fields):
    return resource("MPIJob", **{"Launcher": role(command="mpirun a"), "Worker": role(2)} | fields) | {
        "apiVersion": version
    }


@pytest.mark.parametrize(("version", "policy"), [(V1, "Never"), (V2, "OnFailure")])
def test_the_defaults_of_each_version(version, policy):
    template = {"template": {"spec": {"containers": [{"name": "a"}]}}}
    given = {
        "apiVersion": version,
        "kind": "MPIJob",
        "spec": {"mpiReplicaSpecs": {"launcher": template, "Worker": template}},
    }
    filled = kubeflow_defaults(given)
    assert filled["spec"]["slotsPerWorker"] == 1
    assert filled["spec"]["mpiReplicaSpecs"] == {
        "Launcher": {"replicas": 1, "restartPolicy": policy, **template},
        "Worker": {"replicas": 0, "restartPolicy": "Never", **template},
    }
    assert kubeflow_defaults(filled) == filled


def test_a_manifest_keeps_its_version_and_its_own_fields():
    own = {"slotsPerWorker": 4, "mpiImplementation": "MPICH", "runLauncherAsWorker": True, "sshAuthMountPath": "/a"}
    given = manifest(V2, Worker=role(2, command=["/usr/sbin/sshd"], args=["-De"]), **own)
    assert kubeflow_manifest(job_from_kubeflow(given)) == kubeflow_defaults(given)
    with pytest.raises(InvalidJobError, match="is not known to this cluster's MPIJob"):
        kubeflow_manifest(job_from_kubeflow(given | {"apiVersion": V1}))


def test_a_job_from_flags_needs_no_driver_unless_only_its_workers_have_gpus():
    def has_driver(builder):
        root = Client("kubernetes", notify=quiet).dry_run(
            builder.image("a").worker_count(2).command("mpirun a").build()
        )[0]
        return "completionMode" not in root["spec"]

    assert not has_driver(MPIJobBuilder().cpu(2).clean_pod_policy("All"))
    assert has_driver(MPIJobBuilder().gpu_count(1))


def test_locally_the_launcher_has_the_workers_slots_gpus_and_memory(local, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    builder = MPIJobBuilder().name("job").worker_count(2).gpu_count(2).memory("1Gi").mpi_implementation("MPICH")
    job = builder.command("cat /etc/mpi/hostfile $OMPI_MCA_orte_default_hostfile; echo $CUDA_VISIBLE_DEVICES").build()
    assert local.client.dry_run(job)[0]["memoryLimit"] == "3Gi"
    assert len(local.client.submit(job).wait().replicas) == 1
    assert local.lines() == ["localhost:4", "localhost slots=4", "0,1,2,3"]


@pytest.fixture
def agent():
    """Runs a command through a worker's agent, with some key."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        environment = os.environ | {"OARLOCK_MPI_PORT": str(probe.getsockname()[1]), "OARLOCK_JOB_KEY": "right"}
        environment["OARLOCK_MPI_FOLDER"] = "."
    program = [sys.executable, SCRIPTS / "mpi_agent.py"]

    def call(*words, key="right"):
        return subprocess.run(
            [*program, *words], env=environment | {"OARLOCK_JOB_KEY": key}, capture_output=True, text=True
        )

    with subprocess.Popen([*program, "serve"], env=environment | {"WHOSE": "the worker's"}) as worker:
        try:
            assert call("await", "localhost", "127.0.0.1").returncode == 0
            yield call
        finally:
            worker.kill()


def test_the_agent_passes_on_output_and_the_exit_code(agent):
    done = agent("run", "-x", "-o", "Option=1", "127.0.0.1", "echo", "$WHOSE", ">&2;", "exit 3")
    assert (done.returncode, done.stderr) == (3, "the worker's\n")


def test_the_agent_runs_nothing_without_the_jobs_key(agent):
    assert agent("run", "127.0.0.1", "touch", "ran", key="wrong").returncode == 255
    assert not Path("ran").exists()
    assert agent("run", "127.0.0.1", "touch", "ran").returncode == 0
    assert Path("ran").exists()


@pytest.mark.parametrize(
    ("line", "rank"),
    [
        ("   Process name: [prterun-vm-32263@1,12]", 12),
        ("  Process name: [[4798,1],0]", 0),
        ("mpirun noticed that process rank 1 with PID 0 on node vm exited on signal 9 (Killed).", 1),
        ("[mpiexec@job-0] Exit codes: [job-1.job-abcde] 0,9 [job-2.job-abcde] 768,9", 2),
        ("[mpiexec@vm] Exit codes: [vm] 9,9,0", None),
        ("rank 3 is fine", None),
    ],
)
def test_the_failed_rank_is_read_from_what_mpirun_printed(line, rank):
    assert failed_rank(["before", line, "after"]) == rank
