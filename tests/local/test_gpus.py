"""Handing out GPUs. No real one is needed: Oarlock only passes their numbers on."""

import os
from pathlib import Path

import psutil
import pytest

from oarlock import Cause, InvalidJobError, Resources, Role, State
from tests.manifests import resource, role, save
from tests.support import FOREVER, PATIENCE, eventually, oarlock

SHOW = 'echo "up [$CUDA_VISIBLE_DEVICES]"'


@pytest.fixture(autouse=True)
def four_gpus(monkeypatch, clean_environment):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")


def gpus(number):
    return {"resources": Resources(gpus=number)}


def test_each_replica_gets_its_own_and_a_parameter_server_none(local):
    local.run(SHOW, kind="tfjob", worker=2, ps=Role(serves=False), **gpus(2))
    assert [local.lines(name) for name in ("worker-0", "worker-1", "ps-0")] == [["up [4,5]"], ["up [6,7]"], ["up []"]]


def test_a_job_that_asks_for_none_sees_none_and_is_told(local):
    local.run(SHOW)
    assert local.lines() == ["up []"]
    assert "--gpus" in local.notices[0]


def test_jobs_queue_in_order_until_all_they_need_is_free(local):
    first = local.submit(FOREVER, name="first", **gpus(3))
    local.until_up("first")
    big = local.submit(FOREVER, name="big", master=1, worker=1, **gpus(2))
    status = local.until_state(State.QUEUING, "big")
    assert status.reason == "waiting for 4 GPUs: 1 of 4 free, 3 held by first"
    assert status.reason in big.why().summary
    assert not any(replica.pid for replica in status.replicas)
    small = local.submit(SHOW, name="small", **gpus(1))
    assert local.until_state(State.QUEUING, "small").reason.endswith("behind big")
    first.suspend()
    assert [replica.gpus for replica in local.until_up("big").replicas] == [("4", "5"), ("6", "7")]
    assert small.get().state is State.QUEUING
    big.stop()
    small.wait(timeout=PATIENCE)


def test_jobs_submitted_together_never_share_a_gpu(local):
    command = "mkdir gpu-$CUDA_VISIBLE_DEVICES && sleep 0.5 && rmdir gpu-$CUDA_VISIBLE_DEVICES"
    jobs = [local.submit(command, name=f"job-{n}", kind="jaxjob", worker=2, **gpus(1)) for n in range(6)]
    assert {job.wait(timeout=PATIENCE, check=False).state for job in jobs} == {State.SUCCEEDED}


def test_the_gpus_of_a_lost_job_go_to_the_next_with_no_command_in_between(local):
    local.submit(FOREVER, name="first", **gpus(4))
    supervisor = psutil.Process(local.until_up("first").lead.pid).parent()
    local.submit("touch started", **gpus(4))
    local.until_state(State.QUEUING)
    supervisor.kill()
    eventually(Path("started").exists)


def test_the_starting_timeout_covers_the_queue(local):
    local.submit(FOREVER, name="first", **gpus(4))
    local.until_up("first")
    failure = local.run("true", run={"starting_timeout": "1s"}, **gpus(1)).failure
    assert failure.cause is Cause.STARTING_TIMEOUT
    assert "held by first" in failure.message


def test_a_job_that_could_never_start_is_refused(local):
    with pytest.raises(InvalidJobError, match="makes 6 GPUs, and this machine offers 4"):
        local.submit("true", master=1, worker=1, **gpus(3))
    with pytest.raises(InvalidJobError, match=r"env.CUDA_VISIBLE_DEVICES"):
        local.submit("true", env={"CUDA_VISIBLE_DEVICES": "0"}, **gpus(1))


def test_the_config_narrows_the_pool(local):
    oarlock("config", "set", "gpus", "1,6")
    local.run(SHOW, **gpus(1))
    assert local.lines() == ["up [6]"]


def test_nvidia_smi_is_asked_where_nothing_else_says(local, monkeypatch):
    """With a stand-in for nvidia-smi, whose fault is a line that is no index."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    Path("nvidia-smi").write_text("#!/bin/sh\necho 'WARNING: infoROM is corrupted at gpu 7'; echo 0; echo 1\n")
    Path("nvidia-smi").chmod(0o755)
    with pytest.raises(InvalidJobError, match="offers 2"):
        local.submit("true", **gpus(3))
    local.run(f"{SHOW} $CUDA_DEVICE_ORDER", **gpus(2))
    assert local.lines() == ["up [0,1] PCI_BUS_ID"]


PARTITIONED = """#!/bin/sh
case $1 in
--query-gpu=index,mig.mode.current) printf '0, Enabled\\n1, Disabled\\n2, Enabled\\n3, [N/A]\\n' ;;
-L) echo 'GPU 0: A100-SXM4-40GB (UUID: GPU-e86cb44c)
  MIG 3g.20gb Device 0: (UUID: MIG-c7384736)
  MIG 3g.20gb     Device  1: (UUID: MIG-a28ad590)
GPU 1: A100-SXM4-40GB (UUID: GPU-5d5ba0d6)
GPU 2: A100-SXM4-40GB (UUID: GPU-6faf0136)
GPU 3: Tesla T4 (UUID: GPU-20d20fc3)' ;;
esac
"""


def test_mig_devices_take_the_place_of_their_gpu(local, monkeypatch):
    """The stand-in prints the formats of NVIDIA's MIG user guide. Its GPU 2 is in MIG mode, but has no device yet."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    Path("nvidia-smi").write_text(PARTITIONED)
    Path("nvidia-smi").chmod(0o755)
    with pytest.raises(InvalidJobError, match="offers 4"):
        local.submit("true", **gpus(5))
    local.run(SHOW, kind="jaxjob", worker=4, **gpus(1))
    given = [local.lines(f"worker-{index}") for index in range(4)]
    assert given == [["up [MIG-c7384736]"], ["up [MIG-a28ad590]"], ["up [1]"], ["up [3]"]]


def test_a_manifests_deadline_also_ends_the_wait_for_a_gpu(local):
    local.submit(FOREVER, name="holder", **gpus(4))
    local.until_up("holder")
    master = role(command="true", resources={"limits": {"nvidia.com/gpu": 1}})
    oarlock("submit", "-f", save(resource(Master=master, runPolicy={"activeDeadlineSeconds": 2})))
    status = local.client.wait("job", timeout=PATIENCE, check=False)
    assert (status.failure.cause, status.attempt) == (Cause.STARTING_TIMEOUT, 0)
    assert status.reason.endswith("timeout of 2s: waiting for 1 GPU: 0 of 4 free, 4 held by holder")
