"""mpi4py under both MPIs."""

import os
from pathlib import Path

import psutil
import pytest

from oarlock import State
from tests.slow.examples import assert_one_good_model, rank_results, submit_example
from tests.support import ROOT, eventually, need, need_module, oarlock, write_files

pytestmark = pytest.mark.slow

OPEN_MPI = Path(os.environ.get("OPEN_MPI", ROOT / ".venv/openmpi")).resolve()  # A container has no link to it.


@pytest.fixture(params=["mpich", "openmpi"])
def mpi(request, site):
    """The flags that pick it."""
    need_module("mpi4py")
    if request.param == "mpich":
        return []
    need(OPEN_MPI.exists(), "Open MPI")
    path = f"PATH={OPEN_MPI}/bin:{site.programs}:/usr/local/bin:/usr/bin:/bin"
    return ["-e", path, "-e", f"MPI4PY_LIBMPI={OPEN_MPI}/lib/libmpi.so.40"]


def test_the_example_all_reduces_across_its_workers(site, mpi):
    workers, slots = (2, 2) if site.flags else (3, 1)
    printed = submit_example(
        site, "mpi/job.yaml", *mpi, f"--workers={workers}", f"--slots-per-worker={slots}", "--follow"
    ).stdout
    assert_one_good_model(printed, workers * slots)
    assert [end["host"] for end in rank_results(printed)] == ["job-1", "job-1", "job-2", "job-2"] or not site.flags
    assert [file.name for file in site.client.cp("job", destination="out").iterdir()] == ["model.npy"]


FAILING = """
import atexit, os, time
from mpi4py import MPI
MPI.COMM_WORLD.barrier()
if MPI.COMM_WORLD.rank == 1:
    atexit.register(time.sleep, 1)  # On MPI_Abort, MPICH's mpirun may exit before it has passed on the last lines.
    raise ValueError("bad batch")
os.system("exec sleep 613")
"""


def test_a_failed_rank_fails_the_job_is_named_and_leaves_nothing(site, mpi):
    write_files(".", {"code/fail.py": FAILING})
    line = ["mpi", "--name=job", "--workers=2", "--code=code", *site.flags, *mpi, "mpirun python -m mpi4py fail.py"]
    said = oarlock("submit", *line, "--wait", code=1).stderr
    has_rank = bool(mpi) or any("MPI_Abort" in line for line in site.lines())  # Only that line of MPICH's tells it.
    assert "ValueError: bad batch" in site.client.get("job").reason
    assert ("since rank 1 failed: ValueError: bad batch" in said) == has_rank
    assert State.RUNNING not in [replica.state for replica in site.client.get("job").replicas]
    eventually(lambda: ["sleep", "613"] not in [each.info["cmdline"] for each in psutil.process_iter(["cmdline"])])


@pytest.mark.cluster
def test_a_lost_worker_is_blamed_and_a_retry_finds_the_new_ones(cluster):
    need_module("mpi4py")
    command = "mpirun sh -c 'echo up $OARLOCK_REPLICA; [ $OARLOCK_ATTEMPT = 2 ] || sleep 600'; cat /etc/mpi/hostfile"
    job = cluster.submit(command, kind="mpijob", launcher=1, worker=2, run={"retry": 1, "grace_period": "2s"})
    cluster.until_line("up worker-1")
    cluster.kubectl("delete", "pod", cluster.pod("worker-1"), "--wait=false")
    status = job.wait()
    assert (status.attempt, status.failures[0].replica) == (2, "worker-1")
    assert [line.split(".")[0] for line in cluster.lines() if line.endswith("slots=1")] == [
        "a2-worker-0",
        "a2-worker-1",
    ]
