"""Give a command the flags of one kind of service, and share the steps that follow its start."""

import sys
from collections.abc import Iterable
from typing import Any

import click

from oarlock.builders.service_flags import ServiceOverrides, replica_flags, service_flags
from oarlock.cli.arena_compat import Command
from oarlock.cli.job_args import flag_option, read_command
from oarlock.cli.messages import print_stderr
from oarlock.cli.suggestions import with_flags
from oarlock.client.serving.base import Hosted
from oarlock.client.serving.diagnosis import diagnose_service
from oarlock.frameworks.servers.base import ServerKind
from oarlock.job.serving_status import ServiceStatus

wait_option = click.option("--wait", is_flag=True, help="Wait until it is ready, and exit with 1 if it will not be.")


class ServiceCommand(Command):
    def __init__(self, *arguments: Any, kind: ServerKind | None, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.kind, self._has_flags = kind, False

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        """Adding the flags takes time, which a list of commands need not spend."""
        if not self._has_flags:
            self.params += map(flag_option, (*service_flags(self.kind), *replica_flags()))
            self._has_flags = True
        return super().get_params(ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["oarlock.arguments"] = tuple(args)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        titles = {flag.key: "The service" for flag in service_flags(self.kind)}
        titles |= {flag.key: flag.section.replace("The job", "Each replica") for flag in replica_flags()}
        sections: dict[str, list[tuple[str, str]]] = {"Options": [], "The service": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(titles.get(str(parameter.name), "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def overrides_from(words: Iterable[str], flags: dict[str, Any]) -> ServiceOverrides:
    command = click.get_current_context().command
    assert isinstance(command, ServiceCommand)
    if (words := tuple(words)) and flags.get("command"):
        raise click.UsageError("--command and COMMAND both say what to run. Give one of them.")
    return ServiceOverrides(command.kind, flags, read_command(words))


def wait_until_ready(services: Hosted, status: ServiceStatus) -> ServiceStatus:
    """Say what it waits for, whenever that changes."""
    said = ""

    def progress(now: ServiceStatus) -> None:
        nonlocal said
        if not now.is_stuck and (summary := diagnose_service(now).summary) != said:
            print_stderr(said := summary)

    try:
        return services.wait(status.name, version=status.version, kind=status.kind, progress=progress)
    except KeyboardInterrupt:
        print(
            with_flags(f"\nDetached: {status.name} goes on. To see how it does: oarlock why {status.name}"),
            file=sys.stderr,
        )
        raise
