"""Commands about Oarlock itself: doctor, config, schema, completion and version."""

import sys
from pathlib import Path

import click

from oarlock import __version__
from oarlock.cli.arena import Command, Group
from oarlock.cli.common import backend_options, notify, open_client, output_option, show, table
from oarlock.config import SETTINGS, Config


@click.command("doctor", cls=Command)
@output_option
@backend_options
def doctor_command(output: str) -> None:
    """Check what the backend offers, and what each gap costs.

    Exits with 1 if no job could run.
    """
    checks = open_client().doctor()
    rows = [
        (("ok" if each.ok else "FAIL" if each.essential else "no"), each.name, f"{each.found}. {each.cost}")
        for each in checks
    ]
    show(
        output,
        lambda: [{key: getattr(each, key) for key in each.__struct_fields__} for each in checks],
        lambda: table(rows),
    )
    if any(each.essential and not each.ok for each in checks):
        raise click.exceptions.Exit(1)


@click.group("config", cls=Group, invoke_without_command=True)
@output_option
@click.pass_context
def config_command(ctx: click.Context, output: str) -> None:
    """Show or change settings."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(config_list, output=output)


@config_command.command("list")
@output_option
def config_list(output: str) -> None:
    """Show every setting, and where Oarlock keeps its files."""
    config = Config()
    settings = {key: config.explain(key) for key in SETTINGS}
    rows = [(key, value or "-", source, SETTINGS[key].help) for key, (value, source) in settings.items()]
    places = {"file": str(config.file), "state": str(config.state)}
    show(
        output,
        lambda: {"settings": {key: value for key, (value, _) in settings.items()}, **places},
        lambda: f"{table([('KEY', 'VALUE', 'FROM', 'MEANING'), *rows])}\n\n{table(places.items())}",
    )


@config_command.command("get")
@click.argument("key")
@output_option
def config_get(key: str, output: str) -> None:
    """Print one setting."""
    value = Config().get(key)
    show(output, lambda: {key: value}, lambda: value or "")


@config_command.command("set")
@click.argument("key")
@click.argument("value")
def config_set(key: str, value: str) -> None:
    """Store a setting in the config file."""
    config = Config()
    config.set(key, value)
    if (source := config.explain(key)[1]) != "file":
        notify(f"{source} is set, and wins over the config file.")


@config_command.command("unset")
@click.argument("key")
def config_unset(key: str) -> None:
    """Return a setting to its default."""
    Config().unset(key)


@click.command("schema", cls=Command)
@output_option
def schema_command(output: str) -> None:
    """Print the JSON Schema of job files, for editors."""
    from oarlock.formats.jobfile import job_schema

    show("json" if output == "wide" else output, job_schema, str)


@click.command("completion", cls=Command)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion_command(ctx: click.Context, shell: str) -> None:
    """Print a script that completes commands, flags and job names.

    \b
      bash, zsh:  eval "$(oarlock completion bash)"
      fish:       oarlock completion fish | source
    """
    from click.shell_completion import get_completion_class

    completion = get_completion_class(shell)
    assert completion
    print(completion(ctx.find_root().command, {}, "oarlock", "_OARLOCK_COMPLETE").source())


@click.command("version", cls=Command)
@click.option("--short", is_flag=True, help="Only the number.")
@click.option("-v", "--verbose", is_flag=True, help="Also where it is installed.")
@output_option
@backend_options
def version_command(short: bool, verbose: bool, output: str) -> None:
    """Print Oarlock's version."""
    python = sys.version.split()[0]
    text = __version__ if short else f"oarlock {__version__} (Python {python}, {sys.platform})"
    text += f"\n{Path(__file__).parent.parent}" if verbose else ""
    show(output, lambda: {"version": __version__, "python": python, "platform": sys.platform}, lambda: text)
