"""Read the jobs that a command line describes: a KIND, flags and a COMMAND, or a file that flags override."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import click

from oarlock import builders
from oarlock.builders.batch import LocatedJob, check_names
from oarlock.builders.flags import JobFlag, job_flags
from oarlock.builders.overrides import Overrides, join_shell_words
from oarlock.cli.arena_compat import Command
from oarlock.cli.client import open_client
from oarlock.cli.messages import notify
from oarlock.core.errors import InvalidInputError, OarlockError
from oarlock.core.text import join_words, quote
from oarlock.frameworks import FRAMEWORKS, find_framework, framework_for
from oarlock.frameworks.base import Framework
from oarlock.frameworks.plain import Plain
from oarlock.job.model import Job

if TYPE_CHECKING:
    from oarlock.formats.files import FileEntry


words_argument = click.argument("words", metavar="KIND COMMAND", nargs=-1)
_file_option = click.option(
    "-f",
    "--file",
    type=click.Path(allow_dash=True, readable=False),
    help="A job file of Oarlock, Kubeflow, JobSet, KubeRay, Volcano, Arena or Submarine; - for stdin. Flags win.",
)
_template_option = click.option(
    "--stored-template", metavar="NAME", help="A Submarine template that the server has stored."
)
_param_option = click.option("--param", metavar="NAME=VALUE", multiple=True, help="Fills a template. Repeatable.")
_runtime_option = click.option(
    "--runtime", metavar="FILE", help="A TrainJob's runtime, in place of any that its file or the cluster has."
)


def file_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add -f, --runtime, --stored-template and --param. The command gets all but the first among its `**flags`."""
    return _file_option(_runtime_option(_template_option(_param_option(command))))


def flag_option(flag: JobFlag) -> click.Option:
    settings: dict[str, Any] = {"is_flag": True, "default": None} if flag.is_switch else {"multiple": flag.repeats}
    return click.Option([*flag.flag.names.split(), flag.key], metavar=flag.flag.metavar, help=flag.help, **settings)


class JobCommand(Command):
    """This command accepts the flags of every kind of job. Its help shows those of the kind that was named."""

    kind = ""
    """A command that takes only one kind of job sets this."""

    own_flags: tuple[JobFlag, ...] = ()
    """It takes these beside the flags of a job."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Most flags are for single roles. Adding them takes time, so they wait for a flag that is not among the others.
        self._add_flags(flag for flag in (*self.own_flags, *job_flags()) if not flag.role or flag.is_count)
        known = self._options(ctx).keys() - set(ctx.help_option_names)
        if ctx.resilient_parsing or any(word[:1] == "-" and word.partition("=")[0] not in known for word in args):
            self._add_flags(job_flags())
        ctx.meta["oarlock.arguments"] = tuple(args)
        framework = ctx.meta["oarlock.framework"] = find_framework(self.kind or self._kind_word(ctx, args))
        self._choose_flags(framework)
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            ctx.fail(f"{error.format_message()}\nIf it is your program's, put the command in quotes or after --.")

    def invoke(self, ctx: click.Context) -> Any:
        if ctx.params["notify"] == "":  # That is what a shell makes of a variable that is not set.
            notify("--notify is empty, so no notification will be sent.")
        return super().invoke(ctx)

    def _kind_word(self, ctx: click.Context, args: list[str]) -> str:
        """Return the first word that is neither a flag nor a flag's value, if it stands where a KIND may.

        After a file is named, or after --, the ordinary word "job" starts the command.
        """
        options, words, may_be_plain = self._options(ctx), self._normalize_args(ctx, iter(args), {}), True
        for word in words:
            if not word.startswith("-"):
                return word if may_be_plain or word.lower() != Plain.kind else ""
            if word == "--" or word.startswith(("-f", "--file", "--stored-template")):
                may_be_plain = False
            if word in options and not options[word].is_flag:
                next(words, None)
        return ""

    def _add_flags(self, flags: Iterable[JobFlag]) -> None:
        added = {parameter.name for parameter in self.params}
        new = {flag.key: flag for flag in sorted(flags, key=lambda flag: not flag.kind) if flag.key not in added}
        self.params += map(flag_option, new.values())

    def _choose_flags(self, framework: Framework | None) -> None:
        """Where a kind has its own flag of a common name, take the right one. They may differ in taking a value."""
        shared = {flag.key for flag in job_flags() if flag.kind}
        flags = (flag for flag in job_flags() if flag.key in shared)
        chosen = {flag.key: flag for flag in flags if (flag.applies_to(framework) if framework else not flag.kind)}
        self.params = [flag_option(chosen[str(each.name)]) if each.name in chosen else each for each in self.params]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        framework = ctx.meta["oarlock.framework"]
        flags = {flag.key: flag for flag in reversed((*self.own_flags, *job_flags()))}
        flags |= {flag.key: flag for flag in job_flags() if framework and flag.applies_to(framework)}
        sections: dict[str, list[tuple[str, str]]] = {"Options": [], "Sweep": [], "The job": [], "Replicas": []}
        by_role: dict[str, None] = {}
        for parameter in self.get_params(ctx):
            flag, record = flags.get(str(parameter.name)), parameter.get_help_record(ctx)
            if (
                not record
                or isinstance(parameter, click.Argument)
                or (flag and framework and not flag.applies_to(framework))
            ):
                continue
            if flag and flag.role and not flag.is_count:
                by_role[flag.name.replace(flag.role, "ROLE", 1)] = None
            else:
                sections.setdefault(flag.section if flag else "Options", []).append(
                    (record[0], flag.help) if flag else record
                )
        for title, records in ((title, records) for title, records in sections.items() if records):
            with formatter.section(title):
                formatter.write_dl(records)
        with formatter.section("For one role"):
            roles = f"ROLE is {join_words(framework.roles, 'or')}" if framework else "ROLE is a role, such as worker"
            formatter.write_text(f"{', '.join(by_role)}, where {roles}.")


def _build_job(kind: str | None, entry: "FileEntry | None", overrides: Overrides) -> LocatedJob:
    @contextmanager
    def locating_errors() -> Iterator[None]:
        with entry.locating_errors() if entry else nullcontext(), overrides.attributing_errors(only_given=bool(entry)):
            yield

    with locating_errors():
        job = entry.read(notify, kind) if entry else Job(kind=str(kind))
        if kind and framework_for(kind) is not framework_for(job.kind):
            raise InvalidInputError(f"KIND: {quote(kind)} is not the file's kind, {quote(job.kind)}. Leave it out.")
        return LocatedJob(overrides.apply(job), locating_errors)


def entries_from_args(file: str | None, flags: Mapping[str, Any]) -> "list[FileEntry]":
    template = flags["stored_template"]
    if (template and file) or (flags["param"] and not template and not file):
        raise click.UsageError("--param fills one template. Give either -f FILE or --stored-template NAME.")
    if flags["runtime"] and not file:
        raise click.UsageError("--runtime completes a TrainJob's file. Give that with -f FILE.")
    if not file and not template:
        return []
    return builders.read_entries(file or template, bool(template), flags["param"], flags["runtime"], _cluster_runtime)


def _cluster_runtime(name: str, kind: str, namespace: str | None) -> dict[str, Any] | None:
    """A command that only prints asks the cluster too, but does without one that it cannot reach."""
    ctx = click.get_current_context()
    try:
        return open_client().training_runtime(name, kind, namespace)
    except OarlockError as error:
        if ctx.params.get("dry_run") is False:
            raise
        notify(f"The cluster was not asked for the runtime {name}: {error}")
        return None


def jobs_from_args(
    words: tuple[str, ...], file: str | None, flags: Mapping[str, Any], entries: "list[FileEntry] | None" = None
) -> list[LocatedJob]:
    """Return the jobs that a command's words, its file and its flags describe. The caller may have read the file."""
    entries, file = entries or entries_from_args(file, flags), file or flags["stored_template"]
    if not words and not file:
        kinds = join_words((framework.kind for framework in FRAMEWORKS), "or")
        raise click.UsageError(f"Give a KIND ({kinds}) and a COMMAND, or -f FILE.")
    ctx = click.get_current_context()
    kind = words[0] if words and (not file or find_framework(words[0])) else None
    if file and kind and kind.lower() == Plain.kind and not ctx.meta["oarlock.framework"]:
        if "--" not in ctx.meta["oarlock.arguments"]:
            notify(f"{quote(kind)} is read as the start of the command. To name the kind, put it before the file.")
        kind = None
    if kind and not file and kind.endswith((".yaml", ".yml", ".json")):
        raise click.UsageError(f"{quote(kind)} is not a kind of job. For a file, write: {ctx.command_path} -f {kind}")
    command = read_command(words[1:] if kind else words)
    if not file:
        return [_build_job(kind, None, Overrides(flags, command))]
    jobs = [_build_job(kind, entry, Overrides(flags, command)) for entry in entries]
    check_names(jobs)
    return jobs


def read_command(command: tuple[str, ...]) -> tuple[str, ...]:
    """Return the words of a COMMAND, with a notice wherever they are not taken as they were typed."""
    ctx = click.get_current_context()
    if len(command) > 1 and ctx.meta["oarlock.arguments"][-len(command) :] != command:
        shown = quote(" ".join(command))
        notify(f"The command is {shown}: Oarlock took the flags after it. To pass them on, put -- before it.")
    if "--" not in ctx.meta["oarlock.arguments"] and (joined := tuple(join_shell_words(command))) != command:
        notify(f"The command is read as shell text, as in Arena: {quote((command := joined)[0])}")
    return command
