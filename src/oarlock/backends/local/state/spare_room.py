"""Keep room on the state disk, so that jobs can still end and be deleted when it is full."""

import zlib
from contextlib import suppress
from pathlib import Path

from oarlock.backends.local.state.folder import JobFolder, write_private

_FOR_THE_DATABASE, _FOR_A_STATUS = 2**20, 2**16


def keep_for_database(root: Path) -> None:
    _fill(root / "spare-room", _FOR_THE_DATABASE)


def give_to_database(root: Path) -> None:
    (root / "spare-room").unlink(missing_ok=True)


def keep_for_status(folder: JobFolder) -> None:
    _fill(folder.status_room, _FOR_A_STATUS)


def _fill(file: Path, size: int) -> None:
    if not file.exists():
        with suppress(OSError):
            write_private(file, bytes(size))


def put_aside(folder: JobFolder, status: bytes) -> bool:
    """Write a job's last status over the room that was kept for it, which takes no new block. Return whether it fit."""
    if read_aside(folder) == status:
        return True
    file = folder.status_room if folder.status_room.exists() else folder.status_aside
    try:
        with file.open("r+b") as room:
            room.write(zlib.compress(status))
        file.replace(folder.status_aside)
    except OSError:
        return False
    return True


def read_aside(folder: JobFolder) -> bytes | None:
    try:
        return zlib.decompressobj().decompress(folder.status_aside.read_bytes())  # What follows it is left over.
    except (FileNotFoundError, zlib.error):
        return None
