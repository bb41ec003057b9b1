"""A group of commands, one of whose names may be left out."""

from collections.abc import Mapping

import click

from oarlock.cli.arena_compat import Group
from oarlock.core.text import near_match, quote
from oarlock.frameworks import find_framework


class DefaultGroup(Group):
    default: str
    """This command gets any arguments that do not name one."""
    jobs_hint: str
    """This is said to whoever uses a command for jobs, whose name fills its {}."""
    own_hints: Mapping[str, str] = {}
    """Some of those have an equal for the group."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        first = next(self.remaining_args(ctx, args), None)
        if first is None or first in ctx.help_option_names or self.get_command(ctx, first):
            return super().parse_args(ctx, args)
        if first in self.own_hints:
            ctx.fail(f"{quote(first)} is not a command here. Try: {self.own_hints[first]}")
        if first in ("logs", "why", "stop", "metrics", "wait"):
            ctx.fail(self.jobs_hint.format(first))
        may_be_misspelt = not first.startswith("-") and not find_framework(first)
        if may_be_misspelt and (match := near_match(first, self.list_commands(ctx))):
            ctx.fail(f"{quote(first)} is neither a command nor a kind of job. Did you mean {match!r}?")
        return super().parse_args(ctx, [self.default, *args])
