"""What becomes of a job's output folder in a cluster, and what the user is told of that."""

import pytest

from oarlock import BackendError, Client, InvalidJobError, JobStateError, Pod, State
from tests.support import FOREVER, PATIENCE, oarlock, quiet

pytestmark = pytest.mark.cluster

SAVE = 'echo 1 >"$OARLOCK_OUTPUT_DIR/model.pt"'


@pytest.mark.parametrize("ending", ["true", "echo 'ValueError: bad batch'; exit 3"])
def test_output_without_a_claim_is_said_to_be_lost_at_the_start_and_the_end(cluster, ending):
    status = cluster.run(f"{SAVE}; {ending}", storage=None)
    assert any("lost when its pods end. --storage CLAIM keeps it." in notice for notice in cluster.notices)
    assert "such as model.pt, was lost with its pod" in oarlock("wait", "job", code=None).stderr
    assert not status.failure or status.failure.last_lines == ("ValueError: bad batch",)
    with pytest.raises(JobStateError, match="had no --storage"):
        cluster.client.rerun("job", keep_output=True)


def test_a_job_that_writes_nothing_is_told_nothing(cluster):
    cluster.run("true", storage=None)
    assert (cluster.notices, cluster.client.why("job").details) == ([], ())


def test_a_user_with_edit_alone_continues_and_purges_as_the_jobs_own_user(cluster):
    client = Client(kubeconfig=cluster.write_kubeconfig({"token": cluster.token_for("edit")}, "edit"), notify=quiet)
    command = 'cd "$OARLOCK_OUTPUT_DIR" && mkdir -p kept && echo x >>kept/count && wc -l <kept/count'
    first = client.submit(cluster.job(command, pod=Pod(run_as_user=1234)))
    first.wait(timeout=PATIENCE)
    with pytest.raises(InvalidJobError, match="storage: must stay work"):
        first.rerun(keep_output=True, changes={"storage": "other"})
    second = first.rerun(keep_output=True)
    uid = second.wait(timeout=PATIENCE).uid
    assert cluster.lines(name="job-2") == ["2"]
    first.delete(purge=True)
    assert [folder.name for folder in (cluster.volume / "oarlock").iterdir()] == [uid]
    second.delete()
    assert (cluster.volume / "oarlock" / uid / "output/kept/count").read_text() == "x\nx\n"


def test_a_running_job_is_stopped_before_its_folder_is_purged(cluster):
    job = cluster.submit(f"trap '{SAVE}; exit' TERM; {FOREVER} & wait")
    cluster.until_up()
    job.delete(purge=True)
    assert (list((cluster.volume / "oarlock").iterdir()), cluster.objects()) == ([], [])


def test_a_purge_that_fails_leaves_the_job_so_that_it_can_be_tried_again(cluster, monkeypatch):
    job = cluster.submit("true", run={"suspend": True})
    monkeypatch.setenv("OARLOCK_HELPER_IMAGE", "test.local/absent:1")
    said = oarlock("delete", "job", "--purge", code=1).stderr
    assert "Check OARLOCK_HELPER_IMAGE. Job job is not deleted. Try again, or leave out --purge" in said
    assert job.get().state is State.STOPPED


def test_a_claim_that_does_not_exist_has_nothing_to_purge(cluster):
    cluster.submit("true", storage="absent").delete(purge=True)
    assert "There is no claim absent, so there is nothing to purge." in cluster.notices
    assert cluster.client.list() == []


def test_a_rerun_that_cannot_be_created_leaves_no_copy(cluster):
    uid = cluster.run(SAVE).uid
    cluster.create_quota("few", {"count/secrets": 1})
    with pytest.raises(BackendError, match="quota"):
        cluster.client.rerun("job", keep_output=True)
    assert [folder.name for folder in (cluster.volume / "oarlock").iterdir()] == [uid]
