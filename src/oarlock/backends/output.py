"""Copy from a job's output folder, in the same way whichever backend holds it."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from oarlock.core.errors import BackendError, InvalidInputError
from oarlock.core.text import join_words, quote


class NotInOutputError(BackendError):
    """The job's output folder has nothing at that path."""


def checked_path(path: str) -> str:
    """Normalise a path within the output folder, where `.` is the whole folder, or refuse one outside it."""
    plain = os.path.normpath(path)
    if plain.partition("/")[0] in ("", ".."):
        raise InvalidInputError(f"{quote(path)} is outside the job's output folder. Give a path within it.")
    return plain


def not_found(path: str, names: Iterable[str] | None) -> BackendError:
    """`names` are those of the files that the folder does hold, if they are known."""
    if names is None:
        return NotInOutputError(f"{quote(path)} is not in the job's output folder. Check the path.")
    held = join_words(sorted(names), most=10)
    holds = f"It holds {held}." if held else "It is empty: write to $OARLOCK_OUTPUT_DIR."
    return NotInOutputError(f"{quote(path)} is not in the job's output folder. {holds}")


def copy_out(source: Path, path: str, destination: Path) -> Path:
    """Copy `source`, which the user asked for as `path`, and return the path of the copy."""
    if destination.is_dir() and path != ".":
        destination /= Path(path).name
    try:
        if source.is_dir() and destination.is_file():
            raise InvalidInputError(f"Cannot copy a folder onto the file {destination}. For one file, give NAME:PATH.")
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
