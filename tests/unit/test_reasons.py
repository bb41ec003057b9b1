import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock.core import reasons
from oarlock.core.reasons import Code, Reason, describe, hint, queue_hint


@pytest.mark.parametrize("code", Code)
@given(text=st.sampled_from(["{pod}", "[a]", "}{", "exceeded quota"]))
def test_every_code_has_words_in_which_facts_stay_text(code, text):
    names = re.findall(r"{(\w+)}", reasons._WORDS[code])
    assert describe(Reason(code, dict.fromkeys(names, text))).count(text) == len(names)


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        (Reason.of(Code.RUNNING_TIMEOUT, timeout=None), "still running after its running timeout"),
        (Reason.of(Code.RUNNING_TIMEOUT, timeout="1h"), "still running after its running timeout of 1h"),
        (Reason.of(Code.REPLICAS_LOST, replicas=list("abcde")), "going on without a, b, c and 2 more"),
        (
            Reason.of(Code.WAITING_FOR_GPUS, wanted="1 GPU", free=0, total=2, held=2, holders=[], ahead=["a"]),
            "waiting for 1 GPU: 0 of 2 free; behind a",
        ),
    ],
)
def test_unknown_facts_leave_their_part_out(reason, words):
    assert describe(reason) == words


@pytest.mark.parametrize(
    ("code", "message", "advice"),
    [
        (Code.UNSCHEDULABLE, "0/1 nodes are available: 1 Insufficient cpu", "Ask for less"),
        (Code.UNSCHEDULABLE, "0/1 nodes are available: 1 node(s) had untolerated taint", "--toleration"),
        (Code.UNSCHEDULABLE, 'persistentvolumeclaim "a" not found', "Create the claim"),
        (Code.CANNOT_START, "couldn't find key a in Secret default/b", "Create the Secret"),
        (Code.POD_REFUSED, "exceeded quota: small", "quota raised"),
        (Code.POD_REFUSED, "failed quota: small: must specify limits.cpu", "--cpu and --memory"),
        (Code.POD_REFUSED, 'violates PodSecurity "restricted:latest"', "--run-as-user"),
        (Code.POD_REFUSED, 'serviceaccount "a" not found', "--replace"),
        (Code.IMAGE_PULL, "exceeded quota for pulls", "--image-pull-secret"),
        (Code.HELPER_IMAGE_PULL, "failed to pull", "OARLOCK_HELPER_IMAGE"),
    ],
)
def test_advice_follows_the_code_and_then_the_message_of_kubernetes(code, message, advice):
    assert advice in hint(Reason.of(code, message=message))


def test_a_name_that_looks_like_an_error_changes_no_advice():
    assert hint(Reason.of(Code.INITIALIZING, container="scheduler")) == ""
    assert "Kueue" in hint(Reason.of(Code.QUEUED, queue="persistentvolumeclaim"))


TOO_SMALL = "insufficient quota for cpu in flavor a, current podset request (1500m) > maximum capacity (1)"


@pytest.mark.parametrize(
    ("said", "advice"),
    [
        ("LocalQueue taem doesn't exist", "kubectl get localqueues"),
        (TOO_SMALL, "too small"),
        ("Preempted to accommodate a workload (UID: 1) due to prioritization in the ClusterQueue", "--priority"),
        ("couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor a, 1 more needed", ""),
        (f"{TOO_SMALL}, insufficient unused quota for cpu in flavor b, 1 more needed", ""),
        (f"{TOO_SMALL}, insufficient unused quota for memory in flavor a, 1Gi more needed", "too small"),
    ],
)
def test_the_advice_for_a_queued_job_fits_what_kueue_says(said, advice):
    assert advice in queue_hint(said) and bool(queue_hint(said)) == bool(advice)
