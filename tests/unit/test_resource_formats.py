"""What JobSets, TrainJobs, Volcano jobs and Arena v2 files become, what is refused, and what an operator is given."""

import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from oarlock import (
    Client,
    InvalidInputError,
    InvalidJobError,
    Job,
    Role,
    TensorBoard,
    job_from_kubeflow,
    kubeflow_manifest,
    load_job,
)
from oarlock.core.policy import Success
from oarlock.formats.jobfile import write_fields
from oarlock.frameworks.planning import make_plan
from oarlock.job.addresses import computed_address, replace_addresses
from oarlock.job.renaming import renamed
from tests.manifests import save
from tests.resources import (
    COMPLETES_IT,
    UPSTREAM_FILES,
    after,
    arena,
    jobset,
    loaded,
    replicated,
    runtime,
    task,
    trainjob,
    volcano,
)
from tests.support import found_or_skipped, quiet

A, B = replicated("a"), replicated("b", pods=2)
RESTART = {"action": "RestartJob"}


def policy_of(*documents):
    return make_plan(loaded(*documents)).policy


def launched(*documents):
    """Return each local replica's command and variables, by its name."""
    return {each["name"]: each for each in Client(notify=quiet).dry_run(loaded(*documents))}


@pytest.mark.parametrize(
    ("manifest", "success", "serving"),
    [
        (jobset(A), Success("a"), []),
        (jobset(A, B), Success(""), []),
        (jobset(A, B, successPolicy={"operator": "Any"}), Success("", "any"), []),
        (jobset(A, B, successPolicy={"targetReplicatedJobs": ["a"]}), Success("a"), ["b"]),
        (jobset(A, B, successPolicy={"targetReplicatedJobs": ["b"]}), Success(""), ["a"]),
        (volcano(task("a"), task("b")), Success(""), []),
        (volcano(task("a"), task("b", policies=COMPLETES_IT)), Success("b"), ["a"]),
        (volcano(task("a"), task("b"), policies=COMPLETES_IT), Success("", "any"), []),
    ],
)
def test_success_policies(manifest, success, serving):
    policy = policy_of(manifest)
    assert (policy.success, [role.name for role in policy.roles if role.serves]) == (success, serving)


@pytest.mark.parametrize(
    ("manifest", "retries", "recoveries", "restart_policy", "restarts"),
    [
        (jobset(A), 0, 0, "Never", 6),
        (jobset(replicated("a", job={"backoffLimit": None})), 0, 0, "OnFailure", 6),
        (jobset(replicated("a", job={"backoffLimit": 2})), 0, 0, "OnFailure", 2),
        (jobset(A, failurePolicy={"maxRestarts": 3}), 3, 0, "Never", 6),
        (jobset(A, failurePolicy={"maxRestarts": 3, "rules": [{"action": "FailJobSet"}]}), 0, 0, "Never", 6),
        (
            jobset(A, failurePolicy={"rules": [{"action": "FailJobSet", "targetReplicatedJobs": ["a"]}]}),
            0,
            0,
            "Never",
            6,
        ),
        (volcano(task("a"), policies=[RESTART | {"event": "PodEvicted"}]), 0, 3, "Never", 6),
        (volcano(task("a"), maxRetry=5, policies=[RESTART | {"events": ["PodFailed"]}]), 5, 0, "Never", 6),
        (volcano(task("a", policies=[{"event": "PodFailed", "action": "RestartPod"}])), 0, 0, "OnFailure", 3),
        (volcano(task("a"), policies=[{"event": "PodFailed", "action": "AbortJob"}]), 0, 0, "Never", 6),
        (arena(worker={"replicas": 1}, lifecycle={"backoff_limit": 0}), 0, 0, "OnFailure", 0),
    ],
)
def test_failure_policies(manifest, retries, recoveries, restart_policy, restarts):
    policy = policy_of(manifest)
    assert (policy.retries, policy.recoveries) == (retries, recoveries)
    assert (policy.roles[0].restart_policy, policy.backoff_limit) == (restart_policy, restarts)


def test_ordering_policies_reach_every_copy_of_a_job():
    in_order = jobset(replicated("a", replicas=2), B, startupPolicy={"startupPolicyOrder": "InOrder"})
    assert {role.name: role.after_start_of for role in policy_of(in_order).roles} == {
        "a-0": (),
        "a-1": (),
        "b": ("a-0", "a-1"),
    }
    lead, first = policy_of(jobset(A, replicated("b", dependsOn=after("a")))).roles
    assert (lead.name, lead.after_success_of, first.name) == ("b", ("a",), "a")


TORCHTUNE = replicated("node", step="trainer", container={"name": "node"})
TORCHTUNE["template"]["spec"]["template"]["spec"]["containers"][0]["command"] = ["tune", "run"]
NO_EQUAL = {
    "completions": [jobset(replicated("a", job={"completions": 3}))],
    "podFailurePolicy": [jobset(replicated("a", job={"podFailurePolicy": {"rules": [{"action": "FailJob"}]}}))],
    "activeDeadlineSeconds": [jobset(replicated("a", job={"activeDeadlineSeconds": 5}), B)],
    "rules[0]": [
        jobset(
            A, B, failurePolicy={"maxRestarts": 1, "rules": [{"action": "FailJobSet", "targetReplicatedJobs": ["a"]}]}
        )
    ],
    "volumeClaimPolicies": [jobset(A, volumeClaimPolicies=[{"templates": [{"metadata": {"name": "data"}}]}])],
    "replicas": [jobset(replicated("a", replicas=101))],
    "policies[0]": [volcano(task("a"), policies=[RESTART | {"exitCode": 3}])],
    "minSuccess": [volcano(task("a", replicas=3), minSuccess=2)],
    "plugins.ray": [volcano(task("a"), plugins={"ray": []})],
    "volumes[0]": [volcano(task("a"), volumes=[{"mountPath": "/a", "volumeClaim": {"storageClassName": "b"}}])],
    "runtimeRef.name": [trainjob(runtime="elsewhere")],
    "mlPolicy.flux": [runtime(policy={"flux": {}}), trainjob(runtime="own")],
    "runtimeRef": [runtime(replicated("launcher"), replicated("worker"), policy={"mpi": {}}), trainjob(runtime="own")],
    "spec.runtimeRef": [
        runtime(TORCHTUNE),
        trainjob(runtime="own", command=None) | {"spec": {"runtimeRef": {"name": "own"}}},
    ],
}


def holds(whole, part):
    """Return whether all of the part's values stand at the same places in the whole."""
    if isinstance(part, dict):
        return all(holds(whole.get(key), each) for key, each in part.items() if key != "restartPolicy")
    if isinstance(part, list):
        return len(part) <= len(whole) and all(any(holds(other, each) for other in whole) for each in part)
    return whole == part


@pytest.mark.parametrize("field", NO_EQUAL)
def test_what_has_no_equal_is_refused_by_its_line_and_reaches_the_operator_as_written(field):
    with pytest.raises(InvalidJobError) as refusal:
        loaded(*NO_EQUAL[field])
    where, _, problem = str(refusal.value).partition(f"{field}: ")
    assert where.startswith("job.yaml:") and "--via operator" in problem
    written = kubeflow_manifest(loaded(*NO_EQUAL[field], via="operator"), notify=quiet)
    assert holds(written, NO_EQUAL[field][-1]), yaml.safe_dump(written)


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([jobset()], "spec.replicatedJobs: is missing"),
        ([jobset(A, A)], r"replicatedJobs\[1\].name: 'a' is used twice"),
        ([jobset(replicated("a", replicas=2, dependsOn=after("c")))], r"dependsOn\[0\].name: 'c' is not a replicated"),
        ([volcano(task("a"), policies=[{"event": "TaskCompleted", "action": "Complete"}])], "mean 'CompleteJob'"),
        ([volcano(task("a"), policies=[RESTART | {"events": ["PodFail"]}])], "mean 'PodFailed'"),
        ([volcano(task("a"), plugins={"shh": []})], "mean 'ssh'"),
        ([volcano(task("a")) | {"apiVersion": "batch/v1"}], "if its apiVersion is batch.volcano.sh/v1alpha1"),
        ([trainjob(runtime="torch-distribute")], "mean 'torch-distributed'"),
        ([arena(worker={"resources": {"gpu": 1}})], "worker.resources.gpu: is not a resource"),
        ([jobset(replicated("a", dependsOn=after("b")), replicated("b", dependsOn=after("a")))], "in a circle"),
        ([jobset(A, successPolicy={"targetReplicatedJobs": ["aa"]})], "'aa' is not a replicated job"),
        ([jobset(replicated("a", replicas=2), replicated("a-1"))], "both make the role a-1"),
        ([volcano(task("a"), plugins={"pytorch": []})], "plugins.pytorch: looks for a task named 'master'"),
        ([volcano(task("master"), plugins={"pytorch": ["--port=x"]})], "'x' is not a port"),
        ([volcano(task("a"), minAvailable=2)], "spec.minAvailable: 2 is not from 0 to the job's 1 replicas"),
        ([trainjob(numNodes=0)], "spec.trainer.numNodes: 0 is too few"),
        ([trainjob(spec={"podTemplateOverrides": [{"targetJobs": [{"name": "x"}]}]})], "'x' is not in the runtime"),
        ([arena("mxnet")], "framework.name: 'mxnet'"),
        ([arena(version="2.0", worker={})], "version: '2.0' is not a known version"),
        ([arena(worker={}, ps={"replicas": 1})], "ps: 'ps' is not a role of a pytorchjob"),
        ([arena(worker={}, storages=[{"name": "a", "mount_path": "/a"}])], r"storages\[0\]: has 0 sources"),
        ([arena(worker={}, sync=[{"hdfs": "hdfs://a"}])], r"sync\[0\]: has no git or rsync source"),
    ],
)
def test_a_mistake_is_named(documents, message):
    with pytest.raises(InvalidJobError, match=message):
        loaded(*documents)


@pytest.mark.parametrize(
    ("name", "trainer", "expected"),
    [
        (
            "torch",
            {},
            {"PET_NNODES": "2", "PET_NODE_RANK": "1", "PET_NPROC_PER_NODE": "1", "PET_MASTER_PORT": "<port 0>"},
        ),
        ("torch", {"resourcesPerNode": {"requests": {"cpu": "3"}}}, {"PET_NPROC_PER_NODE": "3"}),
        ("torch", {"numProcPerNode": 4}, {"PET_NPROC_PER_NODE": "4"}),
        ("jax", {}, {"JAX_COORDINATOR_ADDRESS": "127.0.0.1:<port 0>", "JAX_NUM_PROCESSES": "2", "JAX_PROCESS_ID": "1"}),
        ("xgboost", {}, {"DMLC_TRACKER_URI": "127.0.0.1", "DMLC_TASK_ID": "1", "DMLC_NUM_WORKER": "2"}),
    ],
)
def test_each_shipped_runtime_sets_its_frameworks_variables(name, trainer, expected):
    variables = launched(trainjob(runtime=f"{name}-distributed", numNodes=2, **trainer))["node-1"]["env"]
    assert variables.items() >= expected.items() and "RANK" not in variables


def test_the_launcher_of_the_deepspeed_runtime_is_one_of_the_nodes():
    manifest = trainjob(runtime="deepspeed-distributed", numNodes=3, numProcPerNode=2)
    assert make_plan(loaded(manifest)).replica_counts == {"launcher": 1, "node": 2}
    assert launched(manifest)["launcher-0"]["env"]["OARLOCK_MPI_SLOTS"] == "6"


def test_a_runtime_comes_from_its_own_file_then_the_jobs_then_the_cluster_then_oarlock():
    def of(policy):
        return runtime(name="torch-distributed", policy={policy: {}})

    own, found = (
        save(of("jax"), file="runtime.yaml"),
        lambda *_: of("flux") | {"spec": of("jax")["spec"] | {"mlPolicy": {}}},
    )
    assert loaded(of("xgboost"), trainjob(), runtime=own).trainer.policy == "jax"
    assert loaded(of("xgboost"), trainjob(), runtime=found).trainer.policy == "xgboost"
    assert loaded(trainjob(), runtime=found).trainer.policy == "none"
    assert loaded(trainjob()).trainer.policy == "torch"
    with pytest.raises(InvalidJobError, match=r"'other' is not the name of a runtime in runtime\.yaml"):
        loaded(trainjob(runtime="other"), runtime=own)


def test_only_the_operator_gets_the_objects_that_take_its_crds():
    queue = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "team"}}
    for documents in ([runtime(), trainjob(runtime="own")], [queue, volcano(task("a"))]):
        assert (loaded(*documents).objects, loaded(*documents, via="operator").objects) == ([], documents[:1])


POD = {"nodeSelector": {"a": "b"}, "volumes": [{"name": "v", "emptyDir": {}}]}
POD["containers"] = [{"name": "node", "env": [{"name": "A", "value": "1"}]}]
TARGET = {"targetJobs": [{"name": "node"}]}
PATCH = {
    "template": {"spec": {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": {"spec": POD}}}}]}}
}


@pytest.mark.parametrize(
    "spec",
    [
        {"podSpecOverrides": [TARGET | POD]},
        {"podTemplateOverrides": [TARGET | {"spec": POD}]},
        {"runtimePatches": [{"manager": "example.org/a", "trainingRuntimeSpec": PATCH}]},
    ],
)
def test_the_pod_overrides_of_each_release_of_trainer_are_applied(spec):
    job = loaded(trainjob(spec=spec))
    assert (job.roles["node"].selector, (job.env | job.roles["node"].env)["A"]) == ({"a": "b"}, "1")
    assert job.template["spec"]["volumes"] == POD["volumes"]


def test_an_initializer_that_the_runtime_lacks_is_added_and_flags_leave_it_alone():
    manifest = trainjob(spec={"initializer": {"model": {"storageUri": "hf://a/b"}}})
    fetch = launched(manifest)["model-initializer-0"]
    assert fetch["command"][1].endswith("fetch.sh") and fetch["command"][2].endswith("/mounts/workspace/model")
    assert (fetch["env"]["STORAGE_URI"], fetch["env"]["OARLOCK_FETCH"]) == ("hf://a/b", "model")
    plan = make_plan(replace(loaded(manifest), command="other", resources=replace(Role().resources, gpus=1)))
    assert (plan.role("model-initializer").argv, plan.gpus, plan.waits_of("node", "Complete")) == (
        [],
        1,
        ("model-initializer",),
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("--master=j-w-0-0.j:29500", "--master=@:29500"),
        ("j-w-0-1.j.team.svc.cluster.local,j-w-0-2.j.team", "@,@"),
        ("j-w-$i.j ${NAME}-w-0-${i}.${NAME}", "@ @"),
        ("$(JOBSET)-$(JOB)-0-0.$(JOBSET)", "@"),
        ("$A-$B-$C.$EXTENSION", None),
        ("other-w-0-0.j my-j-w-0-0.j j-w-0-0.json j-x-0.j", None),
    ],
)
def test_addresses_are_found_however_they_are_put_together(text, expected):
    assert replace_addresses(text, "j", "j", ["w-0", "w-1"], lambda _: "@") == (expected or text)


@given(
    st.lists(st.sampled_from(["j", "-", "w", "0", ".", "$A", "${B}", "$(", ")", " ", "svc"]), max_size=14).map("".join)
)
def test_finding_addresses_changes_no_other_text(text):
    assert replace_addresses(text, "j", "j", ["w"], lambda found: found[0]) == text
    assert (computed_address(text, "j") or "") in text


def test_locally_an_address_that_a_shell_works_out_is_refused_by_name():
    with pytest.raises(InvalidJobError, match=r"works out the address '\$\(hostname\)\.job'"):
        launched(jobset(replicated("a", "ping $(hostname).job")))
    hosts = "export TF_CONFIG=$(sed s/$/:2222/ /etc/volcano/a.host)"
    with pytest.raises(InvalidJobError, match="builds TF_CONFIG from Volcano's host lists and a fixed port"):
        launched(volcano(task("a", hosts, 2), plugins={"svc": []}))


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("job-a-0-0.job.team.svc job-a-0-$i.job", []),
        ("job-a-0.job", ["No replica has the address 'job-a-0.job'. Their host names are job-a-0-0."]),
        (
            "job-a-0-0.job.other",
            ["The address 'job-a-0-0.job.other' is not in team, where the job runs. Leave out .other."],
        ),
    ],
)
def test_an_address_that_would_not_resolve_gets_a_notice(address, expected):
    notices = []
    Client("kubernetes", namespace="team", notify=notices.append).dry_run(
        loaded(jobset(replicated("a", f"ping {address}")))
    )
    assert [each for each in notices if "address" in each] == expected


def test_locally_an_initializer_is_refused_a_source_that_it_cannot_fetch():
    with pytest.raises(InvalidJobError, match="fetches 'gs://a', and only hf:// and s3://"):
        launched(trainjob(spec={"initializer": {"model": {"storageUri": "gs://a"}}}))


def test_a_trainjob_for_its_operator_names_what_it_cannot_hold_and_takes_no_scripts():
    job, notices = loaded(trainjob(), via="operator"), []
    job = replace(job, run=replace(job.run, retry=2), placement=replace(job.placement, selector={"a": "b"}))
    objects = Client("kubernetes", notify=notices.append).dry_run(job)
    assert notices == [
        "A TrainJob has no field for the job's selector and retry. Its runtime and patches decide instead."
    ]
    assert [each["data"] for each in objects if each["kind"] == "ConfigMap"] == [{}]


def test_another_name_moves_the_addresses_and_their_subdomain():
    job = loaded(jobset(replicated("a", "ping job-a-0-0.peers.team $N-a-0-1.peers"), network={"subdomain": "peers"}))
    plan = make_plan(renamed(job, "next"))
    assert (plan.domain, plan.roles[0].argv[-1]) == ("next", "ping next-a-0-0.next.team $N-a-0-1.next")


@pytest.mark.parametrize(("written", "expected"), [("auto", None), (2, "2")])
def test_arena_v2s_processes_per_node_may_be_left_to_pytorch(written, expected):
    file = arena(worker={"replicas": 1}) | {"framework": {"name": "pytorch", "options": {"nproc_per_node": written}}}
    assert loaded(file).nproc_per_node == expected


def test_arena_v2s_own_keys_reach_the_pods():
    rule = {"match_labels": {"pool_name": "a"}, "weight": 5}
    file = arena(
        "horovod",
        worker={"replicas": 2, "resources": {"cpu": 1, "nvidia.com/gpu": 1, "rdma/hca": 1}},
        envs={"A": {"secret": "s", "key": "k"}, "B": {"configmap": "c", "key": "k"}},
        storages=[
            {"name": "logs", "pvc": "claim", "mount_path": "/logs"},
            {"name": "code", "tmp": "1Gi", "mount_path": "/c"},
        ],
        sync=[{"git": "https://127.0.0.1:9/a.git", "local_path": "/c"}],
        init=[{"name": "first", "image": "a", "run": "true", "mounts": [{"name": "logs"}]}],
        logging={
            "tensorboard": {"enabled": True, "logdir": "/tb/x", "mounts": [{"name": "logs", "mount_path": "/tb"}]}
        },
        scheduling={"affinity": {"policy": "spread", "target": "node", "rules": [rule]}},
        lifecycle={"ttl_after_finished": "7d"},
    )
    plan = make_plan(job := loaded(file))
    assert (job.kind, job.sync.root, job.tensorboard.logdir, job.run.ttl_after_finished) == (
        "horovodjob",
        "/c",
        "/logs/x",
        "7d",
    )
    assert [(role.resources.cpu, role.resources.gpus) for role in plan.roles] == [("1", None), ("1", 1)]
    main, spec = plan.role("worker").main, plan.role("worker").template["spec"]
    assert [list(each["valueFrom"]) for each in main["env"]] == [["secretKeyRef"], ["configMapKeyRef"]]
    assert main["resources"]["limits"] == {"rdma/hca": "1"}
    assert main["volumeMounts"] == spec["initContainers"][0]["volumeMounts"] == [{"name": "logs", "mountPath": "/logs"}]
    (preferred,) = spec["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    assert preferred["preference"] == {"matchExpressions": [{"key": "pool_name", "operator": "NotIn", "values": ["a"]}]}


@pytest.mark.parametrize("field", ["code", "storage", "tensorboard"])
def test_a_resource_with_plain_pods_refuses_what_takes_oarlocks_script(field):
    value = {"code": ".", "storage": "work", "tensorboard": TensorBoard(enabled=True)}[field]
    job = replace(loaded(jobset(A), via="operator"), **{field: value})
    with pytest.raises(InvalidJobError, match=f"{field}(.enabled)?: needs Oarlock's own start script"):
        Client("kubernetes", notify=quiet).dry_run(job)


names = st.lists(st.sampled_from(["a", "b", "c-d"]), min_size=1, unique=True)


@st.composite
def jobs(draw):
    kind, chosen, roles = draw(st.sampled_from(["jobset", "volcanojob"])), draw(names), {}
    for name in chosen:
        roles[name] = Role(
            replicas=draw(st.integers(1, 3)),
            command=[name],
            restart_policy=draw(st.sampled_from(["Never", "OnFailure"])),
            serves=(draw(st.booleans()) and name != chosen[0]) or None,
            after=dict.fromkeys(draw(st.sets(st.sampled_from(list(roles)))) if roles else (), "Ready"),
        )
    job = Job(name="job", kind=kind, image="a", conventions="kubernetes", roles=roles)
    return replace(job, run=replace(job.run, retry=draw(st.integers(0, 2))))


@given(jobs())
def test_a_written_resource_is_read_back_with_the_same_rules(job):
    before, after = (
        make_plan(each) for each in (job, job_from_kubeflow(kubeflow_manifest(job, notify=quiet), notify=quiet))
    )
    assert sorted(after.policy.roles) == sorted(before.policy.roles)
    assert (after.replica_counts, after.policy.retries) == (before.replica_counts, before.policy.retries)


@pytest.mark.parametrize("file", found_or_skipped(UPSTREAM_FILES), ids=lambda file: file and file.stem)
def test_each_upstream_file_is_planned_and_survives_a_job_file(file):
    try:
        job = load_job(file, notify=quiet)
    except InvalidInputError as refusal:
        assert file.stem == "failjobset-action" and "--via operator" in str(refusal)
        job = load_job(file, notify=quiet, via="operator")
    assert Client("kubernetes", notify=quiet).dry_run(job)
    Path("own.json").write_text(json.dumps(write_fields(job)))
    assert load_job("own.json") == job
