"""Choose the files of a `--code` folder: those that git would keep, less what `.oarlockignore` names.

A folder may have 100,000 files, so paths are plain text here. `pathlib` would take longer than the copying.
"""

import os
import re
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace
from pathspec import GitIgnoreSpec

from oarlock.backends.snapshots import LARGE_FILE, Files
from oarlock.core.errors import InvalidJobError
from oarlock.core.text import Notify, format_bytes, join_words, output_text, printable, quote
from oarlock.job.provenance import CodeRecord

_Rules = tuple[tuple[str, GitIgnoreSpec], ...]
"""Each .gitignore comes with the path of its folder. The deepest is first."""

_NEVER_MISSED = (".git", "__pycache__")
_MAX_NAMED, _MAX_RECORDED = 8, 50
_STARS = re.compile(r"(?<!\\)\*{3,}")  # Git reads these as two. pathspec would take hours to match many.


def code_files(folder: Path) -> Files:
    """Return its files and symbolic links, in the order of their paths. Raises `OSError` if one cannot be read."""
    ignored = _rules_in(folder / ".oarlockignore")
    return dict(sorted(_kept_by_git(f"{folder}/", "", ignored)))


@contextmanager
def naming_unreadable_files(caught: type[OSError]) -> Iterator[None]:
    try:
        yield
    except caught as error:
        problem = f"cannot read {quote(str(error.filename))}. Make it readable, or name it in .oarlockignore."
        raise InvalidJobError(("code",), problem) from None


def largest_files(files: Files, *, from_size: int) -> str:
    sizes = sorted(((each.st_size, name) for name, each in files.items() if each.st_size >= from_size), reverse=True)
    return join_words(f"{quote(name)} ({format_bytes(size)})" for size, name in sizes[:5])


def warn_of_large_files(files: Files, way_out: str, notify: Notify) -> None:
    if large := largest_files(files, from_size=LARGE_FILE):
        notify(f"--code includes {large}, of which each job gets a copy. Name data in .oarlockignore, {way_out}.")


def describe_snapshot(folder: Path, files: Files, state: CodeRecord, notify: Notify) -> CodeRecord:
    """Say how much of the folder those files are, and add that to the record of its state in git."""
    size, left_out = sum(each.st_size for each in files.values()), _left_out(folder, files)
    top = join_words((path for path in left_out if "/" not in path[:-1]), most=_MAX_NAMED)
    record = replace(state, files=len(files), size=size, left_out=tuple(left_out[:_MAX_RECORDED]))
    notify(f"--code ships {record.amount()}." + (f" It leaves out {top}." if top else ""))
    return record


def _left_out(folder: Path, files: Files) -> list[str]:
    """Return what lies beside the files and their folders. Nobody misses git's own folder, or compiled Python."""
    parents = {name.rpartition("/")[0] for name in files}
    folders = {str(above) for parent in parents for above in (Path(parent), *Path(parent).parents)} | {"."}
    found = []
    for parent in folders:
        prefix = "" if parent == "." else f"{parent}/"
        paths = (prefix + each.name for each in _entries(f"{folder}/{parent}") if each.name not in _NEVER_MISSED)
        found += [path + "/" * (folder / path).is_dir() for path in paths if path not in files and path not in folders]
    found.sort(key=lambda path: (path[:-1].count("/"), path.startswith("."), path))
    return [printable(output_text(os.fsencode(path))) for path in found]


def _kept_by_git(root: str, within: str, ignored: GitIgnoreSpec) -> Iterator[tuple[str, os.stat_result]]:
    """`root` and `within`, which is a folder's path from there, end with a slash unless they are empty."""
    listed = _ask_git(root + within)
    if not listed:  # There is no git or no repository, or the repository ignores the folder that the user named.
        yield from _walk(root, within, (), ignored)
    for path in (within + name.rstrip("/") for name in listed):
        if ignored and ignored.match_file(path):
            continue
        try:
            found = os.lstat(root + path)
        except (FileNotFoundError, NotADirectoryError):  # It was deleted since it was committed.
            continue
        if stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode):
            yield path, found
        elif Path(root, path, ".git").exists():  # This is a submodule, or a repository within this one.
            yield from _kept_by_git(root, f"{path}/", ignored)


def _ask_git(folder: str) -> set[str]:
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        listed = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return set()
    return set(os.fsdecode(listed.stdout).split("\0")) - {""}


def _walk(root: str, within: str, rules: _Rules, ignored: GitIgnoreSpec) -> Iterator[tuple[str, os.stat_result]]:
    entries = _entries(root + within)
    if own := _rules_in(Path(root, within, ".gitignore")):
        rules = ((within, own), *rules)
    for entry in entries:
        is_folder = entry.is_dir(follow_symlinks=False)
        path = within + entry.name + "/" * is_folder
        if entry.name == ".git" or (rules and _is_ignored(path, rules)) or (ignored and ignored.match_file(path)):
            continue
        if is_folder:
            yield from _walk(root, path, rules, ignored)
        elif entry.is_symlink() or entry.is_file():
            try:
                yield path, entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue


def _entries(folder: str) -> list[os.DirEntry[str]]:
    """A folder may be removed while the snapshot is taken."""
    try:
        return list(os.scandir(folder))
    except FileNotFoundError:
        return []


def _is_ignored(path: str, rules: _Rules) -> bool:
    verdicts = (spec.check_file(path.removeprefix(base)).include for base, spec in rules)
    return next((each for each in verdicts if each is not None), False)


def _rules_in(file: Path) -> GitIgnoreSpec:
    lines = file.read_text("utf-8-sig", "surrogateescape").splitlines() if file.is_file() else []
    return GitIgnoreSpec.from_lines(filter(_is_pattern, (_STARS.sub("**", line) for line in lines)))


def _is_pattern(line: str) -> bool:
    """Return False for a malformed line, which git skips and pathspec raises for."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True
