"""The kind job, which runs a script that belongs to no framework."""

import re

from oarlock import State
from tests.support import oarlock, oarlock_json


def test_a_plain_job_runs_one_replica_with_no_variable_of_a_framework(site):
    site.submit("true", kind="jaxjob", name="other", run={"suspend": True})
    oarlock("submit", "job", "--name=job", "--wait", *site.flags, "env")
    status, variables = site.client.get("job"), dict(line.partition("=")[::2] for line in site.lines())
    assert (status.kind, status.state, [each.name for each in status.replicas]) == (
        "job",
        State.SUCCEEDED,
        ["worker-0"],
    )
    assert (variables["OARLOCK_JOB"], variables["PYTHONUNBUFFERED"]) == ("job", "1")
    assert [name for name in variables if re.match("MASTER_|PET_|TF_CONFIG|RANK|WORLD|workers|gpus", name)] == []
    assert [each["name"] for each in oarlock_json("list", "-T", "job")] == ["job"]
    assert oarlock_json("get", "job", "-T", "job")["trainer"] == "job"
    assert "No job is named 'other', but a jaxjob is" in oarlock("get", "other", "-T", "job", code=None).stderr
