"""Keep a user's OIDC tokens in the kubeconfig, and leave the rest of its text as it is."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from oarlock.backends.kubernetes.connection.kubeconfig import LOADER, read_user
from oarlock.core.errors import BackendError, InvalidInputError
from oarlock.core.text import decode_text, quote

_LOCK_TIMEOUT_SECONDS = 30


def read(file: Path, user: str) -> dict[str, Any]:
    """Return the settings of the user's auth-provider, as the file has them now."""
    provider = read_user(file, user).get("auth-provider")
    config = provider.get("config") if isinstance(provider, dict) else None
    if not isinstance(config, dict):
        raise InvalidInputError(f"{file}: the auth-provider of user {quote(user)} has no config. Log in again.")
    return config


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Hold the lock that kubectl takes to change a kubeconfig, which is a file beside it."""
    lock, deadline = Path(f"{file}.lock"), time.monotonic() + _LOCK_TIMEOUT_SECONDS
    with _explaining_errors(lock):
        while True:
            with suppress(FileExistsError):
                lock.touch(mode=0o600, exist_ok=False)
                break
            if time.monotonic() >= deadline:
                raise BackendError(f"{file} is locked. If no kubectl or oarlock is changing it, remove {lock}.")
            time.sleep(0.05)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def check_writable(file: Path, user: str) -> None:
    """Raise the error that `write` would, as far as that can be known without changing the file."""
    with _explaining_errors(file), file.open("r+b") as stream:
        with_tokens(decode_text(stream.read()), user, {"id-token": "a", "refresh-token": "b"}, file)


def write(file: Path, user: str, tokens: dict[str, str]) -> None:
    """Write in place, as kubectl does. That keeps the file's owner, mode and links, and works on a mounted file."""
    with _explaining_errors(file), file.open("r+b") as stream:
        raw = stream.read()
        old = decode_text(raw)
        new = with_tokens(old, user, tokens, file)
        # The old text first grows by blank lines, so that a full disk stops this before anything is lost.
        for text in (old, new):
            stream.seek(0)
            stream.write(text.ljust(max(len(old), len(new)), "\n").encode(json.detect_encoding(raw)))
            stream.flush()
            os.fsync(stream.fileno())
        stream.truncate(len(new.encode(json.detect_encoding(raw))))


def with_tokens(text: str, user: str, tokens: dict[str, str], file: Path) -> str:
    """Return the text of a kubeconfig with new values for the user's tokens. The user must have a refresh-token."""
    with suppress(yaml.YAMLError, LookupError):
        for key, token in tokens.items():
            text = _with_value(text, _config_node(text, user), key, json.dumps(token))
        fields = _fields(_config_node(text, user))
        if all(fields[key][1].value == token for key, token in tokens.items()):
            return text
    raise InvalidInputError(
        f"{file}: the tokens of user {quote(user)} cannot be replaced. Write each as a plain value, with no alias."
    )


def _with_value(text: str, config: Any, key: str, value: str) -> str:
    fields = _fields(config)
    if key not in fields:
        mark = fields["refresh-token"][0].start_mark
        separator = ", " if config.flow_style else ("\r\n" if "\r\n" in text else "\n") + " " * mark.column
        name = json.dumps(key) if config.flow_style else key
        return f"{text[: mark.index]}{name}: {value}{separator}{text[mark.index :]}"
    node = fields[key][1]
    start, old = node.start_mark.index, text[node.start_mark.index : node.end_mark.index].rstrip()
    anchor = match[0] + " " if (match := re.match(r"&\S+", old)) else ""
    return f"{text[:start]}{anchor if old else ' '}{value}{text[start + len(old) :]}"


def _config_node(text: str, user: str) -> Any:
    roots = [each for each in yaml.compose_all(text, Loader=LOADER) if isinstance(each, yaml.MappingNode)]
    node = {_fields(each)["name"][1].value: each for each in _fields(roots[0])["users"][1].value}[user]
    for key in ("user", "auth-provider", "config"):
        node = _fields(node)[key][1]
    return node


def _fields(mapping: Any) -> dict[str, tuple[Any, Any]]:
    """Return the nodes of each key and its value, including those that `<<` merges in."""
    if not isinstance(mapping, yaml.MappingNode):
        return {}
    yaml.constructor.SafeConstructor().flatten_mapping(mapping)
    return {key.value: (key, value) for key, value in mapping.value}


@contextmanager
def _explaining_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BackendError(
            f"Cannot write {file}: {error.strerror}. Refreshed OIDC tokens are kept in the kubeconfig, "
            "so it and its folder must be writable."
        ) from None
