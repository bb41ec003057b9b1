import re
from pathlib import Path

import pytest

from oarlock import Client, Elastic, InvalidJobError, Job, Resources, Role
from oarlock.frameworks.planning import make_plan
from oarlock.job.plan import Host, Index, Port
from tests.support import roles
from tests.unit.operator_variables import RECORDS, job_and_variables


def with_operator_addresses(plan):
    """Each replica's variables, were its host named and its port numbered as the operator does it."""
    ports = {role.name: role.port for role in plan.roles}

    def fill(part, role, index):
        if isinstance(part, Host):
            return f"j-{part.role}-{part.index}" if part.role else f"j-{role}-{index}"
        if isinstance(part, Port):
            return str(ports[part.role or role])
        return str(index + part.offset) if isinstance(part, Index) else str(part)

    return {
        f"{role.name}-{index}": {
            key: "".join(fill(part, role.name, index) for part in value) for key, value in role.env.items()
        }
        for role, index in plan.replicas()
    }


ADDED = re.compile(
    r"PYTHONUNBUFFERED|LOCAL_RANK|PET_MAX_RESTARTS|DMLC_\w+|PADDLE_(RANK|LOG_DIR|\w+_NUM)|JAX_COORDINATOR_ADDRESS"
    r"|TORCH_DISABLE_SHARE_RDZV_TCP_STORE|NODE_RANK|workers|gpus"
)


@pytest.mark.parametrize("case", RECORDS)
def test_the_plan_agrees_with_the_operator(case):
    job, expected = job_and_variables(case)
    planned = with_operator_addresses(make_plan(job))
    assert planned.keys() == expected.keys()
    for replica, variables in planned.items():
        assert {
            key: value for key, value in variables.items() if key in expected[replica] or not ADDED.fullmatch(key)
        } == expected[replica]


@pytest.mark.parametrize("case", RECORDS)
def test_a_local_launch_agrees_with_the_operator_addresses_aside(case):
    def without_addresses(key, value):
        return (
            "PORT"
            if key.endswith("_PORT")
            else re.sub(r"(j-[a-z]+-\d+|127\.0\.0\.1)(:(\d+|<port \d+>))?", "ADDRESS", value)
        )

    job, expected = job_and_variables(case)
    launched = {each["name"]: each["env"] for each in Client(notify=print).dry_run(job)}
    for replica, variables in expected.items():
        for key, value in variables.items():
            assert without_addresses(key, launched[replica][key]) == without_addresses(key, value)


def variable(name, **fields):
    return [each["env"].get(name) for each in Client(notify=print).dry_run(Job(command="torchrun x.py", **fields))]


@pytest.mark.parametrize(
    ("resources", "asked", "processes"),
    [
        (Resources(), None, "1"),
        (Resources(cpu=1, cpu_limit=2), "auto", "2"),
        (Resources(cpu="3500m"), None, "3"),
        (Resources(cpu="500m"), None, "1"),
        (Resources(cpu=8, gpus=2), None, "2"),
        (Resources(cpu=8, gpus=2), "cpu", "8"),
        (Resources(cpu=8), 3, "3"),
    ],
)
def test_nproc_per_node_is_never_the_hosts_core_count(resources, asked, processes):
    """trainer#2407"""
    (role,) = make_plan(Job(kind="pytorchjob", command="x", resources=resources, nproc_per_node=asked)).roles
    assert role.env["PET_NPROC_PER_NODE"] == processes


def test_worker_0_alone_holds_an_elastic_jobs_store():
    elastic = Elastic(rdzv_conf={"timeout": "9"})
    settings = variable("PET_RDZV_CONF", kind="pytorchjob", roles=roles(worker=2), elastic=elastic)
    assert settings == ["timeout=9,is_host=1", "timeout=9,is_host=0"]


def test_xgboost_task_ids_sort_as_their_ranks():
    ids = variable("DMLC_TASK_ID", kind="xgboostjob", roles=roles(master=1, worker=11))
    assert ids == sorted(ids) == [f"{rank:02}" for rank in range(12)]


def test_paddle_replicas_get_fixed_ranks_and_folders_of_their_own():
    job = {"kind": "paddlejob", "roles": roles(worker=2, master=2)}
    assert variable("PADDLE_RANK", **job) == ["0", "1", "2", "3"]
    assert len({Path(folder).name for folder in variable("PADDLE_LOG_DIR", **job)}) == 4


def test_a_plan_does_not_grow_with_the_replica_count():
    small, large = (
        make_plan(Job(name="j", kind="pytorch", command="x", roles=roles(master=1, worker=n))) for n in (1000, 8000)
    )
    assert len(repr(small)) == len(repr(large))


def test_a_role_takes_from_the_job_what_it_leaves_out():
    own = Role(command=["serve"], image="b", env={"B": "own"}, resources=Resources(cpu=1))
    shared = {"image": "a", "env": {"A": "1", "B": "2"}, "resources": Resources(cpu=4, memory="1Gi", gpus=1)}
    worker, ps = make_plan(Job(kind="tfjob", command="train", roles={"ps": own, "worker": Role()}, **shared)).roles
    assert (worker.argv, worker.image, worker.env["B"], worker.resources.gpus) == (["sh", "-c", "train"], "a", "2", 1)
    assert (ps.argv, ps.image, ps.env["A"], ps.env["B"]) == (["serve"], "b", "1", "own")
    assert ps.resources == Resources(cpu="1", memory="1Gi")


@pytest.mark.parametrize(
    ("fields", "notice"),
    [
        ({"kind": "pytorch", "env": {"MASTER_PORT": "1"}}, "sets MASTER_PORT"),
        ({"kind": "pytorch", "nproc_per_node": 2}, "needs torchrun"),
        ({"kind": "pytorch", "roles": roles(worker=2)}, "no rank or address"),
        (
            {"kind": "pytorch", "roles": roles(worker=2), "elastic": Elastic(min_replicas=1)},
            "outside its elastic range, 1:1",
        ),
        ({"kind": "tf", "roles": roles(chief=1), "success_policy": "AllWorkers"}, "no effect beside a chief"),
        ({"kind": "tf", "roles": {"worker": Role(), "ps": Role(replicas=0, image="x")}}, "ps role has no replicas"),
    ],
)
def test_a_setting_that_may_not_do_what_it_says_gets_a_notice(fields, notice):
    assert notice in " ".join(make_plan(Job(command="python x.py", **fields)).notices)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"kind": "tf", "roles": roles(chief=1, master=1)}, "roles.master"),
        ({"kind": "tf", "roles": roles(ps=1)}, "roles.worker.replicas"),
        ({"kind": "pytorch", "roles": roles(master=1), "elastic": Elastic()}, "elastic"),
        ({"kind": "pytorch", "nproc_per_node": "gpu"}, "nproc_per_node"),
        ({"kind": "xgboost", "roles": roles(worker=2)}, "roles"),
        ({"kind": "jax", "roles": roles(worker=0)}, "roles.worker.replicas"),
        ({"kind": "jax", "roles": roles(ps=1)}, "roles.ps"),
        ({"kind": "jax", "env": {"A": object()}}, "env.A"),
    ],
)
def test_a_job_that_cannot_work_is_refused(fields, field):
    with pytest.raises(InvalidJobError) as caught:
        make_plan(Job(command="x", **fields))
    assert caught.value.field == field
