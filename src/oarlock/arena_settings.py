"""Arena's settings file: `key=value` lines in $ARENA_CONFIG, else ~/.arena/config."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from oarlock.core.errors import InvalidInputError, InvalidJobError
from oarlock.core.text import match_spelling, near_match
from oarlock.core.values import parse_namespace

if TYPE_CHECKING:
    from oarlock.job.model import Job
    from oarlock.job.plan import Plan

_KEYS = ("namespace", "imagePullSecrets", "tfjob_role_sequence")
_MOST_BYTES = 2**20


class ArenaSettings(NamedTuple):
    file: str = ""
    namespace: str | None = None
    image_pull_secrets: tuple[str, ...] = ()
    role_sequence: tuple[str, ...] = ()


def read_arena_settings() -> ArenaSettings:
    import json

    file = os.path.expanduser(os.environ.get("ARENA_CONFIG") or "~/.arena/config")  # noqa: PTH111 (never raises)
    try:
        with Path(file).open("rb") as stream:
            content = stream.read(_MOST_BYTES)
        return parse_settings(content.decode(json.detect_encoding(content), "replace"), file)
    except (FileNotFoundError, NotADirectoryError):
        return ArenaSettings()
    except OSError as error:
        raise InvalidInputError(f"{file}: cannot be read: {error.strerror}. Check ARENA_CONFIG.") from None


def parse_settings(text: str, file: str) -> ArenaSettings:
    """Arena has more keys, for what Oarlock lacks. A line is never quoted: it may hold a token."""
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


def plan_with_settings(job: "Job", settings: ArenaSettings) -> "Plan":
    """They stand in for flags that were not given."""
    from oarlock.frameworks.planning import make_plan

    plan = make_plan(job)  # So that any error after this is the settings'.
    if settings == ArenaSettings() or job.conventions != "arena":
        return plan
    pod = replace(job.pod, image_pull_secrets=job.pod.image_pull_secrets or list(settings.image_pull_secrets))
    has_order = plan.job.kind == "tfjob" and plan.size > 1 and not job.placement.role_sequence
    placement = replace(job.placement, role_sequence=list(settings.role_sequence)) if has_order else job.placement
    try:
        return make_plan(replace(job, pod=pod, placement=placement))
    except InvalidJobError as error:
        raise InvalidJobError(error.path, error.problem, settings.file) from None
