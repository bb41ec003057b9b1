"""`python take_stacks.py FOLDER [MOST]`: print a report of where this pod's Python processes are, in MOST bytes.

hook/sitecustomize.py registers each process in FOLDER. A process is first sent SIGURG, which Python handles between two
instructions. One that does not answer is in native code, such as a collective call, and is then sent a signal that
faulthandler handles at once. That must not come first: it crashes Python 3.11 if it arrives while a frame is being set
up, which for a process that is busy in Python code was one time in 600.

core/stacks.py reads the report. This runs under the job's own Python, which may be as old as 3.6.
"""

import base64
import fcntl
import json
import os
import re
import signal
import sys
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, Dict, Iterable, List, Optional

Process = Dict[str, Any]

if sys.platform == "linux":
    _SPARE_SIGNAL = signal.SIGRTMAX - 3
else:
    _SPARE_SIGNAL = signal.SIGINFO
_PYTHON_SECONDS, _NATIVE_SECONDS, _QUIET_SECONDS = 0.25, 1.5, 0.25
_RECENT_SECONDS = 120  # A stack that a process left longer ago is not of the failure at hand.
_FRAME = re.compile(r'^  File "(.*)", line (-?[0-9]+|\?\?\?) in (.*)$', re.MULTILINE)
_LIBRARY = re.compile(r".*/(?:site|dist)-packages/|.*/lib(?:64)?/python[0-9.]+t?/|(?=<frozen )")
_HANDLER = "oarlock_answer"


def take(folder: Path, programs: Dict[int, str], others: Iterable[int] = ()) -> List[Process]:
    """Return a record for each Python process. Only `programs`, which has names by id, and `others` are signalled."""
    lock = os.open(str(folder), os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        files = {int(file.name): file for file in folder.iterdir() if file.name.isdigit()}
        allowed = {*programs, *others}
        live = {pid: file for pid, file in files.items() if pid in allowed and _is_locked(file)}
        ended = [
            _last_word(pid, file, may_be_starting=pid in allowed) for pid, file in files.items() if pid not in live
        ]
        strangers = [pid for pid, name in programs.items() if pid not in live and name.lower().startswith("python")]
        return [*_ask(live), *filter(None, ended), *({"pid": pid, "registered": False} for pid in strangers)]
    finally:
        os.close(lock)


def report(processes: List[Process], most: int = sys.maxsize) -> str:
    """Return one line of text. To fit it in, the outer frames are left out, and then the youngest processes."""
    processes, depth = sorted(processes, key=lambda each: each["pid"]), 100
    while True:
        cut = [dict(each, frames=each.get("frames", [])[:depth]) for each in processes]
        text = base64.b64encode(zlib.compress(json.dumps(cut, separators=(",", ":")).encode(), 9)).decode()
        if len(text) <= most or not processes:
            return "oarlock: stacks " + text
        if depth > 25:
            depth //= 2
        else:
            processes.pop()


def _is_locked(file: Path) -> bool:
    try:
        with file.open("r+b") as opened:
            os.lockf(opened.fileno(), os.F_TEST, 0)
    except OSError as error:
        return error.filename is None
    return False


def _last_word(pid: int, file: Path, may_be_starting: bool) -> Optional[Process]:
    """Return the stack that a process left when it was ended. Files that hold none are removed."""
    with suppress(OSError):
        record = _read(pid, file, answers=False)
        if record["frames"] and time.time() - file.stat().st_mtime < _RECENT_SECONDS:
            return dict(record, ended=True)
        if not may_be_starting:
            file.unlink()
    return None


def _ask(files: Dict[int, Path]) -> List[Process]:
    empty = {pid: _empty(file) for pid, file in files.items()}
    for number, seconds in ((signal.SIGURG, _PYTHON_SECONDS), (_SPARE_SIGNAL, _NATIVE_SECONDS)):
        asked = [pid for pid, file in files.items() if file.stat().st_size == empty[pid] and _send(pid, number)]
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and any(files[pid].stat().st_size == empty[pid] for pid in asked):
            time.sleep(0.01)
    deadline = time.monotonic() + _NATIVE_SECONDS
    while time.monotonic() < deadline and any(_is_being_written(file, empty[pid]) for pid, file in files.items()):
        time.sleep(0.01)
    records = [_read(pid, file, answers=True) for pid, file in files.items()]
    for file in files.values():
        _empty(file)  # So a stack that is found there after the process has ended is its last.
    return records


def _send(pid: int, number: int) -> bool:
    """Signal a process, unless Linux shows that it has dropped its handlers or has not run since the last signal."""
    masks = {"SigCgt": -1, "ShdPnd": 0}
    with suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_bytes()
        masks.update((name.decode(), int(mask, 16)) for name, mask in re.findall(rb"(SigCgt|ShdPnd):\t(\w+)", status))
    first, this = 1 << signal.SIGURG - 1, 1 << number - 1
    if masks["SigCgt"] & first and masks["SigCgt"] & this and not masks["ShdPnd"] & first:
        with suppress(OSError):
            os.kill(pid, number)
            return True
    return False


def _empty(file: Path) -> int:
    """Keep only the first line, which has the ranks, and return its length."""
    with file.open("r+b") as opened:
        return opened.truncate(len(opened.readline()))


def _is_being_written(file: Path, empty: int) -> bool:
    content = file.read_bytes()
    is_whole = len(content) == empty or content.endswith((b" in <module>\n", b" in _run_module_as_main\n"))
    return not is_whole and time.time() - file.stat().st_mtime < _QUIET_SECONDS


def _read(pid: int, file: Path, answers: bool) -> Process:
    """`answers` says whether a stack counts that was written in answer to SIGURG, which may have come late."""
    ranks, _, rest = file.read_text("ascii", "replace").partition("\n")
    stacks = [_FRAME.findall(each) for each in rest.split("Stack (most recent call first):")]
    stacks = [each for each in stacks if each and (answers or each[0][2] != _HANDLER)]
    frames = [_frame(*each) for each in max(stacks, key=len, default=[]) if each[2] != _HANDLER]
    return {"pid": pid, "ranks": ranks.split(","), "frames": frames}


def _frame(path: str, line: str, function: str) -> List[Any]:
    library = _LIBRARY.match(path)
    return [function, path[library.end() :] if library else path, int(line) if line.isdigit() else 0, bool(library)]


def _programs_in_this_container() -> Dict[int, str]:
    programs, own = {}, Path("/proc/self/ns/mnt").stat()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.path.samestat((folder / "ns/mnt").stat(), own) and int(folder.name) != os.getpid():
                programs[int(folder.name)] = Path(os.readlink(str(folder / "exe"))).name
    return programs


if __name__ == "__main__":
    found = take(Path(sys.argv[1]), _programs_in_this_container())
    if found:
        print(report(found, *map(int, sys.argv[2:])))
