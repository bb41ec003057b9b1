"""Add the flags by which the user chose a backend to the commands that our messages suggest.

A message suggests a command in one of two forms. A bare one starts the message or follows ": ", "&& " or "Use ", and
runs to the end of its clause. A quoted one follows "with", "See" or "and", or stands before a verb such as "shows".
Any other quoted text, and any indented line, is the user's own.
"""

import re
import shlex
from collections.abc import Mapping

import click

_FLAGS = {"on": ("--on",), "namespace": ("-n", "--namespace"), "context": ("--context",), "kubeconfig": ("--config",)}
_COMMAND = r"oarlock(?: [-\w:/=@]+(?:\.[-\w:/=@]+)*)+"
_PARTS = "|".join(
    (
        r"(?m:^[ \t].*)",
        rf"""\b(?:with|See|and) (?P<mark>['"])(?P<object>{_COMMAND})(?P=mark)""",
        rf"(?<!\w)'(?P<subject>{_COMMAND})' (?:shows|lists|starts|removes)\b",
        r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")""",
        rf"(?:\A|(?<=: )|(?<=&& )|(?<=Use ))(?P<bare>{_COMMAND})(?=[.,]?(?:\n|\Z)|[.,] | &&)",
    )
)


def with_flags(message: str, ctx: click.Context | None = None) -> str:
    """Return one of our own messages, with the user's flags on each command that it suggests."""
    ctx = ctx or click.get_current_context(silent=True)
    if not ctx or not (given := ctx.meta.get("oarlock.client")) or "oarlock " not in message:
        return message
    root = ctx.find_root()

    def complete(match: re.Match[str]) -> str:
        for form in ("object", "subject", "bare"):
            if match[form]:
                return match[0].replace(match[form], _completed(match[form], given, root))
        return match[0]

    return re.sub(_PARTS, complete, message)


def _completed(line: str, given: Mapping[str, str], root: click.Context) -> str:
    words = line.split(" ")
    end = words.index("--") if "--" in words else len(words)
    written = {word.partition("=")[0] for word in words[:end]}
    taken = set() if "--help" in written else _flags_of(words[1:end], root)
    for key, names in reversed(_FLAGS.items()):
        if key in given and names[-1] in taken and written.isdisjoint(names):
            words[end:end] = names[0], shlex.quote(given[key])
    return " ".join(words)


def _flags_of(words: list[str], root: click.Context) -> set[str]:
    """Return the flags of the command that the words name. There are none if they name no command."""
    command = root.command
    for word in words:
        if not isinstance(command, click.Group) or not (inner := command.get_command(root, word)):
            break
        command = inner
    return set() if command is root.command else {name for each in command.params for name in each.opts}
