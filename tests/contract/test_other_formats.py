"""Kubeflow manifests and Submarine specs, run for real."""

import json
from pathlib import Path

import pytest

from oarlock import State
from tests.manifests import experiment, from_field, resource, role, save
from tests.support import FOREVER, eventually, git, oarlock, oarlock_json, write_files


@pytest.mark.parametrize("via", ["jobs", "driver"])
def test_variables_and_the_downward_api_are_resolved(site, via):
    variables = [
        from_field("INDEX", "metadata.labels['training.kubeflow.org/replica-index']"),
        from_field("IP", "status.podIP"),
        {"name": "LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}}},
        {"name": "BOTH", "value": "$(INDEX) of $(NUM_PROCESSES) $(LATER)"},
        {"name": "LATER", "value": "$$(INDEX)"},
    ]
    command = ["sh", "-c", 'printf "%s\\n" "$@" "$BOTH" "$LATER" "$MINE" "${IP:+ip}" "$PWD"', "sh"]
    arguments = ["$(PROCESS_ID) $(LIMIT) $(OARLOCK_JOB)", "$(MISSING) $HOME"]
    limits = {"limits": {"memory": "200Mi"}}
    worker = role(2, command=command, args=arguments, env=variables, resources=limits, workingDir="/usr")
    text = json.dumps(resource("JAXJob", Worker=worker))
    oarlock("submit", "-f", "-", "--wait", f"--via={via}", "-e", "MINE=$(INDEX) $$", input=text)
    expected = ["1 200 job", "$(MISSING) $HOME", "1 of 2 $(LATER)", "$(INDEX)", "$(INDEX) $$", "ip", "/usr"]
    assert site.lines("worker-1") == expected


def test_a_replica_is_reached_by_the_host_name_that_the_operator_would_give_it(site):
    program = """
import os, socket, sys, time
if os.environ["RANK"] == "0":
    print(socket.create_server(("", int(sys.argv[2]))).accept()[0].recv(9).decode())
else:
    while (peer := socket.socket()).connect_ex((sys.argv[1], int(sys.argv[2]))):
        time.sleep(0.1)
    peer.send(b"hello")
"""
    command = ["python3", "-c", program, "job-master-0", "$(MASTER_PORT)"]
    oarlock("submit", "-f", save(resource(Master=role(command=command), Worker=role(command=command))), "--wait")
    assert site.lines() == ["hello"]


def test_several_documents_are_several_jobs_or_none(site):
    good, failing = (
        resource(name="a", Master=role(command="true")),
        resource("TFJob", "b", Worker=role(command="exit 3")),
    )
    bad = resource(
        name="c", Master=role(command="true", volumeMounts=[{"name": "a", "mountPath": "/missing"}], image=None)
    )
    assert "job.yaml:" in oarlock("submit", "-f", save(good, bad), code=2).stderr
    assert "names another job of this file" in oarlock("submit", "-f", save(good, good), code=2).stderr
    assert site.client.list() == []
    ends = oarlock_json("submit", "-f", save(good, failing), "--wait", code=1)
    assert [(each["name"], each["status"]) for each in ends] == [("a", "SUCCEEDED"), ("b", "FAILED")]
    site.client.delete("a")
    assert "a, earlier in the file, is taken back" in oarlock("submit", "-f", "job.yaml", code=1).stderr
    assert [status.name for status in site.client.list()] == ["b"]


def test_get_prints_a_job_file_that_submits_the_job_again(site):
    Path("code").mkdir()
    line = ["tf", "--name=job", "--code=code", "-e", "A=$(B) 010", *site.flags, "--wait", 'echo "$A"']
    oarlock("submit", *line)
    first = site.client.job("job")
    Path("elsewhere").mkdir()
    oarlock(
        "submit", "-f", "-", "--replace", "--wait", input=oarlock("get", "job", "-o", "job").stdout, cwd="elsewhere"
    )
    assert (site.client.job("job"), site.lines()) == (first, ["$(B) 010"])


def test_arenas_flags_on_a_job_that_runs(site):
    site.submit(FOREVER, kind="tfjob")
    site.until_up()
    for command in ("get", "logs", "attach", "delete"):
        assert "No pytorchjob is named 'job', but a tfjob is" in oarlock(command, "job", "-T", "py", code=1).stderr
    assert oarlock("logs", "job", "-T", "Tensorflow", "-i", "job-chief-0", "--since=600").stdout == "up\n"
    eventually(lambda: "Started" in [each["reason"] for each in oarlock_json("get", "job", "-e")["events"]])
    shown = oarlock("get", "job", "-eg").stdout
    assert "GPU(Allocated)" in shown and "Started" in shown
    assert "container" in oarlock("logs", "job", "-c", "other", code=2).stderr
    oarlock("delete", "job", "--type=tfjob")


def test_a_submarine_spec_finds_its_git_code_where_submarine_puts_it(site, tmp_path):
    repository = write_files(
        site.shared_folder(tmp_path) / "repository", {"show.sh": 'echo "$@"; ls $CODE_PATH/current'}
    )
    for arguments in (["init"], ["add", "."], ["commit", "-m", "a"]):
        git(repository, *arguments)
    spec = experiment(
        "sh /code/current/show.sh $(JOB_ID) $(A)",
        meta={"envVars": {"A": "b"}},
        code={"syncMode": "git", "git": {"url": f"file://{repository}"}},
    )
    oarlock("submit", "-f", save(spec), "--wait", "--sync-image", spec["environment"]["image"])
    assert (site.client.get("job").state, site.lines()) == (State.SUCCEEDED, ["job b", "show.sh"])
