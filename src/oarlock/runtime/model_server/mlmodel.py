"""Read the MLmodel file of a folder that MLflow logged, without a YAML library."""

import re
from pathlib import Path

_LONGEST = 1 << 20
_ENTRY = re.compile(r"( *)(\w+):(?:\s+(.*))?")


def read_flavors(folder: Path) -> dict[str, dict[str, str]]:
    """Return the one-line settings of each flavor, or nothing if the folder has no MLmodel file."""
    file = folder / "MLmodel"
    if not file.is_file():
        return {}
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        lines = stream.read(_LONGEST).splitlines()
    flavors: dict[str, dict[str, str]] = {}
    parents: list[tuple[int, str]] = []
    for match in filter(None, map(_ENTRY.fullmatch, map(str.rstrip, lines))):
        depth = len(match[1])
        while parents and parents[-1][0] >= depth:
            parents.pop()
        parents.append((depth, match[2]))
        if parents[0][1] == "flavors" and len(parents) == 2:
            flavors[match[2]] = {}
        elif parents[0][1] == "flavors" and len(parents) == 3:
            flavors[parents[1][1]][match[2]] = (match[3] or "").partition(" #")[0].strip("'\" ")
    return flavors
