"""Read Arena's settings file, which holds `key=value` lines, from $ARENA_CONFIG or else ~/.arena/config."""

import os
from pathlib import Path
from typing import NamedTuple

from oarlock.core.errors import InvalidInputError
from oarlock.core.text import decode_text, match_spelling, near_match
from oarlock.core.values import parse_namespace

_KEYS = ("namespace", "imagePullSecrets", "tfjob_role_sequence")
_MAX_BYTES = 2**20


class ArenaSettings(NamedTuple):
    file: str = ""
    namespace: str | None = None
    image_pull_secrets: tuple[str, ...] = ()
    role_sequence: tuple[str, ...] = ()


def read_arena_settings() -> ArenaSettings:
    file = os.path.expanduser(os.environ.get("ARENA_CONFIG") or "~/.arena/config")  # noqa: PTH111 (never raises)
    try:
        with Path(file).open("rb") as stream:
            content = stream.read(_MAX_BYTES)
        return parse_settings(decode_text(content), file)
    except UnicodeDecodeError:
        raise InvalidInputError(f"{file}: is not UTF-8 text. Save the file as UTF-8.") from None
    except (FileNotFoundError, NotADirectoryError):
        return ArenaSettings()
    except OSError as error:
        raise InvalidInputError(f"{file}: cannot be read: {error.strerror}. Check ARENA_CONFIG.") from None


def parse_settings(text: str, file: str) -> ArenaSettings:
    """Parse the settings, ignoring those for features that Oarlock lacks.

    An error never quotes a line, because the line may hold a token.
    """
    values: dict[str, str] = {}
    for number, line in enumerate(text.splitlines(), 1):
        key, equals, value = (part.strip() for part in line.partition("="))
        if key.startswith("#") or not (key or equals):
            continue
        if not equals:
            raise InvalidInputError(f"{file}:{number}: has no '='. Write KEY=VALUE, or start the line with #.")
        if known := match_spelling(key, _KEYS):
            values[known] = value.partition(" #")[0].strip().strip("\"'")
        elif meant := near_match(key, _KEYS):
            raise InvalidInputError(f"{file}:{number}: is not one of Arena's settings. Did you mean {meant!r}?")
    secrets, roles = (tuple(filter(None, map(str.strip, values.get(key, "").split(",")))) for key in _KEYS[1:])
    try:
        namespace = parse_namespace(values["namespace"]) if values.get("namespace") else None
    except InvalidInputError as error:
        raise InvalidInputError(f"{file}: namespace: {error}") from None
    return ArenaSettings(file, namespace, secrets, roles)
