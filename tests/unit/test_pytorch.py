"""A PyTorch job's variables and notices fit the way in which its command starts its processes."""

import pytest

from oarlock import Client, Elastic, Job, Resources, Role
from oarlock.frameworks.planning import make_plan
from tests.support import quiet, roles

ONE_GPU, TWO_GPUS = {"resources": Resources(gpus=1)}, {"resources": Resources(gpus=2)}
TWO_REPLICAS = {"roles": roles(master=1, worker=1)}


def plan(command="python x.py", **fields):
    return make_plan(Job(kind="pytorchjob", command=command, **fields))


def devices(name, count, **others):
    return {"resources": Resources(devices={name: str(count)}, **others)}


@pytest.mark.parametrize(
    ("fields", "value"),
    [
        ({}, "0"),
        (TWO_REPLICAS | ONE_GPU, "0"),
        ({"resources": Resources(cpu=8)}, "0"),
        ({"nproc_per_node": 1} | TWO_GPUS, "0"),
        ({"nproc_per_node": 2}, None),
        ({"nproc_per_node": "cpu", "resources": Resources(cpu=2)}, None),
        (TWO_GPUS, None),
        (devices("amd.com/gpu", 2), None),
        ({"env": {"LOCAL_RANK": "1"}} | TWO_GPUS, "1"),
    ],
)
def test_local_rank_is_set_only_where_a_replica_has_one_process(fields, value):
    assert {role.env.get("LOCAL_RANK") for role in plan(**fields).roles} == {value}


def test_each_role_has_local_rank_by_its_own_gpus():
    master, worker = plan(roles={"master": Role(), "worker": Role(**TWO_GPUS)}).roles
    assert (master.env.get("LOCAL_RANK"), worker.env.get("LOCAL_RANK")) == ("0", None)


@pytest.mark.parametrize(
    ("fields", "values"),
    [
        ({"roles": roles(master=1, worker=2), "nproc_per_node": 4}, ["0", "1", "2"]),
        ({"env": {"NODE_RANK": "7"}} | TWO_REPLICAS, ["7", "7"]),
        ({"roles": roles(worker=2), "elastic": Elastic()}, [None, None]),
    ],
)
def test_node_rank_counts_the_replicas_of_a_job_with_a_master(fields, values):
    launches = Client(notify=quiet).dry_run(Job(kind="pytorchjob", command="python x.py", **fields))
    assert [each["env"].get("NODE_RANK") for each in launches] == values


@pytest.mark.parametrize(
    ("name", "processes"),
    [
        ("amd.com/gpu", "2"),
        ("gpu.intel.com/i915", "2"),
        ("habana.ai/gaudi", "2"),
        ("huawei.com/Ascend910", "2"),
        ("nvidia.com/mig-1g.5gb", "2"),
        ("aliyun.com/gpu-mem", "8"),
        ("nvidia.com/gpu.shared", "8"),
        ("gpu.intel.com/millicores", "8"),
        ("rdma/hca", "8"),
    ],
)
def test_auto_counts_whole_gpus_of_any_vendor_before_cpus(name, processes):
    (role,) = plan("torchrun x.py", **devices(name, 2, cpu=8)).roles
    assert role.env["PET_NPROC_PER_NODE"] == processes


def test_nproc_per_node_gpu_accepts_another_vendors():
    (role,) = plan("torchrun x.py", nproc_per_node="gpu", **devices("amd.com/gpu", 4)).roles
    assert role.env["PET_NPROC_PER_NODE"] == "4"


@pytest.mark.parametrize(("standalone", "value"), [(True, "1"), (False, None)])
def test_standalone_is_a_number_as_torchrun_needs(standalone, value):
    (role,) = plan("torchrun x.py", elastic=Elastic(standalone=standalone)).roles
    assert role.env.get("PET_STANDALONE") == value


@pytest.mark.parametrize(
    ("command", "fields", "expected"),
    [
        ("python x.py", TWO_GPUS, "one process for its 2 GPUs, with no LOCAL_RANK. Unless"),
        ("python x.py", TWO_GPUS | TWO_REPLICAS, "train each replica on its own"),
        ("python x.py --deepspeed ds.json", devices("amd.com/gpu", 4), "one process for its 4 GPUs"),
        ("python x.py", {"nproc_per_node": 2} | TWO_GPUS, "as Lightning does with devices=2"),
        ("python x.py", {"elastic": Elastic()}, "An elastic job needs torchrun"),
        ("accelerate launch x.py", {"elastic": Elastic()}, "An elastic job needs torchrun"),
        ("accelerate launch --cpu x.py", {"nproc_per_node": 2}, "starts one process in a replica, not 2"),
        ("accelerate launch x.py", TWO_GPUS | TWO_REPLICAS, "--num_machines 2 --num_processes 4 --machine_rank"),
        (["accelerate", "launch", "--config_file=a", "x.py"], TWO_REPLICAS, "--num_machines 2 --num_processes 2"),
        ("accelerate launch --cpu --num_processes 2 x.py", TWO_REPLICAS, "--main_process_ip $MASTER_ADDR"),
        ("accelerate launch x.py", {"nproc_per_node": 1} | TWO_GPUS, "Give it --num_processes 1"),
        ("torchrun --standalone x.py", TWO_REPLICAS, "the job's 2 will not train together"),
        ("torchrun x.py", {"roles": roles(worker=2), "elastic": Elastic(standalone=True)}, "will not train together"),
    ],
)
def test_a_command_that_does_not_fit_the_job_gets_one_notice(command, fields, expected):
    (notice,) = plan(command, **fields).notices
    assert expected in notice


@pytest.mark.parametrize(
    ("command", "fields"),
    [
        ("python x.py", ONE_GPU | TWO_REPLICAS),
        ("python x.py", {"resources": Resources(cpu=8)}),
        ("python x.py", {"nproc_per_node": 1} | TWO_GPUS),
        ("torchrun x.py", TWO_GPUS | TWO_REPLICAS),
        ("torchrun --standalone x.py", TWO_GPUS),
        ("python -m torch.distributed.run x.py", {"nproc_per_node": 2}),
        ("deepspeed x.py", TWO_GPUS),
        (None, {"args": ["x.py"]} | TWO_GPUS),
        ("accelerate launch x.py", TWO_GPUS),
        ("accelerate launch x.py", ONE_GPU | TWO_REPLICAS),
        ("accelerate launch --cpu x.py", {"resources": Resources(cpu=8)} | TWO_REPLICAS),
        ("accelerate launch --num_processes 4 --machine-rank $NODE_RANK x.py", TWO_GPUS | TWO_REPLICAS),
    ],
)
def test_a_command_that_fits_gets_none(command, fields):
    assert plan(command, **fields).notices == []


def test_accelerates_processes_share_the_replicas_cpus():
    (role,) = plan("accelerate launch x.py", resources=Resources(cpu=8, gpus=2)).roles
    assert role.thread_variables()["OMP_NUM_THREADS"] == "4"
