"""Put together what a job ran, in the same way for every backend."""

import re
import shlex

import msgspec
from msgspec.structs import asdict

from oarlock.core.packages import read_packages
from oarlock.core.text import MASK, NO_OPERATOR, without_secrets
from oarlock.job.provenance import Origin, Provenance

_SECRET_SETTING = r"(?:password|passwd|secret|token|credentials|(?:api|access|secret|private)[-_]?key)"
_VALUE = rf"""(?:'[^']*'?|"[^"]*"?|(?:{NO_OPERATOR}[^\s'"])+)"""


class Program(msgspec.Struct):
    """These few fields of a job or a role say what it runs. They are much quicker to read than the whole job."""

    command: str | list[str] | None = None
    args: list[str] | None = None
    image: str | None = None
    roles: "dict[str, Program]" = {}


def provenance_of(name: str, job: Program | None, lead_role: str, origin: Origin, packages: str | None) -> Provenance:
    """`job` is None for a user who may not read it. `packages` is the line that the lead's hook has written."""
    python, versions = read_packages(packages or "")
    command = _command(job, lead_role) if job else None
    return Provenance(name=name, command=command, python=python, packages=versions, **asdict(origin))


def masked_command(text: str) -> str:
    """Mask what is given to a flag, a setting or a variable whose name suggests a secret."""
    given = rf"(?i)((?<!\S)-[-\w.]*{_SECRET_SETTING}\s+(?!-)|{_SECRET_SETTING}=|\bBearer\s+){_VALUE}"
    quoted_whole = rf"""(?i)(?<!\S)((['"])-[-\w.]*{_SECRET_SETTING}=)(?:(?!\2).)*"""
    return re.sub(given, rf"\1{MASK}", without_secrets(re.sub(quoted_whole, rf"\1{MASK}", text)))


def _command(job: Program, lead_role: str) -> str | None:
    role = job.roles.get(lead_role)
    command = role.command if role and role.command is not None else job.command
    args = role.args if role and (role.args is not None or role.command is not None) else job.args
    words = [command if isinstance(command, str) else shlex.join(command or ()), shlex.join(args or ())]
    return masked_command(" ".join(words).strip()) or None
