"""Ask git which commit a folder is at, while the rest of the submission goes on."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oarlock.job.provenance import CodeRecord

_GIT = ("git", "--no-optional-locks", "-c", "core.fsmonitor=false")
_PATIENCE = 1  # In seconds. A very large repository must not hold up a submission.


@contextmanager
def asking_git(folder: Path | None, *, counts_new_files: bool) -> Iterator[Callable[[], CodeRecord]]:
    """Start git, and give a function that waits for its answer. Only the files within the folder make it dirty."""
    untracked = f"--untracked-files={'normal' if counts_new_files else 'no'}"
    git = folder and _start(folder, "status", "--porcelain=v2", "--branch", "--no-ahead-behind", untracked, "--", ".")
    if not folder or not git:
        yield CodeRecord
        return

    def answer() -> CodeRecord:
        try:
            lines = git.communicate(timeout=_PATIENCE)[0].splitlines()
        except subprocess.TimeoutExpired:
            quick = _start(folder, "rev-parse", "--verify", "--quiet", "HEAD")
            return CodeRecord(commit=(quick and quick.communicate()[0].decode().strip()) or None)
        commit = next((line.split()[-1].decode() for line in lines if line.startswith(b"# branch.oid ")), "")
        is_dirty = any(not line.startswith(b"#") for line in lines)
        return CodeRecord(commit=commit, dirty=is_dirty) if commit.isalnum() else CodeRecord()

    with git:
        try:
            yield answer
        finally:
            git.kill()


def _start(folder: Path, *arguments: str) -> "subprocess.Popen[bytes] | None":
    with suppress(OSError):  # There is no git, or no such folder.
        if any((each / ".git").exists() for each in (folder.resolve(), *folder.resolve().parents)):
            quiet = subprocess.DEVNULL
            return subprocess.Popen([*_GIT, *arguments], cwd=folder, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet)
    return None
