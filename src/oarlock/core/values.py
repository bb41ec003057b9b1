"""Parse the values in a job. Each parser raises `InvalidInputError` with the value and how to correct it."""

import math
import os
import posixpath
import re
import unicodedata
import zlib
from collections.abc import Sequence

from oarlock.core.errors import InvalidInputError
from oarlock.core.text import MASK, match_spelling, quote, spelling_hint

MAX_NAME_LENGTH = 49
"""This is Arena's limit. It leaves room for a role and an index in the 63 characters of a host name."""

NAME_PATTERN = r"[a-z]([-a-z0-9]*[a-z0-9])?"
_NUMBER = r"(?:[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})"
_DURATION_PART = rf"({_NUMBER})(ns|us|µs|ms|s|m|h|d)"
DURATION_PATTERN = rf"0|(?:{_DURATION_PART})+"
QUANTITY_PATTERN = rf"\+?({_NUMBER})(?:[eE]([-+]?[0-9]{{1,2}})|([KMGTPE]i|[mkMGTPE]))?"
VARIABLE_NAME = re.compile(r"[-._a-zA-Z][-._a-zA-Z0-9]*")
_LABEL_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_MAX_URL_LENGTH = 8000
_MAX_DURATION = 3650 * 86400
_FACTORS: dict[str, float] = {
    "": 1,
    "m": 1e-3,
    **{unit: 1000**power for power, unit in enumerate("kMGTPE", 1)},
    **{f"{unit}i": 1024**power for power, unit in enumerate("KMGTPE", 1)},
}


def as_text(value: object) -> str:
    """Convert one value from a file, a flag or Python to the text that the parsers take."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if value is None:
        raise InvalidInputError('has no value. Give it one; write "" for empty text.')
    if not isinstance(value, str | int | float):
        raise InvalidInputError(f"is {quote(value)}, where one value belongs. If it is text, put it in quotes.")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if not text.isprintable() and re.search("[\0\ud800-\udfff]", text):
        raise InvalidInputError("holds a NUL or bytes that are not UTF-8. Remove them.")
    return text


def parse_boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise InvalidInputError(f"{quote(text)} is neither true nor false. Write one of those.")
    return _BOOLEANS[text.lower()]


def one_of(text: str, choices: Sequence[str]) -> str:
    if choice := match_spelling(text, choices):
        return choice
    raise InvalidInputError(f"{quote(text)} is not one of the choices. {spelling_hint(text, choices)}")


def parse_name(text: str) -> str:
    """Check a job's name. It must be a DNS-1035 label, since it becomes part of host names."""
    if len(text) <= MAX_NAME_LENGTH and re.fullmatch(NAME_PATTERN, text):
        return text
    raise InvalidInputError(
        f"{quote(text)} is not a valid name. A name has at most {MAX_NAME_LENGTH} lower-case letters, digits "
        f"and hyphens, starts with a letter and does not end with a hyphen. Try {to_valid_name(text)!r}."
    )


def to_valid_name(text: str) -> str:
    """Return the valid job name that is nearest to the text. A hash stands for letters that are not Latin."""
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).lower()
    mended = re.sub(r"[^a-z0-9]+", "-", unaccented).strip("-")
    has_lost_letters = any(each.isalnum() and not each.isascii() for each in unaccented)
    suffix = f"-{zlib.crc32(unaccented.encode(errors='replace')) >> 8:06x}" if has_lost_letters else ""
    return (mended if mended[:1].isalpha() else f"job-{mended}")[: MAX_NAME_LENGTH - len(suffix)].rstrip("-") + suffix


def name_with_suffix(name: str, suffix: str, room: int = 0) -> str:
    """Join them, leaving the suffix at least that much room. A long name is shortened, and a hash keeps it unique."""
    length = MAX_NAME_LENGTH - max(len(suffix), room)
    stem = name if len(name) <= length else f"{name[: length - 7].rstrip('-')}-{zlib.crc32(name.encode()) >> 8:06x}"
    return stem + suffix


def parse_namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise InvalidInputError(f"{quote(text)} cannot be a namespace. Use lower-case letters, digits and '-'.")
    return text


def parse_folder_name(text: str) -> str:
    if "/" in text or not text.strip(". "):
        raise InvalidInputError(f"{quote(text)} is not the name of one folder. Write it like current.")
    return text


def parse_duration(text: str) -> float:
    """Parse a duration in Go's syntax (`90s`, `2h22m`), with `d` for days added, into seconds."""
    if not re.fullmatch(DURATION_PATTERN, text):
        if re.fullmatch(_NUMBER, text):
            raise InvalidInputError(f"{quote(text)} has no unit. Write {text}s, {text}m or {text}h.")
        raise InvalidInputError(f"{quote(text)} is not a duration. Write it like 90s, 15m, 2h30m or 7d.")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, text))
    if seconds > _MAX_DURATION:
        raise InvalidInputError(f"{quote(text)} is too long. The most is 3650d.")
    return seconds


def timeout_seconds(duration: str | None) -> float | None:
    """Return a timeout or TTL in seconds, or None if there is none. As in Arena, 0 means none."""
    return parse_duration(duration or "0") or None


def whole_seconds(duration: str | None) -> int:
    return math.ceil(parse_duration(duration or "0"))


def _quantity(text: str) -> float | None:
    match = re.fullmatch(QUANTITY_PATTERN, text)
    return float(f"{match[1]}e{match[2] or 0}") * _FACTORS[match[3] or ""] if match else None


def parse_cpu(value: str | float) -> float:
    """Parse a Kubernetes quantity into a number of cores."""
    cores = _quantity(str(value))
    if cores is None or not 0.001 <= cores <= 100_000:
        raise InvalidInputError(f"{quote(value)} is not a number of CPUs. Write it like 2, 0.5 or 500m.")
    return round(cores, 3)


def parse_memory(value: str | int) -> int:
    """Parse a Kubernetes quantity into a number of bytes."""
    text = str(value)
    amount = _quantity(text)
    if amount is not None and 2**20 <= amount < 2**63:
        return round(amount)
    fix = "Write it like 512Mi or 4Gi."
    if near := re.fullmatch(rf"(?i)({_NUMBER}) ?([mgt])i?b?", text):
        meant = f"{near[1]}{near[2].upper()}i"
        fix = f"Did you mean {meant!r}?" if meant != text and float(near[1]) >= 1 else fix
    if amount is None or amount >= 2**63:
        raise InvalidInputError(f"{quote(value)} is not an amount of memory. {fix}")
    raise InvalidInputError(f"{quote(value)} means {amount:g} bytes, and the least is 1Mi. {fix}")


def parse_jvm_memory(text: str) -> int:
    """Parse a size as Spark writes it into bytes. Its units are binary, and a bare number means MiB."""
    if size := re.fullmatch(r"([0-9]{1,12})(?:([kmgtp])b?)?", text.lower()):
        return int(size[1]) << 10 * ("kmgtp".index(size[2] or "m") + 1)
    fix = "Write it like 500m or 2g."
    if near := re.fullmatch(rf"(?i)({_NUMBER}) ?([mgt])i?b?", text):
        fix = f"Did you mean '{round(float(near[1]) * 1024 ** 'mgt'.index(near[2].lower()))}m'?"
    raise InvalidInputError(f"{quote(text)} is not a size as the JVM writes them. {fix}")


def parse_processes(value: str | int) -> str | int:
    """Parse the processes per replica: a number, or `auto`, `cpu` or `gpu`."""
    text = str(value).lower()
    if text in ("auto", "cpu", "gpu"):
        return text
    if re.fullmatch(r"[1-9][0-9]{0,3}", text):
        return int(text)
    raise InvalidInputError(f"{quote(value)} is not a process count. Use auto, cpu, gpu or 1 to 9999.")


def parse_variable_name(text: str) -> str:
    if not VARIABLE_NAME.fullmatch(text):
        name = re.split("[= ]", text)[0]  # What follows may be a value, and so a secret.
        raise InvalidInputError(
            f"{quote(name if name == text else name + '...')} is not a variable's name. "
            "Use letters, digits and underscores, with no digit first."
        )
    return text


def parse_label_key(text: str) -> str:
    if not re.fullmatch(rf"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_LABEL_WORD}", text):
        raise InvalidInputError(
            f"{quote(text)} is not a valid key. Write it like team or example.org/team: at most 63 letters, "
            "digits, '-', '_' and '.', with a letter or digit at each end."
        )
    return text


def parse_label_value(text: str) -> str:
    if text and not re.fullmatch(_LABEL_WORD, text):
        raise InvalidInputError(
            f"{quote(text)} is not a valid label value. Use at most 63 letters, digits, '-', '_' and '.', "
            "with a letter or digit at each end. An annotation holds any text."
        )
    return text


def parse_object_name(text: str) -> str:
    if len(text) > 253 or not re.fullmatch(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?", text):
        raise InvalidInputError(
            f"{quote(text)} cannot name a Kubernetes object. Use lower-case letters, digits, '-' and '.'."
        )
    return text


def parse_secret_key(text: str) -> tuple[str, str]:
    """Parse SECRET/KEY. An error does not show the text, which may be the secret itself."""
    if not (match := re.fullmatch(r"([a-z0-9](?:[-a-z0-9.]*[a-z0-9])?)/([-._a-zA-Z0-9]+)", text)):
        raise InvalidInputError("is not a key of a Secret. Write SECRET/KEY, such as wandb/token.")
    return match[1], match[2]


def parse_secret_url(text: str) -> str:
    """Check an http or https URL. An error shows no part of the text, since any part may be the secret."""
    if text == MASK:
        raise InvalidInputError(f"is {MASK}, where the URL was masked as a secret. Give the URL again.")
    if not text.lower().startswith(("http://", "https://")):
        raise InvalidInputError("is not an http or https URL. Write one such as https://example.org/hook.")
    if not re.fullmatch(r"[!-~]+", text):
        raise InvalidInputError("has a space, or a character that a URL cannot hold. Remove it, or percent-encode it.")
    if len(text) > _MAX_URL_LENGTH:
        raise InvalidInputError(f"is over {_MAX_URL_LENGTH:,} characters long. Give a shorter URL.")
    host = r"(?:[-\w]{1,63}\.)*[-\w]{1,63}\.?|\[[0-9a-fA-F.]*:[0-9a-fA-F:.]+\]"
    match = re.fullmatch(rf"\w+://(?:[^/?#\[\]]*@)?(?:{host})(?::([0-9]{{1,5}}))?(?:[/?#].*)?", text)
    if not match or not 1 <= int(match[1] or 1) <= 65535:
        raise InvalidInputError("has no valid host and port. Write https://HOST/PATH or https://HOST:PORT/PATH.")
    return text


def parse_device(text: str) -> str:
    if text == "nvidia.com/gpu":
        raise InvalidInputError(f"{quote(text)} has a setting of its own. Use gpus.")
    if "/" not in text and not text.startswith("hugepages-") and text != "ephemeral-storage":
        raise InvalidInputError(f"{quote(text)} is not a device. Write it with its vendor, like amd.com/gpu.")
    return parse_label_key(text)


def parse_quantity(text: str) -> float:
    """Parse any Kubernetes quantity."""
    if (amount := _quantity(text)) is None:
        raise InvalidInputError(f"{quote(text)} is not a quantity. Write it like 1 or 2Gi.")
    return amount


def parse_mount_path(text: str) -> str:
    if not text.startswith("/") or not text.strip("/"):
        raise InvalidInputError(f"{quote(text)} cannot be mounted. Give an absolute path other than /.")
    return text


def parse_non_empty(text: str) -> str:
    if not text.strip():
        raise InvalidInputError("is empty. Give it a value.")
    return text


def path_in_output(source: str) -> str | None:
    """Return the path within a job's output folder that a model's source names, or None if it lies elsewhere."""
    within = re.sub(r"\A\$(OARLOCK_OUTPUT_DIR\b|\{OARLOCK_OUTPUT_DIR\}|\(OARLOCK_OUTPUT_DIR\))/*", "./", source)
    path = posixpath.normpath(within)
    is_elsewhere = not source or re.match(r"[/~$]|[^/]*:", within) or path.partition("/")[0] == ".."
    return None if is_elsewhere else path
