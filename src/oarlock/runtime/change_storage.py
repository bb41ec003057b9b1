"""Change jobs' folders on a claim. The client passes this file to `python -c`, so it imports nothing of Oarlock's.

It runs in the folder that holds all jobs' folders. `copy OLD NEW` gives job NEW a copy of the output folder of job OLD,
and `remove ID` removes a job's folder.
"""

import os
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path


def copy_folder(source: Path, destination: Path) -> None:
    """Copy files, folders and links, with their owners where that is allowed. The copy does not depend on the source.

    Hard links would be quicker, but a program that writes a checkpoint in place would then change both.
    """

    def copy(old: Path, new: Path) -> None:
        about = old.lstat()
        if stat.S_ISLNK(about.st_mode):
            target = old.readlink()
            new.symlink_to(destination / target.relative_to(source) if target.is_relative_to(source) else target)
        elif stat.S_ISDIR(about.st_mode):
            new.mkdir(exist_ok=True)
            for entry in old.iterdir():
                copy(entry, new / entry.name)
        elif stat.S_ISREG(about.st_mode):
            shutil.copyfile(old, new)
        else:  # A socket or a pipe is of no use without its process.
            return
        _copy_attributes(old, new)

    copy(source, destination)


def _copy_attributes(old: Path, new: Path) -> None:
    about = old.lstat()
    with suppress(OSError):  # Some volumes have no owners, modes or times to set.
        os.lchown(new, about.st_uid, about.st_gid)
    with suppress(OSError):
        shutil.copystat(old, new, follow_symlinks=False)


def remove_folder(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except PermissionError:  # The job made a read-only folder.
        for parent, folders, _ in os.walk(folder):
            for each in (Path(parent, name) for name in folders):
                if not each.is_symlink():
                    each.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)
    except FileNotFoundError:
        pass


def _copy_output(old: Path, new: Path) -> None:
    """The copy is made within the old job's folder. So if it is cut short, it goes when that job is purged."""
    if not (old / "output").is_dir():
        print("empty")
        return
    draft = old / f".copy-for-{new.name}"
    try:
        draft.mkdir()
        copy_folder(old / "output", draft / "output")
        _copy_attributes(old, draft)
        draft.rename(new)
    finally:
        remove_folder(draft)
    print("copied" if any((new / "output").iterdir()) else "empty")


if __name__ == "__main__":
    try:
        if sys.argv[1] == "copy":
            _copy_output(Path(sys.argv[2]), Path(sys.argv[3]))
        else:
            remove_folder(Path(sys.argv[2]))
    except OSError as error:
        sys.exit(f"Cannot {sys.argv[1]} {error.filename or sys.argv[2]} on the claim: {error.strerror}.")
