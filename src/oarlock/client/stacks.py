"""Put the stacks of a job's processes into words."""

from collections.abc import Iterator, Mapping, Sequence

from oarlock.core.stack_groups import StackGroup
from oarlock.core.stacks import Process, may_hold_up, name_processes, place_of, split
from oarlock.core.text import join_words

_MAX_NAMED = 6
_MAX_GROUPS = 12
_HELPER_FRAMES = 8
_PURPOSES = {"trains": "", "launches": ", which only starts others", "helps": ", which loads data or serves"}


def without_stacks(taken: Mapping[str, Sequence[Process] | str]) -> Iterator[str]:
    """Yield a sentence for each reason that a replica or a process gave no stack. A replica's text is its reason."""
    names: dict[str, list[str]] = {}
    for replica, processes in taken.items():
        if isinstance(processes, str) or not processes:
            names.setdefault(str(processes or "no Python process runs there"), []).append(replica)
            continue
        for each in (each for each in processes if not each.frames):
            reason = (
                "no answer came. Such a process is stopped, exiting, waiting for a disk, or has replaced the handlers"
                if each.is_registered
                else "Oarlock's hook was not loaded. Keep $PYTHONPATH when you set it, and leave out python's -E and -I"
            )
            names.setdefault(reason, []).append(f"{replica} (process {each.pid})")
    for reason, those in names.items():
        yield f"No stack from {join_words(those, most=_MAX_NAMED)}: {reason}."


def busy_helpers(groups: Sequence[StackGroup]) -> Iterator[str]:
    """Yield a sentence for each of the first few data loaders that an odd replica may be waiting for."""
    odd, usual = split(groups)
    for group in [each for each in groups if may_hold_up(each, odd or usual)][:3]:
        yield f"A data loader or other helper is at work in {place_of(group)}: {name_processes(group)}."


def stack_lines(groups: Sequence[StackGroup]) -> Iterator[str]:
    """Yield each group's names and frames, the innermost first."""
    for group in groups[:_MAX_GROUPS]:
        most = len(group.frames) if group.purpose == "trains" else _HELPER_FRAMES
        yield from ("", f"{name_processes(group)}{_PURPOSES[group.purpose]}:")
        yield from (f"  {frame}" for frame in group.frames[:most])
        yield from [f"  ... and {len(group.frames) - most} more"] if len(group.frames) > most else []
    if len(groups) > _MAX_GROUPS:
        yield from ("", f"{len(groups) - _MAX_GROUPS} more stacks are left out. -o json has all.")
