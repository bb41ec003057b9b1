"""Format values for messages, and decode and show users' text safely."""

import re
from collections.abc import Callable, Iterable
from typing import Any

Notify = Callable[[str], None]
MASK = "***"
MASKED_URL = "https://masked.invalid/"
"""This stands for a secret URL where the job must remain valid, as in a dry run. Nothing is ever sent to it."""
GAP_MARK = b" missing here: "
"""Every line that Oarlock puts into a log where output was lost has this. Stored logs have it, so it never changes."""
NOTIFIED = "The notification was sent."

_ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)?|[ -~])?"
_CONTROLS = r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_COLOUR = r"\x1b\[[0-9;]*m"
_SECRET_NAME = r"pass|secret|token|credential|auth|key"
NO_OPERATOR = r"(?!&&|\|\||[;&|](?:\s|$))"
"""This lookahead ends an unquoted value where one of the shell's operators follows it."""
_MAX_VALUE_LENGTH = 120


def decode_text(content: bytes) -> str:
    """Decode a user's file as UTF-8, UTF-16 or UTF-32, with or without a BOM. Raise `UnicodeDecodeError` otherwise."""
    import json  # noqa: PLC0415 (every command imports this module, and most read no file)

    return content.decode(json.detect_encoding(content))


def printable(text: str, *, colours: bool = False) -> str:
    """Return the text as one line without terminal control codes. `colours` keeps those that set colours."""

    def replace(match: re.Match[str]) -> str:
        if match[0] == "\n":
            return " "
        return match[0] if colours and re.fullmatch(_COLOUR, match[0]) else ""

    return text if text.isprintable() else re.sub(f"{_ESCAPES}|{_CONTROLS}", replace, text)


def without_credentials(text: str) -> str:
    """Mask the user and password of every URL in the text."""
    return re.sub(r"(?<=://)[^/\s]+@", f"{MASK}@", text)


def without_secrets(line: str) -> str:
    """Mask what looks like a secret in a program's output. Launchers print their environment, and servers links."""
    line = re.sub(r"""([?&]token=|\bBearer )[^\s&'"]+""", rf"\1{MASK}", line)
    name = rf"""\b[A-Z0-9_]*(?:{_SECRET_NAME.upper()})[A-Z0-9_]*['"]?(?:=|: )"""
    assignment = rf"""({name})('[^']*'?|"[^"]*"?|(?:{NO_OPERATOR}[^\s,}}])+)"""
    return re.sub(assignment, lambda match: match[1] + masked(match[1], match[2]), without_credentials(line))


def masked(name: str, value: str) -> str:
    """Return the value of an environment variable, or a mask if its name suggests a secret."""
    words = set(re.findall(_SECRET_NAME, name.lower()))
    is_size = words <= {"token", "key"} and re.fullmatch(r"[0-9]{1,5}", value)  # Such as MAX_TOKENS=512 or KEY_DIM=64.
    return MASK if words and not is_size else without_credentials(value)


def masked_argument(word: str) -> str:
    """Mask any secret in an argument, including a Spark property of the form name=value."""
    setting = re.fullmatch(r"(?s)(\w+(?:\.[-\w]+)+)=(.*)", word)
    return f"{setting[1]}={masked(setting[1], setting[2])}" if setting else without_credentials(word)


def masked_data(data: Any, within: str = "") -> Any:
    """Return a job file or a spec with its secret-looking variables, passwords and secret URLs masked."""
    if isinstance(data, list):
        return [masked_data(item, within) for item in data]
    # A pod lists its variables this way.
    if isinstance(data, dict) and within == "env" and data.keys() == {"name", "value"}:
        return data | {"value": masked(str(data["name"]), str(data["value"]))}
    if isinstance(data, dict):
        are_named = within in ("env", "envVars", "env_vars", "conf", "git")
        if not within and data.get("notify"):  # A label or a variable may have that name too.
            data = data | {"notify": MASK}
        return {
            key: masked(key, item) if are_named and isinstance(item, str) else masked_data(item, key)
            for key, item in data.items()
        }
    return without_credentials(data) if isinstance(data, str) else data


def json_value(value: float | str | None) -> float | str | None:
    """Return NaN and infinity as text, since JSON has neither. Return any other value unchanged."""
    if isinstance(value, float) and value - value != 0:
        return "NaN" if value != value else "Infinity" if value > 0 else "-Infinity"
    return value


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def quote(value: object) -> str:
    """Format a user's value for an error message. A collection may hold secrets, so only its type is named."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    if isinstance(value, str):
        text, half = without_credentials(value), _MAX_VALUE_LENGTH // 2
        return repr(text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:half]}...{text[-half:]}")
    return repr(value) if isinstance(value, int | float | None) else f"a {type(value).__name__} object"


def join_words(words: Iterable[str], conjunction: str = "and", most: int = 30) -> str:
    """Join words as in `a, b and c`. If there are more than `most`, count the last ones instead."""
    items = list(words)
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def field_name(path: Iterable[str | int]) -> str:
    """Format a field's path, as in `roles.worker.replicas` or `mounts[0].path`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def log_notice(notice: str) -> None:
    import logging  # noqa: PLC0415 (it is slow to import, and the command line never logs)

    logging.getLogger("oarlock").warning("%s", notice)


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def match_spelling(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that the word spells, ignoring case, `_` and `-`. So `workingDir` matches `working_dir`."""
    folded = _fold(word)
    return next((choice for choice in choices if _fold(choice) == folded), None)


def _fold(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")


def near_match(word: str, choices: Iterable[str]) -> str | None:
    from difflib import get_close_matches  # noqa: PLC0415 (only error messages need it)

    lowered = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word.lower()[:100], lowered, n=1, cutoff=0.65)
    return lowered[matches[0]] if matches else None


def spelling_hint(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice nearest to an unknown word, or else lists every choice."""
    choices = list(choices)
    match = near_match(word, choices)
    return f"Did you mean {match!r}?" if match else f"Use {join_words(choices, 'or')}."


def format_duration(seconds: float) -> str:
    """Format a duration in its two largest units, as in `45s`, `3m20s`, `2h5m` or `3d4h`."""
    whole = int(max(seconds, 0))
    for size, unit, small_size, small_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= size:
            rest = whole % size // small_size
            return f"{whole // size}{unit}" + (f"{rest}{small_unit}" if rest else "")
    return f"{whole}s"


def format_number(value: float) -> str:
    """Format a measured value to six significant digits, or in full if it is whole."""
    if value != value:
        return "NaN"
    return f"{value:.0f}" if float(value).is_integer() and abs(value) < 1e15 else f"{value:.6g}"


def format_bytes(number_of_bytes: float) -> str:
    """Format a size in binary units, as in `512Mi` or `1.5Gi`."""
    for unit, factor in (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20)):
        if number_of_bytes >= factor:
            return f"{number_of_bytes / factor:.1f}".removesuffix(".0") + unit
    return f"{number_of_bytes / 2**10:.0f}Ki"


def output_text(output: bytes) -> str:
    """Return what a program has printed as text."""
    return output.decode(errors="replace")


def as_displayed(line: bytes) -> str:
    """Return the line as a terminal would leave it, which for a progress bar is only its last state."""
    return output_text(line).rstrip("\r\n").rpartition("\r")[2]
