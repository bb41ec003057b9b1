import logging
import re
import subprocess
import sys

import pytest

import oarlock
from oarlock.frameworks import FRAMEWORKS
from tests.support import ROOT


def test_every_public_name_exists_and_every_error_is_of_one_family():
    public = [getattr(oarlock, name) for name in oarlock.__all__]
    errors = [each for each in public if isinstance(each, type) and issubclass(each, Exception)]
    assert len(errors) > 1
    assert all(issubclass(error, oarlock.OarlockError) for error in errors)
    assert not hasattr(oarlock, "make_plan")


def test_notices_go_to_the_logger_by_default(caplog):
    oarlock.Client().dry_run(oarlock.Job(kind="jaxjob", command="true", image="x"))
    assert caplog.record_tuples == [("oarlock", logging.WARNING, "A local run does not use the job's image.")]


def test_an_unknown_backend_is_refused():
    with pytest.raises(oarlock.InvalidInputError, match="Did you mean 'local'"):
        oarlock.Client("locl")


@pytest.mark.parametrize("command", ["list", "--help"])
def test_quick_commands_import_no_heavy_library(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "oarlock", command], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"yaml", "rich", "psutil", "pathspec"}


FRAMEWORK_WORDS = {framework.kind.removesuffix("job") for framework in FRAMEWORKS} - {"evaluate", ""}
FRAMEWORK_WORDS -= {"volcano"}  # It is also a scheduler, which --gang knows.
FRAMEWORK_WORDS |= {"tensorflow", "torch", "torchrun", "xgb", "dmlc", "mpirun", "pyspark"}


def frameworks_named(text):
    """Return the frameworks in the text, even as parts of names such as SPARK_HOME, is_mpi or PyTorchJob."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", text) + re.findall("[A-Za-z]+", text)
    return {word.lower().removesuffix("job") for word in words} & FRAMEWORK_WORDS


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("os.environ['SPARK_HOME']", {"spark"}),
        ("def is_mpi(job)", {"mpi"}),
        ("SparkApplication", {"spark"}),
        ("kind == 'tfjob' or TF_CONFIG", {"tf"}),
        ("XGBoostJob", {"xgboost"}),
        ("re.compile(printf)", set()),
    ],
)
def test_a_framework_is_found_inside_a_name(text, named):
    assert frameworks_named(text) == named


def test_no_backend_names_a_framework():
    """The layers keep a backend from importing a framework. This test finds one that is spelt out."""
    files = [file for file in ROOT.glob("src/oarlock/backends/**/*") if file.suffix in (".py", ".sh")]
    assert {"local", "kubernetes"} <= {file.parent.name for file in files}
    lines = ((file.name, line) for file in files for line in file.read_text().splitlines())
    assert [(name, line) for name, line in lines if frameworks_named(line)] == []
