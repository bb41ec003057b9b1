"""What a job's objects say to its nodes, and to autoscalers, Volcano and OpenShift, which no test runs."""

import pytest

from oarlock import Client, Job, Placement, Resources, RunPolicy, TensorBoard, Toleration
from oarlock.backends.kubernetes.namespace import Namespace
from oarlock.backends.kubernetes.render.helpers import bare_helper_spec
from oarlock.backends.kubernetes.survey import survey_helper
from oarlock.backends.protocols import Cluster
from oarlock.config import Config
from tests.support import quiet

UNREACHABLE, NOT_READY = "node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready"
OWN = {
    "spec": {
        "tolerations": [{"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 99}]
    }
}


def rendered(kind="Job", **fields):
    job = Job(name="job", kind="pytorchjob", image="a", command="true", **fields)
    return next(each for each in Client("kubernetes", notify=quiet).dry_run(job) if each["kind"] == kind)["spec"]


@pytest.mark.parametrize(
    ("fields", "waits"),
    [
        ({}, [(UNREACHABLE, 15)]),
        ({"run": RunPolicy(node_timeout="0s")}, [(UNREACHABLE, 0)]),
        ({"run": RunPolicy(node_timeout="1h")}, [(UNREACHABLE, 3600), (NOT_READY, 3600)]),
        ({"placement": Placement(tolerations=[Toleration()])}, [(UNREACHABLE, 15), (None, None)]),
        ({"template": OWN}, [(UNREACHABLE, 99)]),
        ({"template": OWN, "run": RunPolicy(node_timeout="1m")}, [(UNREACHABLE, 60), (UNREACHABLE, 99)]),
    ],
)
def test_the_first_toleration_says_how_long_a_replica_waits_for_its_node(fields, waits):
    tolerations = rendered(**fields)["template"]["spec"]["tolerations"]
    assert [(each.get("key"), each.get("tolerationSeconds")) for each in tolerations] == waits


def test_autoscalers_are_asked_to_leave_replicas_alone_unless_the_job_says_otherwise():
    annotations = rendered(annotations={"karpenter.sh/do-not-disrupt": "false"})["template"]["metadata"]["annotations"]
    assert annotations["karpenter.sh/do-not-disrupt"] == "false"
    assert annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"
    assert rendered()["template"]["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"


@pytest.mark.parametrize(("scheduler", "resources"), [("volcano", None), ("other", {"cpu": "2"})])
def test_a_volcano_group_reserves_nothing_that_would_outlive_its_job(scheduler, resources):
    group = rendered("PodGroup", placement=Placement(gang=True, scheduler=scheduler), resources=Resources(cpu=2))
    assert (group["minMember"], group.get("minResources")) == (1, resources)


def test_tensorboard_has_the_leads_account_annotations_and_user_but_not_its_privileges():
    container = {"securityContext": {"runAsUser": 7, "privileged": True}}
    template = {"metadata": {"annotations": {"a": "1"}}, "spec": {"serviceAccountName": "s", "containers": [container]}}
    pod = rendered("Deployment", template=template, annotations={"b": "2"}, tensorboard=TensorBoard(enabled=True))[
        "template"
    ]
    assert pod["metadata"]["annotations"].items() >= {"a": "1", "b": "2"}.items()
    assert (pod["spec"]["serviceAccountName"], pod["spec"]["containers"][0]["securityContext"]) == (
        "s",
        {"runAsUser": 7},
    )


@pytest.mark.parametrize(("groups", "user"), [({}, 65534), ({"security.openshift.io": []}, None)])
def test_helpers_leave_their_user_to_openshift(groups, user):
    namespace = Namespace(Config(), Cluster(), None, quiet)
    namespace.inventory = type("StandIn", (), {"api_groups": groups})
    security = bare_helper_spec(survey_helper(namespace)[0], ["true"])["securityContext"]
    assert (security.get("runAsUser"), security["runAsNonRoot"], "fsGroup" in security) == (user, True, False)
