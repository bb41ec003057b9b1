"""Copy a job's code into its folder.

A job has two copies: the snapshot, which is kept for `rerun` and `diff`, and the one that it runs in. A large file is
stored once for both, as a hard link. See `shared_files`.
"""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from oarlock.backends.local.machine import shared_files
from oarlock.backends.local.state.folder import JobFolder
from oarlock.backends.progress import batches, report_progress
from oarlock.backends.snapshots import LARGE_FILE, Files, files_in, link_target
from oarlock.core.text import Notify

_BLOCK = 2**16
_THREADS = 2  # Creating a file is mostly the kernel's work. More threads than this only queue for Python's lock.


def files_to_copy(source: Path, state: Path) -> Files:
    """Return the snapshot's files. Oarlock's own state may lie among the code, and stays."""
    from oarlock.backends import code  # noqa: PLC0415 (pathspec is slow to import, and only a new snapshot needs it)

    source, state = source.resolve(), state.resolve()
    with code.naming_unreadable_files(PermissionError):
        files = code.code_files(source)
    if not state.is_relative_to(source):
        return files
    own = "".join(f"{part}/" for part in state.relative_to(source).parts)
    return {name: each for name, each in files.items() if not name.startswith(own)}


def take_snapshot(source: Path, folder: JobFolder, state: Path, notify: Notify = lambda _: None) -> Files:
    """Copy the code, and return its files."""
    from oarlock.backends import code  # noqa: PLC0415

    files = files_to_copy(source, state)
    code.warn_of_large_files(files, "or put a symbolic link in its place", notify)
    with code.naming_unreadable_files(PermissionError):
        return _copy_files(source.resolve(), files, folder, notify)


def copy_snapshot(source: JobFolder, folder: JobFolder, notify: Notify = lambda _: None) -> None:
    _copy_files(source.code, dict(files_in(source.code)), folder, notify)


def copy_tree(source: Path, destination: Path) -> None:
    shutil.copytree(source, destination, symlinks=True, dirs_exist_ok=True)


def _copy_files(source: Path, files: Files, folder: JobFolder, notify: Notify) -> Files:
    """Return the files that were still there, since an editor or a running program may remove some meanwhile."""
    copier = _Copier(source, files, folder)
    with ThreadPoolExecutor(_THREADS) as pool:
        report_progress(pool.map(copier.copy, batches(files)), len(files), "copied", notify)
    if copier.shared:
        shared_files.record(folder, copier.shared)
    return {name: each for name, each in files.items() if name not in copier.gone}


class _Copier:
    """This reads each file once for the snapshot and for the working folder, if that has been made."""

    def __init__(self, source: Path, files: Files, folder: JobFolder) -> None:
        folder.code.mkdir(mode=0o700)
        self._source, self._files, self._here = source, files, f"{source}/"
        self._there = [f"{each}/" for each in (folder.code, folder.work) if each.exists()]
        self.gone: set[str] = set()
        self.shared: dict[str, int] = {}
        for there, parent in product(self._there, {name.rpartition("/")[0] for name in files}):
            Path(there, parent).mkdir(parents=True, exist_ok=True)

    def copy(self, names: list[str]) -> list[str]:
        for name in names:
            try:
                self._copy(name, self._files[name], [there + name for there in self._there])
            except FileNotFoundError as error:
                if error.filename != self._here + name:
                    raise
                self.gone.add(name)
        return names

    def _copy(self, name: str, found: os.stat_result, copies: list[str]) -> None:
        if stat.S_ISLNK(found.st_mode):
            for copy in copies:
                Path(copy).symlink_to(link_target(self._source, name))
        elif found.st_size <= _BLOCK:
            _copy_small_file(self._here + name, copies, found)
        else:
            shutil.copy2(self._here + name, copies[0])
            for copy in copies[1:]:
                if found.st_size < LARGE_FILE or not self._share(name, Path(copies[0]), Path(copy)):
                    shutil.copy2(copies[0], copy)

    def _share(self, name: str, file: Path, link: Path) -> bool:
        try:
            link.hardlink_to(file)
        except OSError:  # Some file systems have no hard links.
            return False
        self.shared[name] = file.stat().st_mtime_ns
        return True


def _copy_small_file(file: str, copies: list[str], found: os.stat_result) -> None:
    """System calls are all that a small file costs, and this makes far fewer than `shutil.copy2`. The umask applies."""
    descriptor, blocks = os.open(file, os.O_RDONLY), []
    try:
        while block := os.read(descriptor, _BLOCK):
            blocks.append(block)
    finally:
        os.close(descriptor)
    for copy in copies:
        descriptor = os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(found.st_mode))
        try:
            rest = b"".join(blocks)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            os.utime(descriptor, ns=(found.st_atime_ns, found.st_mtime_ns))
        finally:
            os.close(descriptor)
