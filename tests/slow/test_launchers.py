"""The real deepspeed and horovodrun, with no SSH server. Locally, test_manual.py also trains their examples."""

import re
from pathlib import Path

import pytest

from oarlock import State
from tests.slow.examples import assert_one_good_model, submit_example
from tests.slow.horovod import HOROVOD, horovod_flags
from tests.support import EXAMPLES, PATIENCE, eventually, need_module, oarlock, states, write_files

pytestmark = pytest.mark.slow

PROGRAMS = Path(__file__).parent / "programs"


def with_failure(example, ending):
    """Return the flag for a copy of an example that trains, and then runs these lines."""
    program = (EXAMPLES / example / "train.py").read_text().replace("torch.distributed.destroy_process_group()", "")
    return f"--code={write_files('code', {'train.py': program + ending})}"


@pytest.mark.cluster
@pytest.mark.timeout(600)
def test_deepspeed_trains_on_the_workers_and_a_ranks_error_is_named(cluster):
    need_module("deepspeed")
    ending = "if rank == 1:\n    raise ValueError('bad batch')\ntorch.distributed.barrier()\n"
    submit_example(cluster, "deepspeed/job.yaml", with_failure("deepspeed", ending), "--cpu-limit=2")
    status = cluster.client.wait("job", timeout=PATIENCE * 3, check=False)
    printed = "\n".join(cluster.lines())
    assert_one_good_model(printed, 2)
    assert sorted(re.findall(r"(?m)^job-(\d)\.job-\w+: rank=(\d)", printed)) == [("1", "0"), ("2", "1")]
    assert status.reason.endswith(": ValueError: bad batch")
    assert cluster.client.metrics("job")["loss"].last < 0.5


def test_horovod_trains_on_the_workers_and_a_ranks_error_is_named(site):
    ending = "hvd.barrier()\nprint('host=' + os.uname().nodename + '\\n', end='')\nhvd.barrier()\n"
    ending += "if hvd.rank() == 1:\n    raise ValueError('bad batch')\nhvd.barrier()\n"
    submit_example(site, "horovod/job.yaml", with_failure("horovod", ending), *horovod_flags())
    status = site.client.wait("job", timeout=PATIENCE * 2, check=False)
    printed = "\n".join(site.lines())
    assert_one_good_model(printed, 2)
    assert sorted(re.findall(r"host=(\S+)", printed)) == ["job-1", "job-2"] or not site.flags
    assert status.reason.endswith("since rank 1 failed: ValueError: bad batch")


@pytest.fixture
def elastic():
    """The flags for an elastic job. Its ranks are stand-ins, since conda-forge's Horovod lacks Gloo."""
    flags = horovod_flags()
    program = (PROGRAMS / "elastic_horovod.py").read_text()
    code = write_files("code", {"count.py": program, "bin/horovodrun": f"#!{HOROVOD}/bin/python\n{program}"})
    (code / "bin/horovodrun").chmod(0o755)
    return ["-e", flags[1].replace("=", "=bin:"), "--code=code"]


@pytest.mark.timeout(600)
def test_elastic_horovodrun_follows_scaleout_and_scalein(site, elastic):
    def sizes():
        assert (status := site.client.get("job")).state is not State.FAILED, status.reason
        return re.findall(r"size=(\d) after=(\d)", "\n".join(site.lines("launcher-0")))

    command = "cat /etc/edl/hostfile /job/hostfile; echo from $minWorkers to $maxWorkers; horovodrun -np $workers "
    command += "--min-np $minWorkers --host-discovery-script /usr/local/bin/discover_hosts.sh python count.py"
    submit_example(site, "horovod/elastic.yaml", *elastic, command)
    eventually(lambda: sizes() == [("2", "0")])
    oarlock("scaleout", "etjob", "--name=job")
    eventually(lambda: sizes()[-1] == ("3", "2"))
    oarlock("scalein", "etjob", "--name=job", "--count=2")
    status = site.client.wait("job", timeout=PATIENCE)

    assert sizes()[-1][0] == "1"
    assert (status.attempt, status.failures, list(states(status))) == (1, (), ["launcher-0", "worker-0"])
    lines = site.lines("launcher-0")
    joined = dict(re.findall(r"oarlock: (worker-\d) has joined as (\S+)", "\n".join(lines)))
    assert len(set(joined.values())) == 3
    first = [f"{joined[worker]}{slots}" for worker in ("worker-0", "worker-1") for slots in (":1", " slots=1")]
    assert {*first, "from 1 to 4", "oarlock: worker-1 has left", "oarlock: worker-2 has left"} <= set(lines)
