"""What a job ran is recorded, shown and compared."""

import hashlib
import importlib.metadata
import platform

import pytest

from tests.support import PATIENCE, eventually, git, oarlock, oarlock_json, write_files

MAIN = "import os\nprint(f\"loss={os.environ['LOSS']}\")\n"


def repository(files):
    folder = write_files("project", files)
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "First")
    return folder, git(folder, "rev-parse", "HEAD")


def test_the_command_commit_snapshot_and_packages_are_recorded(site):
    folder, commit = repository({"main.py": MAIN, ".gitignore": "data\n"})
    write_files(folder, {"data/big": "x"})
    site.run("python main.py --api-key hunter2", code="project", env={"LOSS": "2"}, master=1, worker=1)
    assert "--code ships 2 files, under 1Ki. It leaves out data/." in site.notices

    ran = oarlock_json("get", "job")["provenance"]
    assert (ran["command"], ran["commit"], ran["dirty"]) == ("python main.py --api-key ***", commit, False)
    hashes = {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in (".gitignore", "main.py")}
    listing = "".join(f"{name}\0{each}\n" for name, each in hashes.items())
    assert ran["snapshotDigest"] == f"sha256:{hashlib.sha256(listing.encode()).hexdigest()}"
    assert (ran["python"], ran["packages"]["pyyaml"]) == (
        platform.python_version(),
        importlib.metadata.version("pyyaml"),
    )
    shown = oarlock("get", "job").stdout
    assert commit[:12] in shown and "hunter2" not in shown
    assert site.lines() == site.lines(tail=1) == ["loss=2"]


def test_diff_shows_settings_code_packages_and_metrics(site):
    folder, _ = repository({"main.py": MAIN, "same": "", "gone": "1\n", "weights": "\0a"})
    first = site.submit("python main.py", name="a", code="project", env={"LOSS": "0.998952", "API_TOKEN": "one"})
    (folder / "gone").unlink()
    write_files(folder, {"main.py": MAIN + "# \x1b[2J\n", "weights": "\0b", "lib/toy-1.2.dist-info/METADATA": ""})
    command = "python -c pass && PYTHONPATH=$PYTHONPATH:lib python main.py"  # The later Python counts.
    site.run(command, name="b", code="project", env={"LOSS": "0.998954", "API_TOKEN": "two"})
    first.wait(timeout=PATIENCE)

    diff = site.client.diff("a", "b")
    assert {each.name: (each.first, each.second) for each in diff.settings} == {
        "command": ("python main.py", command),
        "env.LOSS": ("0.998952", "0.998954"),
        "env.API_TOKEN": ("***", "***"),
    }
    assert [each.name for each in diff.versions] == ["dirty", "snapshot"]
    assert [(each.name, each.first, each.second) for each in diff.packages] == [("toy", None, "1.2")]
    assert [(each.path, each.change, bool(each.patch)) for each in diff.files] == [
        ("gone", "removed", True),
        ("lib/toy-1.2.dist-info/METADATA", "added", False),
        ("main.py", "changed", True),
        ("weights", "changed", False),
    ]
    shown = oarlock("diff", "a", "b").stdout
    assert "loss        0.998952  0.998954" in shown and "--- a/main.py\n+++ b/main.py" in shown and "\x1b" not in shown
    assert oarlock("diff", "a", "a").stdout == "Nothing differs.\n"


def test_why_names_a_missing_file_that_the_snapshot_left_out(site):
    write_files("project", {"main.py": "open('data/train.csv')", ".gitignore": "data/\n", "data/train.csv": ""})
    status = site.run("python main.py", code="project")
    assert status.failure.last_lines[-1].startswith("FileNotFoundError")
    assert "data/ was in the code folder, but --code left it out." in site.client.why("job").details


def test_nobody_is_advised_to_ship_a_file_of_secrets(local):
    write_files("project", {".gitignore": ".env\n", ".env": ""})
    local.run("cat .env", code="project")
    assert "keep it ignored, and pass each variable on with -e NAME" in local.client.why("job").hint


@pytest.mark.cluster
@pytest.mark.parametrize("via", ["jobs", "driver"])
def test_packages_and_the_images_digest_outlast_the_pods(cluster, via):
    cluster.run("python -c pass", via=via, storage=None)
    (pod,) = cluster.objects("pods", "oarlock/part=replica")
    cluster.kubectl("delete", "pods", "--all")
    ran = cluster.client.provenance("job")
    assert (
        ran.image_digest.startswith("sha256:") and ran.image_digest in pod["status"]["containerStatuses"][0]["imageID"]
    )
    assert "pyyaml" in ran.packages


@pytest.mark.cluster
def test_a_running_job_tells_its_packages_and_a_claim_keeps_them(cluster):
    command = ["python", "-c", "import time; time.sleep(600)"]
    job, unseen = cluster.submit(command), cluster.submit(command, name="unseen")
    assert "pyyaml" in eventually(lambda: job.provenance().packages)
    eventually(lambda: list(cluster.volume.glob("oarlock/unseen-*/logs/*/*.packages")))
    cluster.kubectl("delete", "pods", "-l", "oarlock/job=unseen")
    assert not unseen.provenance().packages
    assert not any("packages" in line for line in cluster.client.diff("job", "unseen").unknown)
    assert "pyyaml" in unseen.provenance().packages
