"""Find the numbers in a line of a program's output: `name=value` pairs, a JSON object, or a framework's own report."""

import json
import re
from collections.abc import Iterator

from oarlock.core.measures import NUMBER, STEP_NAMES, better, percentage
from oarlock.core.text import printable

_LONGEST_LINE, _LONGEST_NAME, _DEEPEST = 20_000, 100, 5
_START, _END = r"(?<![^\s,;|\[])", r"(?:/[0-9]+)?(?=$|[\s,;|\]]|[.:](?:\s|$))"  # In epoch=3/10, it is the 3.
# Not a flag, nor the start of an address or a version.
_PAIR = re.compile(rf"{_START}([A-Za-z_][\w./@-]{{0,99}})( = |=|: ?)({NUMBER})(%?){_END}")
_COUNTER = re.compile(rf"{_START}((?i:{'|'.join(STEP_NAMES)})) ([0-9]{{1,18}}){_END}")
_ROUND = re.compile(r"\[([0-9]{1,18})\]\t")  # XGBoost's and LightGBM's.
_WRAPPED = re.compile(rf"\b(?:tensor|Array|np\.\w+)\(({NUMBER})(?:,[^()]*)?\)")
_CALL = re.compile(r"\w\([^()]*\)")
_WORDS = {"nan": "NaN", "inf": "Infinity", "None": "null", "True": "true", "False": "false"}


def read_line(line: str) -> dict[str, float]:
    if len(line) > _LONGEST_LINE or line.startswith("oarlock: ") or not re.search(r"[0-9]|[=:] ?-?(?i:nan|inf)", line):
        return {}
    found = {"round": float(start[1])} if (start := _ROUND.match(line)) else {}
    line = _WRAPPED.sub(r"\1", printable(line.replace("\t", " ")))
    if "{" in line and line.rstrip().endswith("}") and (data := _object(line[line.find("{") :])) is not None:
        return dict(_numbers(data, "", 0))
    line = _CALL.sub("", line)
    found |= {name.lower(): float(value) for name, value in _COUNTER.findall(line)}
    for name, mark, value, percent in _PAIR.findall(line):
        if mark == "=" or _sounds_like_one(name):
            found[name] = percentage(value) if percent else float(value)
    return found


def _sounds_like_one(name: str) -> bool:
    """Far more lines have `name: value`, such as an exit code, a line of a traceback or a timestamp."""
    return name.lower() in (*STEP_NAMES, "lr", "learning_rate") or (
        bool(better(name)) and not name.endswith(("Error", "ERROR"))
    )


def _object(text: str) -> object:
    """A dict that Python printed does too."""
    respelt = re.sub(r"(?<=: )(-?)(nan|inf|None|True|False)\b", lambda word: word[1] + _WORDS[word[2]], text)
    for each in (text, respelt.replace("'", '"')):
        try:
            return json.loads(each, parse_int=float)
        except (ValueError, RecursionError):
            continue
    return None


def _numbers(data: object, name: str, depth: int) -> Iterator[tuple[str, float]]:
    if isinstance(data, dict) and depth < _DEEPEST:
        for key, item in data.items():
            yield from _numbers(item, printable(f"{name}.{key}" if name else key), depth + 1)
    elif isinstance(data, float | str) and 0 < len(name) <= _LONGEST_NAME and re.fullmatch(NUMBER, str(data)):
        yield name, float(data)
