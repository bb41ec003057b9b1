"""Commands that start jobs and wait for them: submit, rerun and wait."""

import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any

import click

from oarlock.cli import views
from oarlock.cli.common import (
    DURATION,
    backend_options,
    name_argument,
    open_client,
    output_option,
    say,
    show,
    show_documents,
)
from oarlock.cli.logs import detached, print_lines
from oarlock.cli.progress import showing_progress
from oarlock.errors import InvalidInputError, JobNotFoundError, OarlockError
from oarlock.job.status import JobStatus, State
from oarlock.text import count, listing, quote

if TYPE_CHECKING:
    from oarlock.client import Client

_wait_option = click.option("--wait", is_flag=True, help="Wait for the end, and exit with 1 unless it succeeds.")
_follow_option = click.option("--follow", is_flag=True, help="Wait, and meanwhile show every replica's output.")


class _Submit(click.Command):
    """Takes the flags of every kind, and shows in its help those of the kind that was named."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        from oarlock.cli.flags import job_flags
        from oarlock.frameworks import find_framework

        if not any(parameter.name == "workers" for parameter in self.params):  # Not for `oarlock --help`.
            self.params += [flag.option() for flag in job_flags()]
        ctx.meta["oarlock.arguments"] = tuple(args)
        ctx.meta["oarlock.framework"] = next(filter(None, map(find_framework, args)), None)
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            ctx.fail(f"{error.format_message()}\nIf it is your program's, put the command in quotes or after --.")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from oarlock.cli.flags import job_flags

        framework = ctx.meta["oarlock.framework"]
        flags = {flag.key: flag for flag in job_flags()}
        sections: dict[str, list[tuple[str, str]]] = {"Submitting": [], "The job": [], "Replicas": []}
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
                sections.setdefault(flag.section if flag else "Submitting", []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
        with formatter.section("For one role"):
            roles = f"ROLE is {listing(framework.roles, 'or')}" if framework else "ROLE is a role, such as worker"
            formatter.write_text(f"{', '.join(by_role)}, where {roles}.")


@click.command("submit", cls=_Submit)
@click.argument("words", metavar="KIND COMMAND", nargs=-1)
@click.option("-f", "--file", type=click.Path(allow_dash=True, readable=False), help="A job file. Flags win over it.")
@_wait_option
@_follow_option
@click.option("--replace", is_flag=True, help="Delete a job that has the same name.")
@click.option("--dry-run", is_flag=True, help="Print what would be started, and start nothing.")
@output_option
@backend_options
def submit_command(
    words: tuple[str, ...],
    file: str | None,
    wait: bool,
    follow: bool,
    replace: bool,
    dry_run: bool,
    output: str,
    **flags: Any,
) -> None:
    """Start a job.

    KIND is tfjob, pytorchjob, xgboostjob, paddlejob or jaxjob. A COMMAND of one word is shell text; several
    words, after --, stay separate arguments. With -f, the file may give both.

    \b
      oarlock submit pytorchjob --name digits --workers 3 --follow "python train.py"
      oarlock submit tfjob --chief --ps 1 --workers 2 -- python train.py --epochs 5
      oarlock submit -f job.yaml --workers 4
    """
    from oarlock.cli.flags import Overrides
    from oarlock.frameworks import FRAMEWORKS, find_framework, framework_for
    from oarlock.job.model import Job

    if not words and not file:
        kinds = listing((framework.kind for framework in FRAMEWORKS), "or")
        raise click.UsageError(f"Give a KIND ({kinds}) and a COMMAND, or -f FILE.")
    kind = words[0] if words and (not file or find_framework(words[0])) else None
    if kind and not file and kind.endswith((".yaml", ".yml", ".json")):
        raise click.UsageError(f"{quote(kind)} is not a kind of job. For a job file, write: oarlock submit -f {kind}")
    command = words[1:] if kind else words
    if len(command) > 1 and click.get_current_context().meta["oarlock.arguments"][-len(command) :] != command:
        say(
            f"Note: The command is {quote(' '.join(command))}: Oarlock took the flags after it. "
            "To pass them on, put -- before it."
        )
    overrides = Overrides(flags, command)
    job_file = None
    if file:
        from oarlock.formats.jobfile import JobFile

        job_file = JobFile(file)
    client = open_client()
    with job_file.locating_errors() if job_file else nullcontext(), overrides.naming_flags(only_given=bool(file)):
        job = job_file.read(kind) if job_file else Job(kind=str(kind))
        if kind and framework_for(kind) is not framework_for(job.kind):
            raise InvalidInputError(f"KIND: {quote(kind)} is not the file's kind, {quote(job.kind)}. Leave it out.")
        job = overrides.apply(job)
        if dry_run:
            preview = client.dry_run(job)
            show_documents(output, preview)
            return
        name = client.submit(job, replace=replace).name
    _after_submit(client, name, wait=wait, follow=follow, output=output)


@click.command("rerun")
@name_argument
@click.option("--name", "new_name", metavar="NEW", help="The new job's name. By default NAME-2, NAME-3 and so on.")
@click.option("--replace", is_flag=True, help="Delete the job that has the name: without --name, the old one.")
@_wait_option
@_follow_option
@output_option
@backend_options
def rerun_command(name: str, new_name: str | None, replace: bool, wait: bool, follow: bool, output: str) -> None:
    """Submit a job again, as a new job.

    It gets the code snapshot, environment and working folder that the old one had, and an empty output folder.
    """
    client = open_client()
    new_name = client.rerun(name, new_name=new_name, replace=replace).name
    _after_submit(client, new_name, wait=wait, follow=follow, output=output)


@click.command("wait")
@name_argument
@click.option("--timeout", type=DURATION, help="Give up after this long. The job goes on.")
@output_option
@backend_options
def wait_command(name: str, timeout: float | None, output: str) -> None:
    """Wait for a job to end. Exits with 1 unless it succeeds."""
    _attend(open_client(), name, output, timeout=timeout)


def _after_submit(client: "Client", name: str, *, wait: bool, follow: bool, output: str) -> None:
    status = client.get(name)
    say(f"Submitted {name} to {client.location}: {status.kind}, {count(len(status.replicas), 'replica')}.")
    if wait or follow:
        _attend(client, name, output, logs=_log_printer(client, status, output) if follow else None)
    else:
        show(output, lambda: views.job_data(status), lambda: name)


def _log_printer(client: "Client", status: JobStatus, output: str) -> Callable[[], None]:
    replicas = [replica.name for replica in status.replicas] if len(status.replicas) > 1 else []
    stream = sys.stdout if output == "wide" else sys.stderr  # With -o, stdout holds the result alone.
    return lambda: print_lines(client.logs(status.name, all=True, follow=True, attempt=1), stream, replicas)


def _attend(
    client: "Client", name: str, output: str, *, timeout: float | None = None, logs: Callable[[], None] | None = None
) -> None:
    """Stay with a job until it ends, then say how it did."""
    try:
        with showing_progress(beside_logs=logs is not None) as progress:
            if logs:
                watcher = threading.Thread(target=_watch, args=(client, name, progress), daemon=True)
                watcher.start()
                logs()
                watcher.join()
            status = client.wait(name, timeout=timeout, check=False, progress=progress)
    except KeyboardInterrupt:
        say(detached(name))
        raise
    show(output, lambda: views.job_data(status), str)
    with suppress(JobNotFoundError):  # It was stopped in order to be deleted.
        say(str(client.why(name)))
    if status.state is not State.SUCCEEDED:
        raise click.exceptions.Exit(1)


def _watch(client: "Client", name: str, progress: Callable[[JobStatus], None]) -> None:
    with suppress(OarlockError, OSError):  # The thread that prints the logs meets the same error, and reports it.
        client.wait(name, check=False, progress=progress)
