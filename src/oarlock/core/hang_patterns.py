"""Recognise a known hang by the last lines of a replica that has gone silent."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class _Hang(NamedTuple):
    waiting: str
    """A line that fits this pattern says that the program has begun to wait."""
    over: str
    """A later line that fits this pattern says that the wait has ended."""
    hint: str
    """This may refer to the groups of `waiting`."""


_HANGS = (
    # Only rank 0 reports the end of this wait, so the same line from another rank proves nothing.
    _Hang(
        r"Initializing distributed: GLOBAL_RANK: 0, MEMBER: 1/(?!1\b)(\d+)",
        r"distributed_backend=|All distributed processes registered",
        r"Lightning is waiting for \1 processes, and some have not come. Give the job --nproc-per-node equal to "
        "Lightning's devices, and --workers equal to its num_nodes. With one process to a replica, LOCAL_RANK is "
        "set, and Lightning then starts no others.",
    ),
)


def hang_hint(last_lines: Sequence[str]) -> str | None:
    """Return advice if the lines end in a wait that is known to last for ever when a job is set up wrongly."""
    for hang in _HANGS:
        for line in reversed(last_lines):
            if re.search(hang.over, line):
                break
            if found := re.search(hang.waiting, line):
                return found.expand(hang.hint)
    return None
