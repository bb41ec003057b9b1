"""The model registry, on both backends."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import pytest

from oarlock import (
    BackendError,
    Evaluation,
    InvalidInputError,
    JobStateError,
    ModelNotFoundError,
    Pipeline,
    Register,
    State,
    Step,
)
from tests.serving import add_version
from tests.support import PATIENCE, eventually, write_files

SAVE = 'echo "loss: 0.5"; echo "loss: 0.25"; echo weights > "$OARLOCK_OUTPUT_DIR/model.txt"'
SCORE = 'echo "{\\"length\\": $(wc -c < "$MODEL_PATH")}" > "$METRICS_PATH"'


def trainer(site, command=SAVE, source="model.txt", **fields):
    fields = {"labels": {"modelName": "m"}, "annotations": {"modelSource": source}, **fields}
    return site.submit(command, kind="job", **fields)


def test_a_job_gives_a_version_once_it_has_succeeded_and_the_version_outlives_it(site, tmp_path):
    gate, models = site.shared_folder(tmp_path) / "go", site.client.models
    gate.parent.mkdir(parents=True, exist_ok=True)
    command = f'{SAVE}; echo up; until [ -e "{gate}" ]; do sleep 0.1; done # --token hunter2'
    trainer(site, command, env={"RATE": "0.1", "API_KEY": "hunter2"})
    site.until_up()
    with pytest.raises(ModelNotFoundError, match="Job job is RUNNING, and gives a version only if it succeeds"):
        models.version("m:1")
    gate.touch()
    site.until_state(State.SUCCEEDED)

    site.client.delete("job", purge=True)  # No client has waited for it, or read the registry since.

    (version,) = models.get("m").versions
    origin = version.lineage
    assert (version.reference, version.source, version.files.size) == ("m:1", "job:model.txt", 8)
    assert (origin.job, origin.metrics, origin.settings["env"]["RATE"]) == ("job", {"loss": 0.25}, "0.1")
    assert origin.command.startswith('echo "loss: 0.5"')
    assert "hunter2" not in repr(version)
    assert models.download("m", "copy").read_text() == models.download("m", "copy").read_text() == "weights\n"
    Path("copy/model.txt").write_text("mine")
    with pytest.raises(InvalidInputError, match=r"would replace copy/model.txt"):
        models.download("m", "copy")
    assert [(each.name, each.read_text()) for each in Path("copy").iterdir()] == [("model.txt", "mine")]

    evaluation = Evaluation(model_name="m", model_version="@latest")
    assert site.run(SCORE, kind="evaluatejob", name="test", evaluation=evaluation).state is State.SUCCEEDED
    site.client.delete("test")
    assert [(each.job, each.values) for each in models.version("m:1").evaluations] == [("test", {"length": 8})]


def test_a_job_that_fails_or_saves_nothing_gives_no_version_and_says_so(site):
    trainer(site, f"{SAVE}; exit 1", name="fails").wait(timeout=PATIENCE, check=False)
    with pytest.raises(ModelNotFoundError, match="Job fails is FAILED"):
        site.client.models.get("m")
    status = trainer(site, source="modle.txt", name="typo").wait(timeout=PATIENCE)
    assert "'modle.txt' is not in the job's output folder" in status.annotations["modelError"]
    assert "Its model is not registered: 'modle.txt' is not in" in str(site.client.why("typo"))
    with pytest.raises(ModelNotFoundError, match=r"Job typo gave no version: 'modle.txt' is not in"):
        site.client.models.get("m")
    assert site.client.models.list() == site.model_folders() == []


def test_clients_that_read_at_once_make_one_version_of_a_jobs_model(site):
    trainer(site)
    site.until_state(State.SUCCEEDED)
    assert site.client.output_files("job") == ["model.txt"]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: [each.number for each in site.client.models.get("m").versions], range(3)))
    assert found == [[1]] * 3
    assert site.client.get("job").labels["modelVersion"] == "1"
    assert len(site.model_folders()) == 1


def test_a_folder_is_kept_whole_with_its_digest_and_never_changes(site):
    files = {"config.json": "{}", "shards/one é.bin": "1" * 3_000_000, ".hidden": ""}
    folder, models, seen = write_files("model", files), site.client.models, []
    Path("elsewhere").write_text("linked")
    (folder / "link").symlink_to("../elsewhere")

    version = models.create("Big_One.v2", from_path=folder, progress=lambda *counts: seen.append(counts))
    (folder / "config.json").write_text("changed")

    copy = models.download("Big_One.v2:1", "copy")
    assert {str(file.relative_to(copy)): file.read_text() for file in copy.rglob("*") if file.is_file()} == files | {
        "link": "linked"
    }
    assert (version.files.count, seen[-1]) == (4, (3_000_008, 3_000_008))
    contents = sorted((files | {"link": "linked"}).items())
    listing = "".join(f"{name}\0{sha256(text.encode()).hexdigest()}\n" for name, text in contents)
    assert version.files.digest == f"sha256:{sha256(listing.encode()).hexdigest()}"

    (stored,) = site.model_folders()
    assert not (stored / "link").stat().st_mode & 0o222
    (stored / "link").chmod(0o644)
    (stored / "link").write_text("tampered")
    with pytest.raises(BackendError, match="were changed after it was registered"):
        models.download("Big_One.v2", "second")
    assert not list(Path("second").iterdir())


def test_numbers_are_distinct_and_never_used_again(site):
    models = site.client.models
    with ThreadPoolExecutor(8) as pool:
        numbers = list(pool.map(lambda at: models.create("m", source=f"s3://bucket/{at}").number, range(16)))
    assert sorted(numbers) == list(range(1, 17))
    assert len({each.source for each in models.get("m").versions}) == 16
    models.delete("m", 16)
    assert models.create("m").number == 17
    models.delete("m")
    assert models.list() == []
    assert models.create("m").number == 18
    assert models.create("M").number == 1


def test_an_alias_moves_and_guards_its_version(site):
    models = site.client.models
    add_version(site, "2", alias="champion")
    models.create("scale", source="pvc://work/2", tags={"acc": "0.9", "draft": ""})
    with pytest.raises(JobStateError, match=r"scale:1 is scale@champion. Move or remove the alias, or add --force"):
        models.delete("scale")

    moved = models.update_version("scale:2", aliases=["champion"], tags={"draft": None})
    assert (moved.aliases, moved.tags) == (("champion",), {"createdBy": "oarlock", "acc": "0.9"})
    models.delete("scale", 1)
    assert site.model_folders() == []
    models.delete("scale", "champion", force=True)
    assert (models.get("scale").aliases, models.get("scale").versions) == ({}, ())


def test_a_create_that_is_killed_leaves_no_half_version(site):
    with Path("large").open("wb") as file:
        file.truncate(2**31)
    command = [sys.executable, "-m", "oarlock", "model", "create", "--name", "m", "--from", "large"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as creating:
        eventually(lambda: any((folder / "large").exists() for folder in site.model_folders()), every=0.002)
        creating.kill()
    assert site.client.models.list() == []
    assert add_version(site, "2", "m").number == 1
    eventually(lambda: [os.listdir(folder) for folder in site.model_folders()] == [["factor.txt"]])  # noqa: PTH208


@pytest.mark.parametrize(
    ("bound", "registers"), [("length>=8", True), pytest.param("length>=9", False, marks=pytest.mark.local_only)]
)
def test_a_pipeline_registers_its_model_behind_a_gate(site, bound, registers):
    def job(command=None, kind="job", **fields):
        return site.job(command, kind=kind, name=None, **fields)

    gate = Evaluation(model_name="m", model_job="train", model_path="model.txt", require=[bound])
    steps = {
        "train": Step(job(SAVE)),
        "test": Step(job(SCORE, "evaluatejob", evaluation=gate), ["train"]),
        "keep": Step(job(), ["test"], Register(alias="champion")),
    }
    site.client.pipelines.run(Pipeline(name="weekly", steps=steps))
    status = site.client.pipelines.wait("weekly", timeout=PATIENCE, check=False)
    assert (status.state is State.SUCCEEDED) == registers, status
    site.client.pipelines.delete("weekly", purge=True)

    assert [model.aliases for model in site.client.models.list()] == [{"champion": 1}] * registers
    if registers:
        version = site.client.models.version("m@champion")
        assert (version.lineage.job, version.lineage.metrics) == ("weekly-train", {"loss": 0.25})
        assert [(each.job, each.values) for each in version.evaluations] == [("weekly-test", {"length": 8})]
        assert site.client.models.download("m@champion").read_text() == "weights\n"
