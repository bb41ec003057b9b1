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


def test_no_backend_names_a_framework():
    """The layers keep them from importing one. This finds one that is spelt out."""
    names = {framework.kind.removesuffix("job") for framework in FRAMEWORKS} - {"evaluate"} | {"tensorflow", "torch"}
    files = {*ROOT.glob("src/oarlock/backends/**/*.py"), *ROOT.glob("src/oarlock/backends/**/*.sh")}
    naming = [file.name for file in files if re.search(rf"(?i)\b({'|'.join(names)})(job)?\b", file.read_text())]
    assert naming == ["programs.py"]  # In the path of a file that it ships.
