"""Ship the folders `core` and `runtime` in a ConfigMap, so that the helper image can run their programs."""

from functools import cache
from pathlib import Path

from oarlock.job.plan import SCRIPTS
from oarlock.runtime.kubernetes.objects import Object

_PACKAGE = SCRIPTS.parents[1]
_NOT_FOR_HELPERS = {SCRIPTS, SCRIPTS.parent / "model_server"}


def command(program: str) -> list[str]:
    """Return the command that runs a module of `runtime` in the folder where `volume_source` is mounted."""
    return ["python3", "-S", "-m", f"oarlock.runtime.{program}"]  # Without -S, an image's own Oarlock could win.


def code() -> dict[str, str]:
    """Return the ConfigMap's data."""
    return {key: (_PACKAGE / path).read_text("utf-8") for key, path in _paths().items()}


def volume_source(config_map: str) -> Object:
    items = [{"key": key, "path": f"oarlock/{path}"} for key, path in _paths().items()]
    return {"configMap": {"name": config_map, "items": items}}


def scripts(names: list[str]) -> dict[str, str]:
    """Return the ConfigMap's data for files of runtime/scripts, which run in the job's own image."""
    return {script_key(name): (SCRIPTS / name).read_text("utf-8") for name in names}


def script_key(name: str) -> str:
    return name.replace("/", ".")


@cache
def _paths() -> dict[str, Path]:
    files = (file for folder in ("core", "runtime") for file in (_PACKAGE / folder).rglob("*.py"))
    paths = sorted(file.relative_to(_PACKAGE) for file in files if _NOT_FOR_HELPERS.isdisjoint(file.parents))
    return {".".join(path.parts): path for path in paths}  # A key cannot contain a slash.
