"""How the resources of JobSet, Trainer, KubeRay, Volcano and Arena are read. The objects here are made up."""

import pytest

from oarlock import Cause, JobStateError
from oarlock.backends.kubernetes import arena_crons, modes
from oarlock.backends.kubernetes.observe.inventory import Inventory
from oarlock.backends.kubernetes.observe.job_objects import JobObjects
from oarlock.backends.kubernetes.observe.status import status_of
from oarlock.backends.kubernetes.render.accounts import cron_account
from oarlock.core.records import encode
from oarlock.formats import layout_of_resource
from oarlock.runtime.kubernetes import keys, roots
from oarlock.runtime.kubernetes.operators import operator_of
from oarlock.runtime.kubernetes.records import Layout, RoleLayout
from tests.cluster import plain_operators as made
from tests.cluster.plain_operators import jobset, jobset_pod, pod, ray_pod, rayjob, replicated_job, submitter_pod, true
from tests.cluster.support import manifest

EARLIER, NOW, LATER = (f"2020-01-01T00:00:0{second}Z" for second in range(3))
RAY_RUNS = {"jobDeploymentStatus": "Running", "rayClusterName": "c"}
COMPLETES = [{"event": "TaskCompleted", "action": "CompleteJob"}]


def stored(item, status=None, created=NOW):
    own = {"uid": item["metadata"]["name"], "namespace": "team", "creationTimestamp": created}
    return item | {"metadata": item["metadata"] | own, "status": status or {}}


def running(item, created=NOW):
    container = {"name": "main", "state": {"running": {"startedAt": NOW}}}
    return stored(item, {"phase": "Running", "containerStatuses": [container]}, created)


def ended(item, code):
    container = {"name": "main", "state": {"terminated": {"exitCode": code, "startedAt": NOW, "finishedAt": LATER}}}
    return stored(item, {"phase": "Failed" if code else "Succeeded", "containerStatuses": [container]})


def read(root, status=None, pods=(), warnings=()):
    root = stored(root, status)
    pods = operator_of(root).own_pods(root, (each if "status" in each else running(each) for each in pods))
    objects = JobObjects("j", root, layout_of_resource(root, pods), pods)
    return status_of(objects, modes.observe(objects), lambda: dict(warnings))


def summary(status):
    """A replica that only serves the others is in brackets."""
    names = (f"[{each.name}]" if each.serves else each.name for each in status.replicas)
    return f"{status.kind} {status.state}: {' '.join(names)}"


VOLCANO_JOB = made.volcano_job(
    "j", {"name": "ps", "replicas": 1}, {"name": "a-1", "replicas": 1, "policies": COMPLETES}
)
UNINDEXED = [pod(name, made.jobset_labels("j", "a")) for name in "xyz"]
READINGS = {
    "jobset PENDING: a-0 b-0-0 b-0-1 b-1-0 b-1-1": (jobset("j", replicated_job("a"), replicated_job("b", 2, 2)),),
    "jobset RUNNING: b-0 [a-0-0] [a-1-0]": (
        jobset("j", replicated_job("a", 2), replicated_job("b"), successPolicy={"targetReplicatedJobs": ["b"]}),
        {},
        [jobset_pod("j", "a", 0, jobs=2), jobset_pod("j", "a", 1, jobs=2), jobset_pod("j", "b")],
    ),
    "jobset RUNNING: first-0 then-0": (
        jobset("j", replicated_job("first"), replicated_job("then", dependsOn=[{"name": "first"}])),
        {},
        [jobset_pod("j", "first")],
    ),
    "jobset PENDING: a-0 a-1": (jobset("j", replicated_job("a", pods=2)), {}, [jobset_pod("j", "a")]),
    "jobset RUNNING: a-0 a-1": (
        jobset("j", replicated_job("a", pods=2)),
        {},
        [ended(UNINDEXED[0], 1), running(UNINDEXED[1]), running(UNINDEXED[2], LATER)],
    ),
    "jobset PENDING: old-0": (jobset("j", replicated_job("old")), {}, [running(jobset_pod("j", "old"), EARLIER)]),
    "jobset SUSPENDED: a-0": (jobset("j", replicated_job("a"), suspend=True),),
    "jobset SUCCEEDED: a-0": (jobset("j", replicated_job("a")), true("Completed")),
    "trainjob PENDING: node-0 node-1": (made.trainjob("j"),),
    "trainjob SUCCEEDED: launcher-0 [node-0] [node-1] dataset-initializer-0": (
        made.trainjob("j", 3),
        true("Complete") | {"jobsStatus": [{"name": name} for name in ("dataset-initializer", "node", "launcher")]},
    ),
    "rayjob PENDING: submitter-0 [head-0] [small-0]": (
        rayjob("j"),
        RAY_RUNS,
        [ray_pod("h", "c"), ray_pod("w", "c", "small"), submitter_pod("j", env={})],  # That is another Job's.
    ),
    "rayjob RUNNING: submitter-0 [head-0]": (rayjob("j", 3, True), RAY_RUNS, [ray_pod("h", "c"), submitter_pod("j")]),
    "rayjob RUNNING: head-0": (rayjob("j", 0, submissionMode="HTTPMode"), RAY_RUNS, [ray_pod("h", "c")]),
    "rayjob RUNNING: submitter-0": (rayjob("j", clusterSelector={"a": "c"}), RAY_RUNS, [submitter_pod("j")]),
    "rayjob SUCCEEDED: submitter-0 [head-0]": (
        rayjob("j", 0),
        {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"},
    ),
    "rayjob PENDING: submitter-0 [head-0]": (
        rayjob("j", 0),
        {"jobDeploymentStatus": "Retrying", "jobStatus": "FAILED"},
    ),
    "volcanojob RUNNING: a-1-0 [ps-0]": (
        VOLCANO_JOB,
        {"state": {"phase": "Running"}},
        [pod(name, {}, owner=stored(VOLCANO_JOB)) for name in ("j-ps-0", "j-a-1-0")],
    ),
    "volcanojob SUCCEEDED: a-1-0 [ps-0]": (VOLCANO_JOB, {"state": {"phase": "Completed"}}),
    "mpijob RUNNING: launcher-0 [worker-0]": (
        made.arena_mpijob("j"),
        {"launcherStatus": "Active"},
        [pod("j-launcher-abcde", {}), pod("j-worker-0", {})],
    ),
    "etjob RUNNING: launcher-0 [worker-0] [worker-1]": (
        made.arena_training_job("j", "etjob", 3),
        {"phase": "Scaling"},
        [pod(name, {}) for name in ("j-launcher", "j-worker-0", "j-worker-2")],
    ),
    "deepspeedjob SUCCEEDED: launcher-0 [worker-0]": (
        made.arena_training_job("j", "deepspeedjob"),
        {"phase": "Succeeded"},
    ),
}


@pytest.mark.parametrize("expected", READINGS)
def test_the_state_and_the_replicas(expected):
    root, status, *_ = (*READINGS[expected], None)
    assert summary(read(*READINGS[expected])) == expected
    assert roots.is_finished(stored(root, status)) == ("SUCCEEDED" in expected)  # A cron's tick goes by this.


RAY_FAILED = {"jobDeploymentStatus": "Failed", "jobStatus": "FAILED", "reason": "AppFailed"}
RAY_FAILED["message"] = "Job entrypoint command failed with exit code 3, last logs:\nValueError: past the deadline"


@pytest.mark.parametrize(
    ("root", "status", "pods", "cause", "message"),
    [
        (rayjob("j"), RAY_FAILED, [ended(submitter_pod("j"), 0)], Cause.ERROR, "submitter-0 exited with code 3"),
        (rayjob("j"), RAY_FAILED, [], Cause.ERROR, "its operator says: Job entrypoint command failed"),
        (rayjob("j"), RAY_FAILED | {"reason": "DeadlineExceeded"}, [], Cause.RUNNING_TIMEOUT, "still running"),
        (rayjob("j"), {"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"}, [], Cause.ERROR, "was stopped"),
        (rayjob("j"), {"jobDeploymentStatus": "ValidationFailed", "message": "No head."}, [], Cause.ERROR, "No head"),
        (made.trainjob("j"), true("Failed", "DeadlineExceeded"), [], Cause.RUNNING_TIMEOUT, "still running"),
        (made.trainjob("j"), true("Failed", message="no such runtime"), [], Cause.ERROR, "says: no such runtime"),
        (made.trainjob("j"), true("Failed"), [ended(jobset_pod("j", "node", 0, 1), 2)], Cause.ERROR, "node-1 exited"),
        (VOLCANO_JOB, {"state": {"phase": "Aborted"}}, [], Cause.ERROR, "the job is Aborted"),
        (made.arena_mpijob("j"), {"launcherStatus": "Failed"}, [], Cause.ERROR, "the launcher has failed"),
    ],
)
def test_failures(root, status, pods, cause, message):
    failure = read(root, status, pods).failure
    assert failure.cause is cause and message in failure.message and "--via" not in failure.hint


def test_rays_message_gives_the_last_lines_once_the_pods_are_gone():
    assert read(rayjob("j"), RAY_FAILED).failure.last_lines == ("ValueError: past the deadline",)


@pytest.mark.parametrize(
    ("root", "about", "reason", "said"),
    [
        (jobset("j", replicated_job("a")), "Job/j-a-0", "FailedCreate", "its pods cannot be created: no room"),
        (jobset("j", replicated_job("a")), "Job/j-b-0", "FailedCreate", "no operator has picked it up"),
        (rayjob("j"), "Job/j", "FailedCreate", "its pods cannot be created: no room"),
        (VOLCANO_JOB, "Job/j", "PodGroupPending", "its operator says: no room"),
    ],
)
def test_events_say_why_there_are_no_pods(root, about, reason, said):
    kind, name = about.split("/")
    involved = {"kind": kind, "name": name, "namespace": "team"}
    event = stored(manifest("Event", "e", involvedObject=involved, reason=reason, message="no room"))
    assert read(root, warnings={"j" if root is VOLCANO_JOB else "part": [event]}).reason == said


def test_a_ray_group_has_no_more_replicas_than_its_upper_bound():
    root = stored(rayjob("j"), RAY_RUNS)
    groups = [{"groupName": "small", "replicas": 9, "maxReplicas": 2, "numOfHosts": 2}]
    root["spec"] = root["spec"] | {"rayClusterSpec": {"workerGroupSpecs": groups}}
    assert operator_of(root).roles(root, [])[-1].replicas == 4


def test_a_shared_ray_cluster_is_not_the_jobs():
    root = stored(rayjob("j", clusterSelector={"ray.io/cluster": "c"}), RAY_RUNS)
    assert [label.selector for label in operator_of(root).pod_labels(root)] == ["batch.kubernetes.io/job-name=j"]


@pytest.mark.parametrize(
    ("root", "why"),
    [
        (jobset("j"), None),
        (made.trainjob("j"), None),
        (rayjob("j", shutdownAfterJobFinishes=True), None),
        (jobset("j", metadata={"labels": {"kueue.x-k8s.io/queue-name": "q"}}), "Kueue decides"),
        (rayjob("j"), "shutdownAfterJobFinishes"),
        (rayjob("j", shutdownAfterJobFinishes=True, clusterSelector={"a": "c"}), "existing cluster"),
        (VOLCANO_JOB, "Volcano's Job has no field"),
        (made.arena_mpijob("j"), "Arena's MPIJob has no field"),
        (made.arena_training_job("j", "etjob"), "Arena's TrainingJob has no field"),
    ],
)
def test_a_root_is_stopped_only_where_that_works_and_is_never_held(root, why):
    held = roots.held(root, [])
    assert held["spec"] == root["spec"] and keys.SUBMITTING in held["metadata"]["annotations"]
    for patch in (lambda: roots.stop_patch(root, 60), lambda: roots.suspend_patch(root, True)):
        if why:
            with pytest.raises(JobStateError, match=f"{why}.*oarlock delete j"):
                patch()
        else:
            assert patch()["spec"] == {"suspend": True}


def test_a_resource_of_ours_has_its_operators_roles_and_pods():
    layout = Layout("j-1", "rayjob", "operator", [RoleLayout("head", 1, 0, False, wrapped=True)], "ray", ttl=5)
    root = stored(rayjob("j"), RAY_RUNS)
    root["metadata"] |= {"annotations": {keys.LAYOUT: encode(layout)}, "labels": {keys.ID: "j-1"}}
    objects = JobObjects("j", root, layout_of_resource(root, []), [])
    assert (objects.own_selector, objects.pod_selector, objects.layout.ttl) == ("oarlock/id=j-1", "ray.io/cluster=c", 5)
    assert [(role.name, role.wrapped) for role in objects.layout.roles] == [
        (name, False) for name in ("submitter", "head", "small")
    ]


def test_a_cron_of_volcano_jobs_may_create_them():
    assert cron_account([VOLCANO_JOB]).rules[-1]["apiGroups"] == ["batch.volcano.sh"]


class Listing:
    """A stand-in for the API of a cluster that has these kinds, and no objects."""

    def __init__(self, served):
        self.served, self.requests = served, []

    def call(self, method, path):
        self.requests.append(path)
        if path != "/apis":
            return {"resources": [{"name": name} for name in self.served[path.removeprefix("/apis/")]]}
        groups = {version.partition("/")[0] for version in self.served}
        versions = {group: [{"groupVersion": each} for each in self.served if group in each] for group in groups}
        return {"groups": [{"name": group, "versions": versions[group]} for group in groups]}

    def list(self, kind, labels="", everywhere=False):
        self.requests.append(f"{kind.api_version} {kind.plural}")
        return []

    list_from_cache = list


@pytest.mark.parametrize(
    ("served", "more"),
    [
        ({"scheduling.volcano.sh/v1beta1": ["podgroups"]}, []),
        ({"kubeflow.org/v1": ["tfjobs", "notebooks"]}, ["/apis/kubeflow.org/v1", "kubeflow.org/v1 tfjobs"]),
        ({made.VOLCANO: ["jobs", "jobs/status", "cronjobs"]}, [f"/apis/{made.VOLCANO}", f"{made.VOLCANO} jobs"]),
    ],
)
def test_list_asks_only_for_the_kinds_that_the_cluster_has(served, more):
    api = Listing(served)
    assert Inventory(api).everything(print, everywhere=False) == []
    assert sorted(api.requests) == sorted(["/apis", "batch/v1 jobs", *more])


def test_arenas_mpijob_is_read_and_never_written():
    inventory = Inventory(Listing({made.ARENA_MPI: ["mpijobs", "tfjobs"]}))
    assert [kind.plural for kind in inventory.custom_kinds] == ["mpijobs"]
    assert inventory.served_version("mpijob") is None


@pytest.mark.parametrize(
    ("schedule", "zone", "first"),
    [("0 0 22 * * ?", "UTC", 22 * 3600), ("CRON_TZ=Asia/Tokyo 0 10 * * *", "Asia/Tokyo", 3600), ("soon", "UTC", None)],
)
def test_the_schedule_of_arenas_cron(schedule, zone, first):
    spec = {"schedule": schedule, "template": {"apiVersion": "kubeflow.org/v1", "kind": "TFJob"}}
    cron = arena_crons.read(stored(manifest("Cron", "j", spec=spec)))
    assert (cron.kind, cron.time_zone, next(cron.ticks(0), None), bool(cron.note)) == ("tfjob", zone, first, not first)
