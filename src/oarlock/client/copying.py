"""Work out what `cp NAME DESTINATION` means when the destination looks like a file."""

import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

from oarlock.backends.output import NotInOutputError
from oarlock.client.jobs import Client
from oarlock.core.text import Notify


def copy_file_or_folder(client: Client, name: str, destination: str, notify: Notify) -> Path:
    """Copy the job's file that the destination names, as in `cp NAME model.pt`, or else its whole output folder."""
    target = Path(destination)
    if destination.endswith("/") or not re.fullmatch(r"\.[A-Za-z]\w*", target.suffix) or target.is_dir():
        copy = client.cp(name, ".", destination)
        if target.name and (copy / target.name).exists():
            meant = shlex.quote(f"{name}:{target.name}")
            notify(f"{destination} has all of the output of {name}. To copy only its {target.name}, write {meant}.")
        return copy
    is_within = not target.is_absolute() and ".." not in target.parts
    for path in dict.fromkeys([str(target)] * is_within + [target.name]):
        with suppress(NotInOutputError):
            if not (copy := client.cp(name, path, target)).is_dir():
                return copy
            shutil.rmtree(copy)  # It was not there before, and a folder's name still asks for the whole output.
    copy = client.cp(name, ".", destination)
    notify(
        f"{name} has no file {target.name}, so {destination} is a folder with all of its output. "
        f"For one file, write {name}:PATH before the destination."
    )
    return copy
