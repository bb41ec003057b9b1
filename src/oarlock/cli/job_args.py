"""Read the jobs that a command line describes: a KIND, flags and a COMMAND, or a file that flags override."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import click

from oarlock import builders
from oarlock.builders.batch import Located, check_names
from oarlock.builders.flags import job_flags
from oarlock.builders.overrides import Overrides, as_arena_reads
from oarlock.cli.arena_compat import Command
from oarlock.cli.messages import notify
from oarlock.core.errors import InvalidInputError, InvalidJobError
from oarlock.core.text import join_words, quote
from oarlock.frameworks import ARENAS_OTHER_KINDS, FRAMEWORKS, find_framework, framework_for
from oarlock.job.model import Job

if TYPE_CHECKING:
    from oarlock.formats.files import Entry


words_argument = click.argument("words", metavar="KIND COMMAND", nargs=-1)
_file_option = click.option(
    "-f",
    "--file",
    type=click.Path(allow_dash=True, readable=False),
    help="A job file, Kubeflow manifests, or a Submarine spec or template; - for stdin. Flags win over it.",
)
_template_option = click.option(
    "--stored-template", metavar="NAME", help="A Submarine template that the server has stored."
)
_param_option = click.option("--param", metavar="NAME=VALUE", multiple=True, help="Fills a template. Repeatable.")


def file_option(command: Callable[..., None]) -> Callable[..., None]:
    """The last two arrive among the command's flags."""
    return _file_option(_template_option(_param_option(command)))


class JobCommand(Command):
    """Takes the flags of every kind, and shows in its help those of the kind that was named."""

    kind = ""
    """For a command that has only one."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:

        if not any(parameter.name == "workers" for parameter in self.params):  # Add the job's flags once.
            for flag in {flag.key: flag for flag in job_flags()}.values():
                how: dict[str, Any] = (
                    {"is_flag": True, "default": None} if flag.is_switch else {"multiple": flag.repeats}
                )
                names = [*flag.flag.names.split(), flag.key]
                self.params.append(click.Option(names, metavar=flag.flag.metavar, help=flag.help, **how))
        ctx.meta["oarlock.arguments"] = tuple(args)
        ctx.meta["oarlock.framework"] = next(filter(None, map(find_framework, [self.kind, *args])), None)
        if args and not self.kind and args[0].lower() in ARENAS_OTHER_KINDS:  # Said before its flags are refused.
            try:
                framework_for(args[0])
            except InvalidJobError as error:
                raise InvalidInputError(error.problem) from None
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            ctx.fail(f"{error.format_message()}\nIf it is your program's, put the command in quotes or after --.")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:

        framework = ctx.meta["oarlock.framework"]
        flags = {flag.key: flag for flag in reversed(job_flags())}
        flags |= {flag.key: flag for flag in job_flags() if framework and flag.suits(framework)}
        sections: dict[str, list[tuple[str, str]]] = {"Options": [], "The job": [], "Replicas": []}
        by_role: dict[str, None] = {}
        for parameter in self.get_params(ctx):
            flag, record = flags.get(str(parameter.name)), parameter.get_help_record(ctx)
            if (
                not record
                or isinstance(parameter, click.Argument)
                or (flag and framework and not flag.suits(framework))
            ):
                continue
            if flag and flag.role and not flag.is_count:
                by_role[flag.name.replace(flag.role, "ROLE", 1)] = None
            else:
                sections.setdefault(flag.section if flag else "Options", []).append(
                    (record[0], flag.help) if flag else record
                )
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
        with formatter.section("For one role"):
            roles = f"ROLE is {join_words(framework.roles, 'or')}" if framework else "ROLE is a role, such as worker"
            formatter.write_text(f"{', '.join(by_role)}, where {roles}.")


def _described(kind: str | None, entry: "Entry | None", overrides: Overrides) -> Located:

    @contextmanager
    def locating_errors() -> Iterator[None]:
        with entry.locating_errors() if entry else nullcontext(), overrides.naming_flags(only_given=bool(entry)):
            yield

    with locating_errors():
        job = entry.read(notify, kind) if entry else Job(kind=str(kind))
        if kind and framework_for(kind) is not framework_for(job.kind):
            raise InvalidInputError(f"KIND: {quote(kind)} is not the file's kind, {quote(job.kind)}. Leave it out.")
        return Located(overrides.apply(job), locating_errors)


def described_jobs(words: tuple[str, ...], file: str | None, flags: Mapping[str, Any]) -> list[Located]:

    template = flags["stored_template"]
    if (template and file) or (flags["param"] and not template and not file):
        raise click.UsageError("--param fills one template. Give either -f FILE or --stored-template NAME.")
    file = file or template
    if not words and not file:
        kinds = join_words((framework.kind for framework in FRAMEWORKS), "or")
        raise click.UsageError(f"Give a KIND ({kinds}) and a COMMAND, or -f FILE.")
    ctx = click.get_current_context()
    kind = words[0] if words and (not file or find_framework(words[0])) else None
    if kind and not file and kind.endswith((".yaml", ".yml", ".json")):
        raise click.UsageError(f"{quote(kind)} is not a kind of job. For a file, write: {ctx.command_path} -f {kind}")
    command = words[1:] if kind else words
    if len(command) > 1 and ctx.meta["oarlock.arguments"][-len(command) :] != command:
        shown = quote(" ".join(command))
        notify(f"The command is {shown}: Oarlock took the flags after it. To pass them on, put -- before it.")
    if "--" not in ctx.meta["oarlock.arguments"] and (joined := tuple(as_arena_reads(command))) != command:
        notify(f"The command is read as shell text, as in Arena: {quote((command := joined)[0])}")
    if not file:
        return [_described(kind, None, Overrides(flags, command))]
    jobs = [
        _described(kind, entry, Overrides(flags, command))
        for entry in builders.read_entries(file, bool(template), flags["param"])
    ]
    check_names(jobs)
    return jobs
