import os
import random
import shutil
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oarlock import InvalidJobError
from oarlock.backends.code import code_files
from oarlock.backends.kubernetes.render import archive
from tests.support import git, quiet, write_files

FILES = dict.fromkeys(["a.py", "a.log", "keep.log", "data/x.csv", "data/keep.log", "src/data/y", "src/b c.py"], "")
PATTERNS = [
    "*.log",
    "!keep.log",
    "data",
    "/data/",
    "data/*",
    "!data/keep.log",
    "src/**/y",
    "***/y",
    "b c.py",
    "# a.py",
    "!",
    "a.p[y]",
]


def names(folder):
    return set(code_files(Path(folder).absolute()))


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


def test_a_long_row_of_stars_is_matched_at_once():
    rules = f"{'*' * 60}.log\nsrc/***/y\n.oarlockignore"
    write_files(".", {".oarlockignore": rules, "prepare_training_data.py": "", "a.log": "", "src/a/b/y": ""})
    assert names(".") == {"prepare_training_data.py"}


def test_in_a_repository_git_decides():
    write_files(".", {"app/new": "", "app/forced.log": "", "app/a.log": "", "app/gone": "", "app/lib/inner": ""})
    write_files(".", {".gitignore": "*.log\nbuild", "build/out": ""})
    git(".", "init")
    git("app/lib", "init")
    git(".", "add", "--force", "app/forced.log", "app/gone")
    Path("app/gone").unlink()
    assert names("app") == {"new", "forced.log", "lib/inner"}
    assert names("build") == {"out"}


@given(
    st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1, max_size=120),
    st.integers(0, 0o107777),
    st.integers(0, 2**34),
    st.integers(-1, 2**34),
)
def test_a_header_is_the_one_that_tarfile_writes(name, mode, size, mtime):
    entry = tarfile.TarInfo(name)
    entry.mode, entry.size, entry.mtime = mode, size, mtime
    assert archive.file_header(name, mode, size, mtime) == entry.tobuf(tarfile.GNU_FORMAT)


def test_an_archive_gives_back_files_of_every_size_and_name():
    files = {f"{'deep/' * (size % 30)}{size}": "x" * size for size in (0, 1, 511, 512, 513, 2**16, 2**16 + 1)}
    with archive.unpacked(archive.pack(write_files("code", files), quiet).content) as found:
        assert {name: file.open().read().decode() for name, file in found.items()} == files


def test_too_much_code_is_refused_before_the_rest_is_read():
    write_files("code", {"a": "", "b": ""})
    Path("code/a").write_bytes(random.Random(0).randbytes(archive.MAX_CODE + 2**17))
    os.truncate("code/b", 2**40)  # Packing this would take hours.
    notices = []
    with pytest.raises(InvalidJobError, match=r"over 8Mi compressed. It has 2 files, and the largest are 'b' \(1Ti\)"):
        archive.pack(Path("code"), notices.append)
    assert "includes 'b' (1Ti)" in notices[0]


def test_a_file_that_goes_while_the_code_is_packed_is_left_out(monkeypatch):
    listed = code_files(write_files("code", {"a": "a", "scratch/b": "b"}))
    monkeypatch.setattr(archive, "code_files", lambda _: listed)
    shutil.rmtree("code/scratch")
    packed = archive.pack(Path("code"), quiet)
    with archive.unpacked(packed.content) as found:
        assert (list(found), packed.record.files) == (["a"], 1)


def test_a_file_that_changes_while_it_is_packed_is_refused(monkeypatch):
    listed = code_files(write_files("code", {"log": "a"}))
    monkeypatch.setattr(archive, "code_files", lambda _: listed)
    Path("code/log").write_text("ab")
    with pytest.raises(InvalidJobError, match="'log' changed while it was packed"):
        archive.pack(Path("code"), quiet)
