"""Take apart a line of a log: which process printed it, at what level, and what it says."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

_MAX_LENGTH = 2000
_MAX_PREFIXES = 5
_BAR_END = r"(?:it|[bB]|examples|batch|step|samples)/s[^\]\[]{0,200}\]|s/(?:it|batch|step)[^\]\[]{0,200}\]"
# pdsh puts a pod's name first, as an operator gives it, or as Oarlock does, with the job's id for its domain.
_POD = r"[a-z0-9-]{1,63}-(?:worker-\d{1,4}(?:\.[a-z0-9.-]{1,150})?|\d{1,4}\.[a-z0-9-]{1,57}-[0-9a-f]{5})"
_PROCESS = (
    r"\[(?:rank|default)(\d+)\]:|\[\d+,(\d+)\] ?<std(?:err|out)>:|\[(\d{1,4})\](?:<std(?:err|out)>:| )|"
    r"\w{3} \w{3} [ \d]\d [\d:]{8} \d{4}\[(\d{1,4})\]<std(?:err|out)>:|"  # horovodrun can put the time first.
    r"\((?:[\w.:=-]{1,60} ){0,3}pid=(\d+)[^)]{0,60}\)| {0,3}(\d{1,4}):(?= |$)|"
    rf"(\d+\.\d+\.\d+\.\d+|(?:worker|node|gpu|host)[\w.-]{{0,40}}\d|{_POD}):(?= |$)"
)
_LEVELS = "DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL|FATAL"
_TIME = r"(?:\d\d(?:\d\d)?[-/])?\d\d[-/]\d\d(?:\d\d)?[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_GLOG = rf"(?:\[?([IWEF])\d{{3,8}} |\[([IWEF]) |{_TIME}: ([IWEF]) )[^\]]{{0,200}}\] ?"
_NAME = r"[\w.:<>/-]{1,80}"
_STAMP = (
    rf"(?:\[?{_TIME}\]?:?(?: ?\[(?!{_LEVELS}){_NAME}\]| [-|] (?!{_LEVELS}){_NAME}(?= [-|] )"
    rf"| {_NAME}:(?= \[(?:{_LEVELS})))?(?: [-|])? ?)?"
    rf"(?:\[?({_LEVELS})\b(?:\|{_NAME})?\]?(?::[\w.]{{1,80}}:(?! )|:| *[-|](?= ))?(?: {_TIME})?"
    rf"(?: \[[\w.]{{1,80}}:\d+[\w:]{{0,80}}\]| {_NAME} -(?= )| -(?= ))? ?)?"
)
_WARNING = r"(?i:^\W{0,3}(?:\w+: )?warn(?:ing)?\b)|[a-z]Warning\b|\bWARNING\b|\[(?:INFO|DEBUG)\]|NCCL INFO"


class Level(Enum):
    NONE = auto()
    STAMPED = auto()
    """The line has a time but no level."""
    QUIET = auto()
    """The line is a warning, or less."""
    ERROR = auto()
    FATAL = auto()


_BY_INITIAL = {"D": Level.QUIET, "I": Level.QUIET, "W": Level.QUIET, "E": Level.ERROR, "C": Level.FATAL}


class Line(NamedTuple):
    process: str
    """This is the rank, pid or host in the line's prefix, if it has one."""
    level: Level
    text: str
    """The text keeps its indentation."""


def parse(line: str) -> Line:
    """Split a line that has no control codes. A progress bar that the line was printed behind is dropped."""
    text, process = line[:_MAX_LENGTH], ""
    if "/" in text and "]" in text and (bars := list(re.finditer(_BAR_END, text))):
        text = text[bars[-1].end() :].strip() or text
    level = Level.NONE
    for _ in range(_MAX_PREFIXES):
        if prefix := re.match(_PROCESS, text):
            process, text = prefix[prefix.lastindex or 0], text[prefix.end() :].removeprefix(" ")
            continue
        found, rest = _without_stamp(text)
        if rest == text:
            break
        level, text = found if level in (Level.NONE, Level.STAMPED) else level, rest
    if text.lstrip().startswith(("| ", "+ Exception Group")) and text.startswith("  "):  # An exception group's margin.
        text = text.lstrip()[2:]
    return Line(process, level, text)


def is_warning(line: Line) -> bool:
    return line.level is Level.QUIET or bool(re.search(_WARNING, line.text))


@lru_cache(maxsize=1024)
def _without_stamp(text: str) -> tuple[Level, str]:
    stamp = re.match(_GLOG, text) or re.match(_STAMP, text)
    if not stamp or not stamp[0]:
        return Level.NONE, text
    level = _BY_INITIAL.get(stamp[stamp.lastindex][0], Level.FATAL) if stamp.lastindex else Level.STAMPED
    return level, text[stamp.end() :]
