"""Copy a job's code into its folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oarlock.backends.local.state.folder import JobFolder
from oarlock.core.errors import InvalidJobError
from oarlock.core.text import quote


def files_to_copy(source: Path, state: Path) -> list[Path]:
    """Return the snapshot's files, as paths within the source. Oarlock's own state may lie there too, and stays."""
    from oarlock.backends.code import code_files  # noqa: PLC0415 (pathspec is slow to import, and only --code needs it)

    source, state = source.resolve(), state.resolve()
    with _naming_unreadable_files():
        return [name for name in code_files(source) if not (source / name).is_relative_to(state)]


def take_snapshot(source: Path, folder: JobFolder, state: Path) -> list[Path]:
    """Copy the code, and return the paths of its files."""
    source, names = source.resolve(), files_to_copy(source, state)
    folder.code.mkdir(mode=0o700)
    with _naming_unreadable_files():
        for name in names:
            file, copy = source / name, folder.code / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if not file.is_symlink():
                shutil.copy2(file, copy)
            elif (target := Path(os.path.realpath(file))).is_relative_to(source):
                inside = os.path.relpath(target, file.parent)
                copy.symlink_to(inside)
            else:  # This is usually a data set. The link must still reach it from the snapshot.
                copy.symlink_to(target)
    return names


def copy_tree(source: Path, destination: Path) -> None:
    shutil.copytree(source, destination, symlinks=True, dirs_exist_ok=True)


@contextmanager
def _naming_unreadable_files() -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        problem = f"cannot read {quote(error.filename)}. Make it readable, or name it in .oarlockignore."
        raise InvalidJobError(("code",), problem) from None
