"""This module defines `oarlock completion`."""

import click
from click.shell_completion import get_completion_class

from oarlock.cli.arena_compat import Command


@click.command("completion", cls=Command)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion_command(ctx: click.Context, shell: str) -> None:
    """Print a script that completes commands, flags and job names.

    \b
      bash, zsh:  eval "$(oarlock completion bash)"
      fish:       oarlock completion fish | source
    """
    completion = get_completion_class(shell)
    assert completion
    print(completion(ctx.find_root().command, {}, "oarlock", "_OARLOCK_COMPLETE").source())
