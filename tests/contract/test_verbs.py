"""Names, and the verbs that change a job."""

import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from oarlock import (
    Cause,
    InvalidInputError,
    InvalidJobError,
    JobExistsError,
    JobFailedError,
    JobNotFoundError,
    JobStateError,
    OarlockError,
    Pod,
    State,
    WaitTimeoutError,
)
from tests.support import FOREVER, PATIENCE, eventually, oarlock, states, write_files


def test_a_name_that_is_no_dns_label_is_refused_with_the_rule(site):
    """trainer#1745"""
    with pytest.raises(InvalidJobError, match=r"name: '1test' .* starts with a letter"):
        site.submit("true", name="1test")
    assert site.client.list() == []


def test_a_name_in_use_by_any_kind_is_refused_unless_replaced(site):
    old = site.submit(FOREVER).get()
    with pytest.raises(JobExistsError, match="--replace"):
        site.submit("true", kind="jaxjob")
    with pytest.raises(InvalidJobError):
        site.client.submit(site.job("true", code="missing"), replace=True)
    assert site.until_up().uid == old.uid
    site.client.submit(site.job("echo new", kind="jaxjob"), replace=True).wait(timeout=PATIENCE)
    assert [status.kind for status in site.client.list()] == ["jaxjob"]
    assert site.lines() == ["new"]


def test_every_verb_raises_the_same_error_for_a_missing_job(site):
    for verb in ("get", "job", "wait", "logs", "why", "cp", "stop", "suspend", "resume", "rerun", "delete"):
        with pytest.raises(JobNotFoundError, match="'nothing'"):
            getattr(site.client, verb)("nothing")


def test_list_is_newest_first_and_filters_by_kind(site):
    for name, kind in [("a", "tfjob"), ("b", "jaxjob"), ("c", "tfjob")]:
        site.submit("true", name=name, kind=kind, run={"suspend": True})
    assert [status.name for status in site.client.list()] == ["c", "b", "a"]
    assert [status.name for status in site.client.list(kind="TF")] == ["c", "a"]


def test_a_wait_that_times_out_leaves_the_job_running(site):
    job = site.submit(FOREVER)
    with pytest.raises(WaitTimeoutError):
        job.wait(timeout=0.1)
    assert site.until_up().state is State.RUNNING


def test_stop_gives_replicas_time_to_save_and_is_no_success(site):
    job = site.submit("trap 'sleep 1; echo saved; exit 0' TERM; echo up; sleep 600 & wait", master=1, worker=1)
    site.until_up()
    status = job.stop()
    assert (status.state, states(status)) == (State.STOPPED, {"master-0": "STOPPED", "worker-0": "STOPPED"})
    assert site.lines()[-1] == site.lines("worker-0")[-1] == "saved"
    assert job.stop().ended_at == status.ended_at
    with pytest.raises(JobFailedError, match="STOPPED"):
        job.wait()


def test_a_replica_that_ignores_sigterm_is_killed_after_the_grace_period(site):
    job = site.submit(f"trap '' TERM; {FOREVER}", run={"grace_period": "1s"})
    site.until_up()
    assert job.stop().lead.signal == "SIGKILL"


@pytest.mark.local_only  # tests/cluster/test_lifecycle.py resumes jobs with and without a driver.
def test_resuming_is_a_new_attempt_that_costs_no_retry(site):
    command = "echo up; case $OARLOCK_ATTEMPT in 1) sleep 600;; 2) exit 1;; esac"
    job = site.submit(command, master=1, worker=1, run={"retry": 1})
    site.until_up()
    status = job.suspend()
    assert (status.state, set(states(status).values())) == (State.SUSPENDED, {"STOPPED"})
    assert job.why().hint == "oarlock resume job"
    job.resume()
    status = job.wait(timeout=PATIENCE)
    assert (status.attempt, status.failed_attempts) == (3, 1)
    for verb in (job.suspend, job.resume):
        with pytest.raises(JobStateError, match="SUCCEEDED"):
            verb()


def test_a_job_may_be_created_suspended_and_stopped_unstarted(site):
    job = site.submit("true", run={"suspend": True})
    assert (job.get().state, job.get().attempt) == (State.SUSPENDED, 0)
    assert job.stop().state is State.STOPPED
    assert site.lines() == []


@pytest.mark.local_only  # test_reruns.py and test_provenance.py have snapshots in the cluster.
def test_code_is_a_snapshot_and_rerun_uses_it_again(site):
    code = write_files("project", {"main.sh": "echo first; ls; touch litter", ".gitignore": "*.bin", "big.bin": ""})
    job = site.submit("sh main.sh", code="project", run={"suspend": True})
    (code / "main.sh").write_text("echo second")
    job.resume()
    job.wait(timeout=PATIENCE)
    again = job.rerun()
    again.wait(timeout=PATIENCE)
    assert site.lines() == site.lines(name="job-2") == ["first", "main.sh"]
    assert not (code / "litter").exists()
    assert again.rerun().name == "job-3"
    assert job.rerun(replace=True).wait(timeout=PATIENCE).name == "job"


def test_cp_copies_files_and_folders_from_the_output_folder(site):
    site.run('cd "$OARLOCK_OUTPUT_DIR"; mkdir "a b"; echo 1 > "a b/x"; echo 2 > model; ln -s model latest')
    assert site.client.cp("job", "model").read_text() == "2\n"
    assert site.client.cp("job", "model", "new/") == Path("new/model")
    assert (site.client.cp("job", "a b", "renamed") / "x").read_text() == "1\n"
    for _ in range(2):
        site.client.cp("job", destination="all")
    assert sorted(file.name for file in Path("all").rglob("*")) == ["a b", "latest", "model", "x"]
    with pytest.raises(OarlockError, match=r"'modle' is not in .* a b, latest and model"):
        site.client.cp("job", "modle")
    with pytest.raises(InvalidInputError, match="outside"):
        site.client.cp("job", "../environ")
    with pytest.raises(InvalidInputError, match="a folder onto the file model"):
        site.client.cp("job", destination="model")


@pytest.mark.local_only  # tests/cluster/test_lifecycle.py deletes running jobs.
def test_delete_stops_a_running_job_and_frees_its_name(site):
    job = site.submit(FOREVER)
    site.until_up()
    job.delete()
    assert site.client.list() == []
    assert site.run("true").state is State.SUCCEEDED


def test_a_wait_learns_that_its_job_was_deleted(site):
    job = site.submit("true", run={"suspend": True})
    once = [job.delete]
    with pytest.raises(JobNotFoundError, match="was deleted"):
        job.wait(timeout=PATIENCE, progress=lambda _: once and once.pop()())


def test_prune_takes_only_jobs_that_finished_long_enough_ago(site):
    site.run("true", name="done")
    site.submit(FOREVER, name="running")
    site.submit("true", name="suspended", run={"suspend": True})
    assert site.client.prune("1h") == []
    assert [status.name for status in site.client.prune(0, dry_run=True)] == ["done"]
    assert [status.name for status in site.client.prune(0)] == ["done"]
    assert {status.name for status in site.client.list()} == {"running", "suspended"}


def test_a_ttl_removes_a_job_once_it_has_finished(site):
    site.run("true", name="kept", run={"ttl_after_finished": "1h"})
    site.submit(FOREVER, name="running", run={"ttl_after_finished": "1s"})
    site.submit("true", run={"ttl_after_finished": "1s"})
    eventually(lambda: {status.name for status in site.client.list()} == {"kept", "running"})


def test_attach_runs_beside_a_replica_with_its_variables(site):
    write_files("project", {"file": "shipped\n"})
    site.submit(FOREVER, master=1, worker=1, code="project")
    site.until_up()
    done = oarlock("attach", "job", "-i", "worker-0", "echo $RANK; cat file -; exit 7", input="typed\n", code=7)
    assert done.stdout == "1\nshipped\ntyped\n"
    site.client.stop("job")
    assert "not running" in oarlock("attach", "job", code=1).stderr


def test_requirements_are_installed_for_the_job_alone(site):
    write_wheel("project/tiny-1.0-py3-none-any.whl")
    write_files("project", {"needs.txt": "--no-index\n./tiny-1.0-py3-none-any.whl\npip\n"})
    fields = {"code": "project", "requirements": "project/needs.txt", "pod": Pod(run_as_user=1234)}
    site.run("python -c 'import tiny; tiny.main()' && tiny", **fields)
    assert site.lines() == ["tiny ran", "tiny ran"]
    assert not find_spec("tiny")
    write_files("project", {"needs.txt": "--no-index\nno-such-package\n"})
    failure = site.run("true", name="broken", **fields).failure
    assert failure.cause is Cause.SETUP
    assert "no-such-package" in " ".join(failure.last_lines)


def write_wheel(file):
    Path(file).parent.mkdir()
    with zipfile.ZipFile(file, "w") as wheel:
        wheel.writestr("tiny.py", "def main():\n    print('tiny ran')\n")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.0.dist-info/entry_points.txt", "[console_scripts]\ntiny = tiny:main\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")


def test_doctor_finds_what_a_job_needs(site):
    essential = [check for check in site.client.doctor() if check.essential]
    assert essential
    assert all(check.ok for check in essential)


def test_commands_and_values_reach_the_process_unchanged(site):
    text = """it's "quoted" $(touch x) $(VALUE) $$ $$(PATH) $HOME `id` {"a": [1]} \\ %s\nsecond line é"""
    program = "import os, sys; print(ascii(sys.argv[1:])); print(ascii(os.environ['VALUE']))"
    site.run(["python", "-c", program, text, ""], env={"VALUE": text})
    assert site.lines() == [ascii([text, ""]), ascii(text)]
