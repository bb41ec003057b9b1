"""Turn each {{name}} of a job into the token of a slot, in such a way that its value stays text."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from oarlock.client.workflows.shell_quoting import Quoting, ShellText
from oarlock.core.errors import FieldPath, InvalidJobError
from oarlock.core.workflows.binding import token
from oarlock.core.workflows.space import PARAMETER_NAME
from oarlock.job.model import Job, Role

_Holder = TypeVar("_Holder", Job, Role)
_PLACEHOLDER = re.compile(rf"\{{\{{\{{\{{|\{{\{{ *({PARAMETER_NAME}(?:\.output)?) *\}}\}}", re.ASCII)
_SHELLS = ("sh", "bash", "dash", "ash", "zsh", "ksh")


def is_plain(value: str) -> bool:
    """Return whether a shell reads the value as itself, in quotes or not."""
    return bool(re.fullmatch(r"[-\w@%+:,./]+", value, re.ASCII))


class Placeholders:
    """Fills one step's job. `known` says of each name that may be used whether all of its values are plain."""

    def __init__(self, marker: str, known: Mapping[str, bool], explain_unknown: Callable[[str], str]) -> None:
        self._marker, self._known, self._explain_unknown = marker, known, explain_unknown
        self._variables: dict[str, str] = {}
        self.slots: list[str] = []
        """The slots that have been given tokens, in the order of those."""

    def token(self, slot: str) -> str:
        if slot not in self.slots:
            self.slots.append(slot)
        return token(self._marker, self.slots.index(slot))

    def in_job(self, job: Job) -> Job:
        """Fill the commands, arguments and variables."""
        roles = {name: self._in_holder(role, job, ("roles", name)) for name, role in job.roles.items()}
        job = replace(self._in_holder(job, job, ()), roles=roles)
        return replace(job, env=job.env | {variable: self.token(slot) for slot, variable in self._variables.items()})

    def in_text(self, text: str, path: FieldPath) -> str:
        """Fill text that no shell reads."""
        return _PLACEHOLDER.sub(lambda found: self.token(self._slot(found, path)) if found[1] else "{{", text)

    def refuse_others(self, job: Job) -> None:
        """Refuse a job that has been filled, if a known name is left in another of its fields."""
        rest = replace(job, command=None, args=None, env={}, sweep=None, evaluation=None)
        rest = replace(
            rest, roles={name: replace(role, command=None, args=None, env={}) for name, role in job.roles.items()}
        )
        for path, text in _texts(msgspec.to_builtins(rest), ()):
            for found in _PLACEHOLDER.finditer(text):
                if found[1] in self._known:
                    raise InvalidJobError(path, f"has {found[0]}, which works only in commands, args and variables.")

    def _in_holder(self, holder: _Holder, job: Job, path: FieldPath) -> _Holder:
        command: str | list[str] | None = holder.command
        args: list[str] | None = holder.args
        before: str | list[str] | None = job.command if command is None else command
        words = [*(before if isinstance(before, list) else ()), *(args or ())]
        script = _script_position(words) if isinstance(before, list) else None

        def filled(part: list[str], field: str, first: int) -> list[str]:
            fill = (self._in_shell if first + at == script else self.in_text for at in range(len(part)))
            return [each(word, (*path, field)) for each, word in zip(fill, part, strict=True)]

        if isinstance(command, str):
            command = self._in_shell(command, (*path, "command"))
        elif command:
            command = filled(command, "command", 0)
        env = {name: self.in_text(value, (*path, "env", name)) for name, value in holder.env.items()}
        return replace(holder, command=command, args=args and filled(args, "args", len(words) - len(args)), env=env)

    def _in_shell(self, text: str, path: FieldPath) -> str:
        """A plain value goes into the text, which keeps a trial's command readable. Any other comes in a variable."""
        shell = ShellText(text)

        def fill(found: re.Match[str]) -> str:
            if not found[1]:
                return "{{"
            slot, quoting = self._slot(found, path), shell.quoting_at(found.start())
            before, after = text[max(found.start() - 100, 0) : found.start()], text[found.end() : found.end() + 1]
            if before.endswith("$") and not before.endswith("\\$") and quoting is not Quoting.SINGLE:
                raise InvalidJobError(path, f"has a $ before {found[0]}, which a shell would misread. Remove it.")
            joins_a_neighbour = re.search(r"\$\w+$", before) or after in ("<", ">")
            if self._known[slot] and (quoting is Quoting.IMPOSSIBLE or not joins_a_neighbour):
                return self.token(slot)
            if quoting is Quoting.IMPOSSIBLE:
                problem = (
                    f"has {found[0]} after a backslash, in arithmetic or in a quoted here-document, where its value "
                    f"cannot be kept as text. Pass it in a variable, such as -e VALUE={found[0]}."
                )
                raise InvalidJobError(path, problem)
            return str(quoting.value).format(self._variable(slot))

        return _PLACEHOLDER.sub(fill, text)

    def _variable(self, slot: str) -> str:
        name = "OARLOCK_VALUE_" + re.sub(r"\W", "_", slot).upper()
        while slot not in self._variables and name in self._variables.values():
            name += "_"
        return self._variables.setdefault(slot, name)

    def _slot(self, found: re.Match[str], path: FieldPath) -> str:
        if found[1] not in self._known:
            raise InvalidJobError(path, f"has {found[0]}, {self._explain_unknown(found[1])}")
        return found[1]


def _script_position(words: list[str]) -> int | None:
    """Return the position of the word that is shell text, if these words run something like `sh -c TEXT`."""
    shell = next((at for at, word in enumerate(words) if posixpath.basename(word) in _SHELLS), len(words))
    flag = next((at for at in range(shell + 1, len(words)) if re.fullmatch(r"-[a-z]*c[a-z]*", words[at])), len(words))
    if not all(word[:1] in "-+" or word == "pipefail" for word in words[shell + 1 : flag]):
        return None
    return next((at for at in range(flag + 1, len(words)) if not words[at].startswith("-")), None)


def _texts(data: Any, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(data, str):
        yield path, data
    elif isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _texts(item, (*path, key))
