"""The stacks of a job's processes, as a diagnosis shows them and a failure stores them."""

from dataclasses import dataclass
from typing import Literal

REPORT_PREFIX = "oarlock: stacks "
"""The line that runtime/scripts/take_stacks.py prints starts with this."""

OFF = ("0", "false", "no", "off")
"""These values of OARLOCK_STACKS, in any letter case, leave the hook out."""

Purpose = Literal["trains", "launches", "helps"]


@dataclass(frozen=True)
class Frame:
    function: str
    file: str
    """A library's file is named from its package on, such as `torch/nn/functional.py`."""
    line: int
    is_library: bool

    def __str__(self) -> str:
        return f"{self.function} ({self.file}:{self.line})"


@dataclass(frozen=True)
class StackGroup:
    """The processes whose main threads have one and the same stack."""

    processes: tuple[str, ...]
    """Each is named by its replica, and by its rank or id where the replica has several."""
    count: int
    """How many there are. A stored group may name fewer."""
    frames: tuple[Frame, ...]
    """The innermost comes first."""
    purpose: Purpose
    """Whether they do the job's work, only start those that do, or help them as data loaders do."""
