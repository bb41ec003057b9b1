"""The rules behind what a job ran, and behind what it was not given."""

import os
import stat
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import Cause, Failure, Job, Role
from oarlock.backends import git_state
from oarlock.backends.code import code_files, describe_snapshot
from oarlock.backends.provenance import masked_command
from oarlock.client.differences import setting_changes
from oarlock.client.missing_inputs import left_out_among, missing_paths
from oarlock.core.packages import read_packages
from oarlock.job.provenance import CodeRecord
from oarlock.runtime.change_storage import copy_folder
from tests.support import git, write_files


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("3.11.7 torch-2.13.0+cpu PyYAML-6.0", ("3.11.7", {"pyyaml": "6.0", "torch": "2.13.0+cpu"})),
        (
            "3.8.10 ruamel.yaml-1!2.0 typing_extensions-4",
            ("3.8.10", {"ruamel-yaml": "1!2.0", "typing-extensions": "4"}),
        ),
        ("3.8.10 six-1.16.0-py3.8 mine", ("3.8.10", {"mine": "unknown", "six": "1.16.0"})),
        ("3.11.7 numpy-2.0 numpy-1.0\n/usr/other-1.0", ("3.11.7", {"numpy": "2.0"})),
        ("3.11.7 ~umpy-1.0 \x1b[2J-1", ("3.11.7", {})),
        ("", (None, {})),
        ("torch-2", (None, {})),
    ],
)
def test_the_line_of_packages(line, expected):
    assert read_packages(line) == expected


@given(st.text())
def test_any_line_of_packages_gives_plain_names(text):
    _, packages = read_packages(f"3.11.7 {text}")
    assert all(word.isascii() and word.isprintable() for pair in packages.items() for word in pair)


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("python a.py --hub-token abc --lr 1", "python a.py --hub-token *** --lr 1"),
        ("python a.py --api_key='a b' x", "python a.py --api_key=*** x"),
        ("python a.py wandb.apiKey=abc", "python a.py wandb.apiKey=***"),
        ("python a.py '--api-key=a b&&c' x", "python a.py '--api-key=***' x"),
        ("python a.py --api-key a&b&&echo done", "python a.py --api-key ***&&echo done"),
        (
            "export HF_TOKEN=a;b; python a.py --token=c| tee log",
            "export HF_TOKEN=***; python a.py --token=***| tee log",
        ),
        ("MAX_TOKENS=512 KEY_DIM=64 python a.py", None),
        ("PASSWORD=1234 API_KEY=123456 python a.py", "PASSWORD=*** API_KEY=*** python a.py"),
        ("HF_TOKEN=abc python a.py", "HF_TOKEN=*** python a.py"),
        ('curl -H "Authorization: Bearer abc" https://me:pw@h/', 'curl -H "Authorization: Bearer ***" https://***@h/'),
        ("python a.py --tokenizer bert --max-tokens 5 --key-column id --use-token --lr 1", None),
    ],
)
def test_secrets_in_a_command_are_masked(command, shown):
    assert masked_command(command) == (shown or command)


@pytest.mark.parametrize(
    ("line", "blamed"),
    [
        ("FileNotFoundError: [Errno 2] No such file or directory: 'data/a b.csv'", "data/"),
        ("FileNotFoundError: [Errno 2] No such file or directory: '/oarlock/work/data'", "data/"),
        ("OSError: /home/a/state/jobs/job.0a1b2c3d/work/conf/local.yaml not found.", "conf/local.yaml"),
        ("cat: ./data/x: No such file or directory", "data/"),
        ("ModuleNotFoundError: No module named 'keys'", "keys.py"),
        ("ModuleNotFoundError: No module named 'data.loaders'", "data/"),
        ("RuntimeError: Parent directory data does not exist.", "data/"),
        ("FileNotFoundError: [Errno 2] No such file or directory: '/data/a.csv'", None),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'database/a.csv'", None),
        ("ValueError: training data not found", None),
        ("ValueError: bad row in 'data/a.csv'", None),
    ],
)
def test_a_missing_path_is_matched_with_what_was_left_out(line, blamed):
    failure = Failure(attempt=1, cause=Cause.ERROR, message="", hint="", last_lines=(line,))
    assert left_out_among(missing_paths(failure), ("data/", "keys.py", "conf/local.yaml")) == blamed


def test_the_snapshots_line_names_top_level_paths_and_its_record_all():
    files = ["src/a.py", "src/a.bin", "src/__pycache__/a", "data/x", ".env", "z.bin"]
    folder = write_files("code", dict.fromkeys(files, "12") | {".gitignore": "*.bin\ndata\n.env\n__pycache__\n"})
    (folder / "empty").mkdir()
    notices = []
    record = describe_snapshot(folder, code_files(folder), CodeRecord(), notices.append)
    assert notices == ["--code ships 2 files, under 1Ki. It leaves out data/, empty/, z.bin and .env."]
    assert record.left_out == ("data/", "empty/", "z.bin", ".env", "src/a.bin")


def state_of(folder, counts_new_files=True):
    with git_state.asking_git(Path(folder), counts_new_files=counts_new_files) as answer:
        record = answer()
    return record.commit, record.dirty


def test_only_changes_within_the_folder_make_it_dirty():
    write_files(".", {"a/x": "", "b/x": ""})
    assert state_of("a") == (None, None)
    git(".", "init")
    assert state_of("a") == (None, None)
    git(".", "add", ".")
    git(".", "commit", "-m", "First")
    commit = git(".", "rev-parse", "HEAD")
    write_files(".", {"a/new": "", "b/x": "changed"})
    assert [state_of("a"), state_of("a", False), state_of("b", False)] == [
        (commit, each) for each in (True, False, True)
    ]


def test_a_git_that_is_slow_still_gives_the_commit(monkeypatch):
    folder = write_files("bin", {"git": '#!/bin/sh\ncase "$*" in *status*) exec sleep 600 ;; *) echo abc ;; esac'})
    (folder / "git").chmod(0o755)  # This stands in for git in a very large repository.
    Path(".git").mkdir()
    monkeypatch.setenv("PATH", f"{folder.resolve()}:{os.environ['PATH']}")
    monkeypatch.setattr(git_state, "_PATIENCE", 0.01)
    assert state_of(".") == ("abc", None)


def test_a_copied_folder_does_not_depend_on_its_source():
    old, new = write_files(Path("old").resolve(), {"a/x": "1"}), Path("new").resolve()
    for name, target in {"absolute": old / "a", "relative": "a", "outside": "/usr"}.items():
        (old / name).symlink_to(target)
    os.mkfifo(old / "pipe")
    (old / "a/x").chmod(0o640)
    copy_folder(old, new)
    assert {each.name: each.readlink() for each in new.iterdir() if each.name != "a"} == {
        "absolute": new / "a",
        "relative": Path("a"),
        "outside": Path("/usr"),
    }
    before, after = (old / "a/x").stat(), (new / "a/x").stat()
    assert (stat.S_IMODE(after.st_mode), after.st_mtime_ns, after.st_nlink) == (0o640, before.st_mtime_ns, 1)


def test_a_setting_that_one_job_leaves_out_is_compared_as_its_default():
    first, second = Job(kind="job", roles={"a": Role()}), Job(kind="job", roles={"a": Role(replicas=2)}, image="b")
    changes = [(each.name, each.first, each.second) for each in setting_changes(first, second)]
    assert changes == [("image", None, "b"), ("roles.a.replicas", 1, 2)]
