"""With no driver, Kubernetes applies the job rules, so they must be in the Job that it is sent."""

import pytest

from oarlock import Client, Job, Role, RunPolicy
from tests.support import quiet, roles


def job_spec(kind="pytorchjob", **fields):
    job = Job(kind=kind, name="job", image="a", command="true", via="jobs", **fields)
    return Client("kubernetes", notify=quiet).dry_run(job)[0]["spec"]


def fails_at_once(spec, code):
    if (spec.get("backoffLimitPerIndex"), spec.get("maxFailedIndexes")) == (0, 0):
        return True
    rules = [rule for rule in spec.get("podFailurePolicy", {}).get("rules", ()) if rule["action"] == "FailJob"]
    conditions = [rule["onExitCodes"] for rule in rules if "onExitCodes" in rule]
    return any((code in each["values"]) == (each["operator"] == "In") for each in conditions)


@pytest.mark.parametrize(
    ("policy", "code", "restarts"),
    [
        ("OnFailure", 1, 2),
        ("OnFailure", 137, 2),
        ("ExitCode", 1, 0),
        ("ExitCode", 127, 0),
        ("ExitCode", 128, 2),
        ("ExitCode", 137, 2),
        ("Never", 1, 0),
        ("Never", 137, 0),
    ],
)
def test_a_restart_policy_allows_restarts_up_to_the_backoff_limit(policy, code, restarts):
    spec = job_spec(roles={"master": Role(restart_policy=policy)}, run=RunPolicy(backoff_limit=2))
    assert (0 if fails_at_once(spec, code) else spec["backoffLimit"]) == restarts
    assert spec["template"]["spec"]["restartPolicy"] == "Never"  # A new pod for each restart keeps every log.
    assert ("podFailurePolicy" in spec) == (policy == "ExitCode")  # With one, the Job waits for a lost node.


@pytest.mark.parametrize(
    ("kind", "counts", "fields", "deciding"),
    [
        ("pytorchjob", {"master": 1, "worker": 2}, {}, "0"),
        ("xgboostjob", {"master": 1, "worker": 2}, {}, "0"),
        ("tfjob", {"worker": 2}, {}, "0"),
        ("tfjob", {"chief": 1, "worker": 2, "ps": 1}, {}, "0"),
        ("tfjob", {"worker": 2}, {"success_policy": "AllWorkers"}, None),
        ("jaxjob", {"worker": 2}, {}, None),
    ],
)
def test_the_replicas_that_decide_are_the_jobs_success_policy(kind, counts, fields, deciding):
    """With no success policy, Kubernetes waits for every index."""
    spec = job_spec(kind, roles=roles(**counts), **fields)
    assert spec["completions"] == spec["parallelism"] == sum(counts.values())
    assert spec.get("successPolicy") == (deciding and {"rules": [{"succeededIndexes": deciding}]})
