"""Choose the files of a `--code` folder: those that git would keep, less what `.oarlockignore` names."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace
from pathspec import GitIgnoreSpec

from oarlock.core.text import Notify, join_words, output_text, printable
from oarlock.job.provenance import CodeRecord

_Rules = tuple[tuple[Path, GitIgnoreSpec], ...]
_NEVER_MISSED = (".git", "__pycache__")
_MAX_NAMED, _MAX_RECORDED = 8, 50


def code_files(folder: Path) -> list[Path]:
    """Return its files and symbolic links, as relative paths. Raises `OSError` if one cannot be read."""
    ignored = _rules_in(folder / ".oarlockignore")
    files = (file.relative_to(folder) for file in _kept_by_git(folder, ignored, folder))
    return sorted(file for file in files if not ignored.match_file(file))


def describe_snapshot(folder: Path, files: Sequence[Path], state: CodeRecord, notify: Notify) -> CodeRecord:
    """Say how much of the folder those files are, and add that to the record of its state in git."""
    size, left_out = sum(os.lstat(folder / file).st_size for file in files), _left_out(folder, files)
    top = join_words((path for path in left_out if "/" not in path[:-1]), most=_MAX_NAMED)
    record = replace(state, files=len(files), size=size, left_out=tuple(left_out[:_MAX_RECORDED]))
    notify(f"--code ships {record.amount()}." + (f" It leaves out {top}." if top else ""))
    return record


def _left_out(folder: Path, files: Sequence[Path]) -> list[str]:
    """Return what lies beside the files and their folders. Nobody misses git's own folder, or compiled Python."""
    folders = {above for parent in {file.parent for file in files} for above in (parent, *parent.parents)} | {Path()}
    shipped = {str(path) for path in (*files, *folders)}
    found = []
    for parent in folders:
        prefix = f"{parent}/" if parent.parts else ""
        with os.scandir(folder / parent) as entries:
            others = (each for each in entries if prefix + each.name not in shipped and each.name not in _NEVER_MISSED)
            found += [(len(parent.parts), prefix + each.name + "/" * each.is_dir()) for each in others]
    found.sort(key=lambda each: (each[0], each[1].startswith("."), each[1]))
    return [printable(output_text(os.fsencode(path))) for _, path in found]


def _kept_by_git(folder: Path, ignored: GitIgnoreSpec, root: Path) -> Iterator[Path]:
    listed = _ask_git(folder)
    if not listed:  # There is no git or no repository, or the repository ignores the folder that the user named.
        yield from _walk(folder, (), lambda path: ignored.match_file(f"{path.relative_to(root)}/"))
    for path in listed:
        if path.is_symlink() or path.is_file():
            yield path
        elif (path / ".git").exists():  # This is a submodule, or a repository within this one.
            yield from _kept_by_git(path, ignored, root)


def _ask_git(folder: Path) -> list[Path]:
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        listed = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return []
    return [folder / os.fsdecode(name) for name in set(listed.stdout.split(b"\0")) if name]


def _walk(folder: Path, rules: _Rules, skip: Callable[[Path], bool]) -> Iterator[Path]:
    rules = ((folder, _rules_in(folder / ".gitignore")), *rules)
    for path in folder.iterdir():
        is_folder = path.is_dir() and not path.is_symlink()
        verdicts = (spec.check_file(f"{path.relative_to(base)}{'/' * is_folder}").include for base, spec in rules)
        if path.name == ".git" or next((each for each in verdicts if each is not None), False):
            continue
        if is_folder and not skip(path):
            yield from _walk(path, rules, skip)
        elif path.is_symlink() or path.is_file():
            yield path


def _rules_in(file: Path) -> GitIgnoreSpec:
    lines = file.read_text("utf-8-sig", "surrogateescape").splitlines() if file.is_file() else []
    return GitIgnoreSpec.from_lines(filter(_is_pattern, lines))


def _is_pattern(line: str) -> bool:
    """Return False for a malformed line, which git skips and pathspec raises for."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True
