"""Copy a job's code into its folder."""

import os
import shutil
from pathlib import Path

from oarlock.backends.local.state.folder import JobFolder
from oarlock.core.errors import InvalidJobError
from oarlock.core.text import quote


def take_snapshot(source: Path, folder: JobFolder, state: Path) -> None:
    from oarlock.backends.code import code_files  # noqa: PLC0415 (pathspec is slow to import, and only --code needs it)

    source, state = source.resolve(), state.resolve()
    folder.code.mkdir(mode=0o700)
    try:
        for name in code_files(source):
            file, copy = source / name, folder.code / name
            if file.is_relative_to(state):
                continue
            copy.parent.mkdir(parents=True, exist_ok=True)
            if not file.is_symlink():
                shutil.copy2(file, copy)
            elif (target := Path(os.path.realpath(file))).is_relative_to(source):
                inside = os.path.relpath(target, file.parent)
                copy.symlink_to(inside)
            else:  # This is usually a data set. The link must still reach it from the snapshot.
                copy.symlink_to(target)
    except PermissionError as error:
        problem = f"cannot read {quote(error.filename)}. Make it readable, or name it in .oarlockignore."
        raise InvalidJobError(("code",), problem) from None


def copy_tree(source: Path, destination: Path) -> None:
    shutil.copytree(source, destination, symlinks=True, dirs_exist_ok=True)
