"""Collect the errors in a log: exceptions with their messages and chains, and lines that report an error."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from oarlock.core.failures.lines import Level, Line, is_warning, parse
from oarlock.core.failures.table import look_up

_MAX_MESSAGE_LINES = 12
_TRACEBACK = r"Traceback \(most recent call last\)"
_FRAME = (
    r"\s*(File \"|File [\w./<]\S*, line |at [\w$./<>]+\(|\.\.\. \d+ more|frame #\d+: |@ +0x|\[bt\] |"
    r"Exception raised from |[\^~ ]+$|[-=*+_ \d]{12,}$|[\u2500-\u257f])"
)
_OPENING = r"(?:Caused by: |Exception in thread \"[^\"]{0,80}\" |: |\s+)?"
_EXCEPTION = (
    r"(?:[A-Za-z_]\w*\.)*(?:_?[A-Z][\w$]*)?(?:Error|Exception|ExceptionGroup)(?:\(\w+\))?(?::(?: |$)|$|\([\"'\d])"
)
_AFTER_TRACEBACK = r"(?:(?:[A-Za-z_][\w<>]*\.)+\w+|[A-Z][a-z]+[A-Z]\w*)(?:: |:?$)"
_NATIVE = r"\s*what\(\): +|terminate called after throwing an instance of "
_IGNORED = r"Exception ignored |Error in atexit|Error in sys\.excepthook|--- Logging error ---"
_CLEANING_UP = r"resource_tracker\.py\"|, in (_run_finalizers|_exitfunc|_python_exit)$"
_THREAD = r"Exception in thread [^\"]"
_LAUNCHER = (
    r"failed \(exitcode: |ChildFailedError|exits with return code|Killing subprocess|Process(Raised|Exited)Exception|"
    r"closing signal SIG|Terminating process \d|returned non-zero exit status|died with <Signals|MPI_ABORT|"
    r"Primary job +terminated|(mpirun|mpiexec|prterun) (detected|noticed)|BAD TERMINATION|Child process with PID|"
    r"^Abort\(\d+\) on node|^Process \d+ exit with status code"
)
_PROGRESS = r"(?i)\b(?:epoch|step|iter(?:ation)?|batch|loss)\b\W{1,4}\d|\d%\|"
_SUMMARY = "wandb:"  # It lists the last metrics as it shuts down.
_CARRIES_ON = r"(?i)\b(?:retrying|will retry|fall(?:ing|s)? back|skipping|skipped|ignoring|continuing)\b"
_NEW_SPEAKER = r"[a-z/.][a-z0-9_./-]*: |[Uu]sage: |Killed$|Segmentation fault|Aborted"


@dataclass
class Error:
    """An exception, or a line of its own that may report an error."""

    at: int
    """This is the index of its first line."""
    process: str
    lines: list[str]
    progress: int
    """This many lines of training progress came before it."""
    is_raised: bool = False
    source: str = ""
    """This is the last line of code in its traceback."""
    is_in_background: bool = False
    """It ended only a thread, or the program said that it carries on."""
    is_ignored: bool = False
    earlier: "Error | None" = None
    """This is the exception that led to it."""
    is_explicit: bool = False
    """It was raised from `earlier`, and not merely while that one was handled."""


@dataclass
class _Process:
    """What one process is in the middle of printing."""

    last: Error | None = None
    message: Error | None = None
    source: str = ""
    in_traceback: bool = False
    after_frame: bool = False
    in_error_box: bool = False
    heading: str = ""
    """This is what the line before the traceback said of it: ignored, background, thread, cause or context."""

    def reads_frame(self, text: str) -> bool:
        """Take in a line if it is a frame of a Python traceback, or that frame's code."""
        after_frame, self.after_frame = self.after_frame, text.lstrip().startswith('File "')
        if self.after_frame:
            self.source = ""
            if self.in_traceback and re.search(_CLEANING_UP, text):
                self.heading = "ignored"
        elif after_frame and text.startswith("  "):
            self.source = text.strip()
            return True
        return self.after_frame


@dataclass
class Log:
    """The errors of a log in the order of their lines, and what else helps to choose between them."""

    errors: list[Error] = field(default_factory=list)
    others: list[tuple[int, Line]] = field(default_factory=list)
    """These are the lines, with their indexes, that belong to no traceback and precede any launcher's report."""
    progress: int = 0
    has_launcher: bool = False
    _processes: dict[str, _Process] = field(default_factory=lambda: defaultdict(_Process))
    _lists_bystanders: bool = False

    def add(self, at: int, line: Line) -> None:
        process = self._processes[line.process]
        if self._is_scaffolding(process, line) or self._starts_exception(at, process, line):
            return
        text = line.text.strip()
        is_report, is_progress = bool(re.search(_LAUNCHER, text)), bool(re.search(_PROGRESS, text))
        self.has_launcher |= is_report
        self.progress += is_progress and not text.startswith(_SUMMARY)
        is_quiet = is_warning(line)
        is_new = line.level is not Level.NONE or is_quiet or is_report or is_progress or re.match(_NEW_SPEAKER, text)
        carries_on = bool(re.search(_CARRIES_ON, text))
        if process.message and carries_on and len(process.message.lines) == 1 and not line.process:
            process.message.is_in_background = True
        if (
            process.message
            and (not is_new or _is_unfinished(process.message, line))
            and len(process.message.lines) < _MAX_MESSAGE_LINES
        ):
            process.message.lines.append(text)
            return
        process.message = None
        if process.heading in ("", "background"):
            process.heading = "background" if carries_on else ""
        if not self.has_launcher:
            self.others.append((at, line))
        if not is_quiet and not carries_on and not self._lists_bystanders:
            self._add_line(at, line, text)

    def _add_line(self, at: int, line: Line, text: str) -> None:
        if line.level is Level.FATAL or look_up(text):
            self.errors.append(Error(at, line.process, [text], self.progress))

    def _is_scaffolding(self, process: _Process, line: Line) -> bool:
        """Follow the lines that lead up to an exception, and return whether this is one of them."""
        if not (text := line.text).strip():
            process.after_frame = False
            return True
        if process.reads_frame(text):
            return True
        if heading := _heading(text):
            process.heading, process.message = heading, None
        elif re.search(_TRACEBACK, text) and not re.match(_OPENING + _EXCEPTION, text):
            process.in_traceback, process.message = True, None
        elif text.startswith(("Failures:", "Root Cause (")):  # torchrun lists the ranks that it stopped, too.
            self._lists_bystanders, process.message = text.startswith("F"), None
        elif text.startswith("\u256d"):
            process.in_error_box = " Error " in text
        elif process.in_traceback and not process.message and text.startswith("    "):
            return not re.match(_OPENING + _EXCEPTION, text)
        else:
            return bool(re.match(_FRAME, text)) and not process.in_error_box
        return True

    def _starts_exception(self, at: int, process: _Process, line: Line) -> bool:
        if not (head := _head(process, line)):
            return False
        self.has_launcher |= bool(re.search(_LAUNCHER, head))
        if process.last and process.last.lines[0].startswith("terminate called") and "what():" in line.text:
            process.last.is_ignored = True  # It only names the class.
        error = Error(at, line.process, [head], self.progress, is_raised=True, source=process.source)
        error.is_ignored = process.heading == "ignored"
        error.is_in_background = process.heading in ("background", "thread")
        if (last := process.last) and process.heading in ("cause", "context"):
            error.earlier, error.is_explicit = last, process.heading == "cause"
            error.is_ignored, error.is_in_background, last.is_ignored = last.is_ignored, last.is_in_background, True
        if last and line.text.startswith("Caused by: "):  # Java prints a chain from the outside in.
            last.earlier, last.is_explicit, error.is_ignored = error, True, True
        self.errors.append(error)
        process.last = process.message = error
        process.heading, process.source, process.in_traceback, process.in_error_box = "", "", False, False
        return True


def read(lines: Sequence[str]) -> Log:
    log = Log()
    for at, line in enumerate(lines):
        log.add(at, parse(line))
    return log


def _is_unfinished(error: Error, line: Line) -> bool:
    """Return whether the line must be the rest of a message that has so far only announced it."""
    return error.lines[-1].endswith(":") and " " in error.lines[-1] and line.level is Level.NONE


def _heading(text: str) -> str:
    if text.startswith("The above exception was the direct cause"):
        return "cause"
    if text.startswith("During handling of the above exception"):
        return "context"
    return "ignored" if re.match(_IGNORED, text) else "thread" if re.match(_THREAD, text) else ""


def _head(process: _Process, line: Line) -> str:
    """Return the line's text if it is the first line of an exception."""
    text = line.text
    if process.in_error_box:
        return "Error: " + text.strip("\u2502 ")
    if line.level is Level.QUIET and not process.in_traceback:
        return ""
    if native := re.match(_NATIVE, text):
        return text if text.startswith("terminate") else text[native.end() :]
    if re.match(_OPENING + _EXCEPTION, text) or text.startswith('Exception in thread "'):
        return text.removeprefix("Caused by").lstrip(": \t")
    is_named = process.in_traceback and re.match(_AFTER_TRACEBACK, text) and not re.match(r"\S*(Warning|\.py):", text)
    return text if is_named else ""
