"""What Oarlock stores in a cluster, and what it ships there."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import BackendError, Cause, State
from oarlock.backends.kubernetes.render import runtime_files
from oarlock.core.blame import blame
from oarlock.core.job_state import Phase
from oarlock.core.reasons import Code, Reason
from oarlock.core.records import encode
from oarlock.runtime.kubernetes import history
from oarlock.runtime.kubernetes.records import (
    AttemptBlame,
    Layout,
    PodRun,
    Progress,
    RoleLayout,
    layout_of,
    progress_of,
)
from tests.support import ROOT, write_files

TIMES, NAMES = st.none() | st.floats(0, 2e9), st.text(min_size=1, max_size=5)
CAUSES = st.none() | st.sampled_from(Cause)
RUNS = st.builds(PodRun, NAMES, st.integers(), st.integers(), state=..., cause=CAUSES, ended_at=TIMES, tail=st.text())
PROGRESS = st.builds(
    Progress,
    phase=st.sampled_from(Phase),
    verdict=st.none() | st.sampled_from(State),
    cause=CAUSES,
    retry_at=TIMES,
    due=st.dictionaries(NAMES, st.floats(0, 2e9), max_size=2),
    failed_attempts=st.lists(st.integers(), max_size=2),
    ended_runs=st.lists(RUNS, max_size=2),
    obstacle=st.none() | st.builds(Reason, st.sampled_from(Code), st.dictionaries(NAMES, NAMES, max_size=2)),
)
KEYS = st.sampled_from(
    [
        "version",
        "id",
        "kind",
        "via",
        "roles",
        "container",
        "gone",
        "verdict",
        "cause",
        "phase",
        "obstacle",
        "code",
        "role",
        "index",
    ]
)
JSON = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from(["", "a", "FAILED"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=6),
)


def root(**annotations):
    notes = {f"oarlock/{key}": text for key, text in annotations.items()}
    return {"kind": "Job", "metadata": {"name": "job", "annotations": notes}}


@given(PROGRESS)
def test_progress_reads_back(progress):
    assert progress_of(root(progress=encode(progress))) == progress


@given(JSON.map(json.dumps) | st.text(max_size=5))
def test_any_annotation_gives_a_record_or_our_error(text):
    for read, kind in ((layout_of, Layout), (progress_of, Progress)):
        try:
            assert isinstance(read(root(layout=text, progress=text)), kind)
        except BackendError as error:
            assert "damaged" in str(error) or "newer Oarlock" in str(error)


def test_a_layout_of_the_first_release_keeps_its_meaning():
    stored = {"id": "a", "kind": "tfjob", "via": "driver", "container": "c", "tensorboard": True, "version": 1}
    layout = layout_of(root(layout=json.dumps(stored | {"roles": [["ps", 2, 1, True, "Always", False]]})))
    role = RoleLayout(name="ps", replicas=2, gpus=1, serves=True, restart_policy="Always", wrapped=False)
    assert (layout.mode, layout.roles, layout.services) == ("driver", [role], {"tensorboard": 6006})
    assert json.loads(encode(layout))["roles"] == [["ps", 2, 1, True, "Always", False]]


def test_remembering_deleted_runs_leaves_what_an_older_driver_needs():
    run = PodRun("worker", 0, 1, state=State.STOPPED, pod="a", exit_code=143, ended_at=5)
    old = root(progress='{"attempt":1,"created":2}')
    old["metadata"]["resourceVersion"] = "1"
    patch = history.history_patch(old, Progress(ended_runs=[run]))
    stored = json.loads(patch["metadata"]["annotations"]["oarlock/progress"])
    assert (stored["created"], stored["gone"][0]["code"], stored["gone"][0]["ended"]) == (2, 143, 5)


@pytest.mark.parametrize("letter", ["x", "\N{FIRE}"])
def test_progress_fits_an_annotation_however_much_has_failed(letter):
    run = PodRun("worker", 0, 3, state=State.FAILED, tail=letter * 4096, detail=letter * 999, node="n" * 63, ended_at=1)
    runs = [replace(run, index=index, pod=f"{'p' * 70}{index}") for index in range(10_000)]
    progress = Progress(ended_runs=history.with_runs([], runs), outcomes={"worker": "F" * 10_000})
    for attempt in range(20):
        found = blame([run], lambda _: [letter * 999] * 20)
        found = found._replace(casualties=tuple(each.name for each in runs))
        progress.blames = history.with_blame(progress.blames, AttemptBlame(attempt, found))
    assert (progress.ended_runs[0].index, progress.blames[-1].attempt) == (0, 19)
    assert len(encode(progress)) < 240_000


def test_core_and_runtime_are_shipped_whole_and_need_only_the_standard_library():
    code, items = runtime_files.code(), runtime_files.volume_source("id")["configMap"]["items"]
    write_files(".", {item["path"]: code[item["key"]] for item in items})
    modules = [item["path"].removesuffix(".py").replace("/", ".") for item in items]
    assert {"oarlock.core.lifecycle", "oarlock.runtime.driver.runner", "oarlock.runtime.kubernetes.api"} <= set(modules)
    subprocess.run([sys.executable, "-S", "-E", "-c", f"import {', '.join(modules)}"], check=True)
    assert sum(map(len, code.values())) < 800_000  # Their ConfigMap holds 1 MiB.


@pytest.mark.parametrize("word", [".via", ".mode ==", '"indexed"', "ensorboard", "ensorBoard"])
def test_only_its_own_place_knows_a_run_mode_or_a_service(word):
    files = (file for file in ROOT.glob("src/oarlock/backends/kubernetes/**/*.py") if file.parent.name != "modes")
    assert [file.name for file in files if word in file.read_text().replace("--tensorboard", "")] == []
