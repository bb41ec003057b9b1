"""The URL of --notify is checked before anything is created, and is printed only in a job's own file."""

import base64
import json
import re
from pathlib import Path

import pytest
import yaml

from oarlock import Job
from oarlock.core.text import MASKED_URL, masked_data
from oarlock.frameworks.planning import for_dry_run, make_plan

URL = "https://127.0.0.1:9/hunter2"


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("hunter2", "is not an http or https URL"),
        ("ftp://127.0.0.1/hunter2", "is not an http or https URL"),
        ("file:///hunter2", "is not an http or https URL"),
        ("https:///hunter2", "has no valid host and port"),
        ("https://[hunter2/", "has no valid host and port"),
        ("https://a..hunter2/", "has no valid host and port"),
        ("https://127.0.0.1:hunter2/", "has no valid host and port"),
        ("https://127.0.0.1:70000/hunter2", "has no valid host and port"),
        ("https://127.0.0.1/hunter2 a", "has a space, or"),
        ("https://127.0.0.1/hunter2\n", "has a space, or"),
        ("https://127.0.0.1/hunter2é", "has a space, or"),
        pytest.param(URL + "a" * 8000, "is over 8,000 characters", id="long"),
        ("***", "is ***, where the URL was masked"),
    ],
)
def test_a_bad_url_is_refused_without_being_shown(cli, local, url, message):
    Path("job.json").write_text(json.dumps({"version": 1, "kind": "job", "command": "a", "notify": url}))
    for line, where in ((f"job --notify '{url}' a", "--notify"), ("-f job.json", "job.json:1: notify")):
        error = cli(f"submit {line}", code=2).stderr
        assert f"{where}: {message}" in error and "hunter2" not in error
    assert local.client.list() == []


@pytest.mark.parametrize("url", ["http://a", "HTTPS://me:p%40@a_b.example.:8443/c?d=e@f#g", "http://[::1]:80/a"])
def test_a_good_url_is_kept_as_it_is(url):
    assert make_plan(Job(kind="job", command="a", notify=url)).job.notify == url


def test_a_cluster_job_gets_a_driver_and_no_operator(cli, arena):
    assert "oarlock.runtime.driver" in arena(f"submit job --image a --dry-run --notify {URL} a").stdout
    refused = arena(f"submit jax --image a --dry-run --via operator --notify {URL} a", code=2)
    assert "--notify: needs Oarlock's driver to send it" in refused.stderr


@pytest.mark.parametrize(
    ("line", "sign"),
    [
        ("submit jax --dry-run", "worker-0"),
        ("convert jax", "notify: '***'"),
        ("convert jax --to kubeflow", "cannot hold the job's notify"),
    ],
)
def test_a_preview_does_not_show_the_url(cli, line, sign):
    result = cli(f"{line} --image a --notify {URL} a")
    assert sign in result.output and "hunter2" not in result.output


@pytest.mark.parametrize("line", ["submit --dry-run", "convert --to kubernetes", "cron --schedule @daily --dry-run"])
def test_the_secrets_of_a_dry_run_do_not_hold_the_url(arena, line):
    result = arena(f"{line} -o json job --image a --notify {URL} a")
    secrets = [each["data"] for each in json.loads(result.stdout)["items"] if each["kind"] == "Secret"]
    content = b"".join(base64.b64decode(value) for data in secrets for value in data.values())
    assert MASKED_URL.encode() in content and b"hunter2" not in content
    assert "leaves out the URL" in result.stderr


def test_a_plan_for_a_dry_run_lacks_the_url_and_says_so():
    notices = []
    plan = for_dry_run(make_plan(Job(kind="job", command="a", notify=URL)), notices.append)
    assert "hunter2" not in repr(plan) and re.search("leaves out the URL", *notices)


def test_a_jobs_own_file_has_the_url_and_a_masked_one_does_not(cli):
    cli(f"submit job --name a --suspend --label notify=me --notify {URL} true")
    file = yaml.safe_load(cli("get a -o job").stdout)
    assert file["notify"] == URL
    assert masked_data(file) == file | {"notify": "***"}


def test_an_empty_url_takes_the_old_one_away_and_is_pointed_out(cli):
    cli(f"submit job --name a --suspend --notify {URL} true")
    assert "no notification will be sent" in cli("rerun a --suspend --notify ''").stderr
    assert "notify" not in yaml.safe_load(cli("get a-2 -o job").stdout)
