import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oarlock.backends.code import code_files
from tests.support import git, write_files

FILES = dict.fromkeys(["a.py", "a.log", "keep.log", "data/x.csv", "data/keep.log", "src/data/y", "src/b c.py"], "")
PATTERNS = [
    "*.log",
    "!keep.log",
    "data",
    "/data/",
    "data/*",
    "!data/keep.log",
    "src/**/y",
    "b c.py",
    "# a.py",
    "!",
    "a.p[y]",
]


def names(folder):
    return {str(file) for file in code_files(Path(folder).absolute())}


@settings(max_examples=60)
@given(*[st.lists(st.sampled_from(PATTERNS), max_size=4).map("\n".join)] * 2)
def test_outside_a_repository_the_same_files_are_kept_as_git_would_keep(top, nested):
    with tempfile.TemporaryDirectory() as folder:
        write_files(folder, FILES | {".gitignore": top, "src/.gitignore": nested})
        without_git = names(folder)
        git(folder, "init")
        git(folder, "add", ".")
        assert without_git == set(git(folder, "ls-files").splitlines())


@pytest.mark.parametrize("repository", [False, True])
def test_oarlockignore_leaves_out_more_however_it_was_saved(repository):
    write_files(".", FILES | {".oarlockignore": "\ufeffdata/\r\n*.log\r\n.oarlockignore\r\n"})
    if repository:
        git(".", "init")
    assert names(".") == {"a.py", "src/b c.py"}


def test_in_a_repository_git_decides():
    write_files(".", {"app/new": "", "app/forced.log": "", "app/a.log": "", "app/gone": "", "app/lib/inner": ""})
    write_files(".", {".gitignore": "*.log\nbuild", "build/out": ""})
    git(".", "init")
    git("app/lib", "init")
    git(".", "add", "--force", "app/forced.log", "app/gone")
    Path("app/gone").unlink()
    assert names("app") == {"new", "forced.log", "lib/inner"}
    assert names("build") == {"out"}
