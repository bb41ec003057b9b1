"""Locate Oarlock's files, and read and write the settings in its config file."""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from oarlock.core.errors import BackendError, InvalidInputError
from oarlock.core.text import decode_text, quote, spelling_hint
from oarlock.core.values import parse_cpu, parse_memory

VERSION = 1
BACKENDS = ("local", "kubernetes")


def parse_backend(text: str) -> str:
    if (name := "kubernetes" if text.lower() == "k8s" else text.lower()) in BACKENDS:
        return name
    raise InvalidInputError(f"{quote(text)} is not a backend. {spelling_hint(text, BACKENDS)}")


def parse_devices(text: str) -> str:
    devices = [device.strip() for device in text.split(",")]
    if len(set(devices)) < len(devices) or not all(re.fullmatch(r"[0-9]+|(GPU|MIG)-[-\w/]+", d) for d in devices):
        raise InvalidInputError(f"{quote(text)} is not a list of GPUs. Give each index or UUID once, like 0,1.")
    return ",".join(devices)


def parse_image(text: str) -> str:
    if not re.fullmatch(r"[\w][-\w.:/@]*", text):
        raise InvalidInputError(f"{quote(text)} is not an image. Write it like python:3.13-slim.")
    return text


def _cpu(text: str) -> str:
    parse_cpu(text)
    return text


def _memory(text: str) -> str:
    parse_memory(text)
    return text


class Setting(NamedTuple):
    help: str
    parse: Callable[[str], str]
    variable: str
    default: str | None = None


SETTINGS = {
    "on": Setting("Where jobs run: local or kubernetes.", parse_backend, "OARLOCK_ON", "local"),
    "gpus": Setting("The GPUs that local jobs share, such as 0,1. By default, all.", parse_devices, "OARLOCK_GPUS"),
    "helper_image": Setting(
        "An image with Python 3.11 or later, for Oarlock's own pods in a cluster.",
        parse_image,
        "OARLOCK_HELPER_IMAGE",
        "docker.io/library/python:3.13-slim",
    ),
    "helper_cpu": Setting("The CPUs of each of those pods, where a LimitRange needs that.", _cpu, "OARLOCK_HELPER_CPU"),
    "helper_memory": Setting("The memory of each of those pods, likewise.", _memory, "OARLOCK_HELPER_MEMORY"),
}


def _platform_folder(variable: str, default: str) -> Path:
    """Return the folder that platformdirs would. Importing that library would take a tenth of the time of `list`."""
    given = Path(os.environ.get(variable, ""))
    standard = "~/Library/Application Support" if sys.platform == "darwin" else default
    return Path(given if given.is_absolute() else os.path.expanduser(standard), "oarlock")  # noqa: PTH111 (never raises)


class Config:
    """A setting comes from its environment variable, else the config file, else its default."""

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        if home := home or os.environ.get("OARLOCK_HOME"):
            folder = Path(home).expanduser().absolute()
            self.file, self.state = folder / "config.toml", folder / "state"
        else:
            self.file = _platform_folder("XDG_CONFIG_HOME", "~/.config") / "config.toml"
            self.state = _platform_folder("XDG_DATA_HOME", "~/.local/share") / "state"

    def get(self, key: str) -> str | None:
        return self.explain(key)[0]

    def explain(self, key: str) -> tuple[str | None, str]:
        """Return a setting's value and its source: the name of a variable, `file` or `default`."""
        setting = _setting(key)
        if text := os.environ.get(setting.variable):
            return _parse(key, text, setting.variable), setting.variable
        stored = self._read()
        for name in stored.keys() - SETTINGS.keys():
            fix = f"{spelling_hint(name, SETTINGS)} 'oarlock config unset {name}' removes it."
            raise InvalidInputError(f"{self.file}: {quote(name)} is not a setting. {fix}")
        if key in stored:
            return _parse(key, stored[key], f"{self.file}: {key}"), "file"
        return setting.default, "default"

    def set(self, key: str, value: str) -> None:
        self._write(self._read() | {key: _parse(key, value, key)})

    def unset(self, key: str) -> None:
        stored = self._read()
        if stored.pop(key, None) is None:
            _setting(key)
        else:
            self._write(stored)

    def _read(self) -> dict[str, str]:
        try:
            content = self.file.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            raise BackendError(f"Cannot read {self.file}: {error.strerror}.") from error
        import tomllib  # noqa: PLC0415 (it is slow to import, and most users have no config file)

        try:
            data = tomllib.loads(decode_text(content))
        except UnicodeDecodeError:
            raise InvalidInputError(f"{self.file}: is not UTF-8 text. Save the file as UTF-8.") from None
        except (ValueError, RecursionError) as error:
            raise InvalidInputError(f"{self.file}: is not valid TOML: {error}. Fix or delete it.") from None
        stored = {
            key.lower(): ",".join(map(str, value)) if isinstance(value, list) else str(value)
            for key, value in data.items()
        }
        if (version := stored.pop("version", str(VERSION))) != str(VERSION):
            raise InvalidInputError(f"{self.file}: version {quote(version)} needs a newer Oarlock. Upgrade it.")
        return stored

    def _write(self, stored: dict[str, str]) -> None:
        import json  # noqa: PLC0415 (every command imports this module, and only `config` writes)

        lines = (
            f"{json.dumps(key) if key not in SETTINGS else key} = {json.dumps(value)}\n"
            for key, value in stored.items()
        )
        try:
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            target = self.file.resolve()  # It may be a link into the user's dotfiles.
            temporary = target.with_suffix(f".{os.getpid()}")
            temporary.touch(mode=0o600)
            temporary.write_text(f"version = {VERSION}\n{''.join(lines)}")
            temporary.replace(target)
        except OSError as error:
            raise BackendError(f"Cannot write {self.file}: {error.strerror}.") from error


def _setting(key: str) -> Setting:
    if key not in SETTINGS:
        raise InvalidInputError(f"{quote(key)} is not a setting. {spelling_hint(key, SETTINGS)}")
    return SETTINGS[key]


def _parse(key: str, text: str, where: str) -> str:
    parse = _setting(key).parse
    try:
        return parse(text)
    except InvalidInputError as error:
        raise InvalidInputError(f"{where}: {error}") from None
