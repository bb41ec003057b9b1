"""Oarlock installed as users install it, far from the checkout."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support import ROOT, git

pytestmark = pytest.mark.slow


def wheel():
    subprocess.run([sys.executable, "-m", "build", "--outdir", "dist", ROOT], check=True, capture_output=True)
    return next(Path("dist").glob("*.whl"))


def git_url():
    """A repository of the working tree as it is now."""
    git(".", "init", "--bare", "oarlock.git")
    for arguments in (["add", "--all"], ["commit", "-m", "Copy"]):
        git(ROOT, f"--git-dir={Path('oarlock.git').absolute()}", "--work-tree=.", *arguments)
    return f"git+{Path('oarlock.git').absolute().as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_oarlock_runs_a_job(local, source):
    venv.create("env", with_pip=True)
    subprocess.run(["env/bin/pip", "install", "--quiet", source()], check=True)
    Path("job.yaml").write_text(
        "version: 1\nkind: jaxjob\ncode: code\nroles: {worker: {replicas: 2}}\ncommand: cat file"
    )
    Path("code").mkdir()
    Path("code/file").write_text("hello\n")
    environment = os.environ | {"PATH": os.defpath, "PYTHONPATH": ""}
    output = subprocess.check_output(
        ["env/bin/oarlock", "submit", "-f", "job.yaml", "--follow"], text=True, env=environment
    )
    assert sorted(output.splitlines()) == ["[worker-0] hello", "[worker-1] hello"]
    assert list(Path("env").glob("lib/*/site-packages/oarlock/py.typed"))
    assert list(Path("env").glob("lib/*/site-packages/oarlock/server/static/pages/job.js"))
    assert "pip install" in subprocess.run(["env/bin/oarlock", "server"], capture_output=True, text=True).stderr
