"""Copy a job's code in, and its output out."""

import os
import shutil
from pathlib import Path

from oarlock.backends.local.folder import JobFolder
from oarlock.errors import BackendError, InvalidInputError, InvalidJobError
from oarlock.text import listing, quote


def take_snapshot(source: Path, folder: JobFolder, state: Path) -> None:
    from oarlock.backends.code import code_files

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
            else:  # Usually a data set. The link must still reach it from the snapshot.
                copy.symlink_to(target)
    except PermissionError as error:
        problem = f"cannot read {quote(error.filename)}. Make it readable, or name it in .oarlockignore."
        raise InvalidJobError(("code",), problem) from None


def copy_tree(source: Path, destination: Path) -> None:
    shutil.copytree(source, destination, symlinks=True, dirs_exist_ok=True)


def copy_output(folder: JobFolder, path: str, destination: Path) -> Path:
    source = Path(os.path.normpath(folder.output / path))
    if not source.is_relative_to(folder.output):
        raise InvalidInputError(f"{quote(path)} is outside the job's output folder. Give a path within it.")
    if not source.exists():
        names = sorted(file.name for file in folder.output.iterdir())
        holds = f"It holds {listing(names, most=10)}." if names else "It is empty: write to $OARLOCK_OUTPUT_DIR."
        raise BackendError(f"{quote(path)} is not in the job's output folder. {holds}")
    if destination.is_dir() and source != folder.output:
        destination /= source.name
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            _copy_over(source, destination)
        else:
            shutil.copy2(source, destination)
    except OSError as error:
        raise BackendError(f"Cannot copy to {destination}: {error.strerror or error}.") from error
    return destination


def _copy_over(source: Path, destination: Path) -> None:
    """Unlike copytree, this replaces links that an earlier copy made, and leaves the folder's mode alone."""
    entries = list(source.iterdir())
    destination.mkdir(exist_ok=True)
    for entry in entries:
        copy = destination / entry.name
        if entry.is_symlink() or entry.is_file():
            copy.unlink(missing_ok=True)
            shutil.copy2(entry, copy, follow_symlinks=False)
        elif entry.is_dir() and entry != destination:
            _copy_over(entry, copy)
