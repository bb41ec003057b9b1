"""Find the numbers in a line of a program's output: `name=value` pairs, or a JSON object."""

import json
import re
from collections.abc import Iterator

from oarlock.job.measures import NUMBER
from oarlock.text import printable

_LONGEST_LINE, _LONGEST_NAME, _DEEPEST = 20_000, 100, 5
# Not a flag, an argument of a call, or the start of an address or a version. In epoch=3/10, it is the 3.
_PAIR = re.compile(rf"(?<![^\s,;|\[])([A-Za-z_][\w./@-]{{0,99}})=({NUMBER})(%?)(?:/[0-9]+)?(?=$|[\s,;|\]]|\.(?:\s|$))")
_CALL = re.compile(r"\w\([^()]*\)")


def read_line(line: str) -> dict[str, float]:
    if len(line) > _LONGEST_LINE or ("=" not in line and "{" not in line) or line.startswith("oarlock: "):
        return {}
    line = printable(line.replace("\t", " "))
    if line.rstrip().endswith("}") and (data := _object(line[line.find("{") :])) is not None:
        return dict(_numbers(data, "", 0))
    pairs = _PAIR.findall(_CALL.sub("", line))
    return {name: float(f"{float(value) / 100:.15g}") if percent else float(value) for name, value, percent in pairs}


def _object(text: str) -> object:
    """A dict that Python printed does too."""
    respelt = re.sub(r"(?<=: )(-?)(nan|inf|None|True|False)\b", lambda word: word[1] + _WORDS[word[2]], text)
    for each in (text, respelt.replace("'", '"')):
        try:
            return json.loads(each, parse_int=float)
        except (ValueError, RecursionError):
            continue
    return None


_WORDS = {"nan": "NaN", "inf": "Infinity", "None": "null", "True": "true", "False": "false"}


def _numbers(data: object, name: str, depth: int) -> Iterator[tuple[str, float]]:
    if isinstance(data, float) and 0 < len(name) <= _LONGEST_NAME:
        yield printable(name), data
    elif isinstance(data, dict) and depth < _DEEPEST:
        for key, item in data.items():
            yield from _numbers(item, f"{name}.{key}" if name else key, depth + 1)
