"""Read the line in which the start-up hook lists the packages of a job's Python."""

import re

LOG_PREFIX, LOG_SUFFIX = "oarlock: packages: ", " (end of the packages)"
"""run.sh prints that line between these. The suffix also marks a piece of it, at the start of a log's cut-off end."""

_MAX_PACKAGES = 5000
_PACKAGE = re.compile(r"([A-Za-z0-9][\w.]{0,99})(?:-([0-9][\w.+!]{0,99}))?(?:-py[0-9][-\w.]*)?", re.ASCII)


def read_packages(line: str) -> tuple[str | None, dict[str, str]]:
    """Return the Python's version, and each package's by its normalised name. Of two, the first is the one imported.

    The line has that version, and then the names of the packages' metadata folders, such as `torch-2.13.0+cpu`.
    """
    python, *folders = line.partition("\n")[0].split() or [""]
    if not re.fullmatch(r"[0-9]{1,2}(\.[0-9]{1,3}){2}", python):
        return None, {}
    versions: dict[str, str] = {}
    for match in filter(None, map(_PACKAGE.fullmatch, folders[:_MAX_PACKAGES])):
        versions.setdefault(re.sub(r"[_.]+", "-", match[1]).lower(), match[2] or "unknown")
    return python, dict(sorted(versions.items()))
