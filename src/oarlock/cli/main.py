"""Find and run the subcommand of `oarlock`, and turn errors into messages and exit codes."""

import gc
import os
import signal
import sys
from typing import Any

import click

from oarlock import __version__
from oarlock.cli.arena_compat import UNSUPPORTED_COMMANDS, Group
from oarlock.cli.messages import print_error
from oarlock.cli.options import backend_options
from oarlock.cli.suggestions import with_flags
from oarlock.core.errors import InvalidInputError, OarlockError
from oarlock.core.text import near_match, quote

# The summaries are repeated here, so that --help imports no command.
_SECTIONS = {
    "Run": [
        ("submit", "Start a job."),
        ("rerun", "Submit a job again, with the same code and any changes."),
        ("wait", "Wait for jobs to end."),
        ("sweep", "Run a job with many settings, and rank the results."),
        ("pipeline", "Run jobs that need each other."),
        ("cron", "Run a job or a pipeline on a schedule."),
        ("evaluate", "Evaluate models, and compare the results."),
        ("convert", "Print a job in another format, with its defaults filled in."),
    ],
    "Keep and serve": [
        ("model", "Keep models, with their versions and where each came from."),
        ("serve", "Serve models, and run other servers."),
        ("notebook", "Run JupyterLab where your jobs run."),
    ],
    "Look": [
        ("list", "List jobs, newest first."),
        ("get", "Show a job and its replicas."),
        ("diff", "Show what differs between two jobs."),
        ("logs", "Show what a job's replicas have printed."),
        ("logviewer", "Print the address of a job's page, which has its logs."),
        ("why", "Say what a job or service waits for, or why it failed and what to try."),
        ("metrics", "Show and compare the metrics that jobs print."),
        ("attach", "Open a shell, or run a command, beside a running replica."),
        ("cp", "Copy from a job's output folder."),
        ("tensorboard", "Print a local URL for a job's TensorBoard."),
        ("top", "Show what nodes have free, and what jobs use."),
        ("data", "Show the volumes that jobs can mount."),
        ("server", "Serve the web page and the REST routes."),
    ],
    "Manage": [
        ("stop", "End jobs for good."),
        ("suspend", "End jobs' replicas and free their GPUs, until resumed."),
        ("resume", "Start suspended jobs again, as a new attempt."),
        ("scale", "Give a running elastic job more or fewer workers."),
        ("scaleout", "Add workers to a running elastic job."),
        ("scalein", "Take workers from a running elastic job."),
        ("delete", "Stop jobs, and remove them with their logs and output."),
        ("prune", "Delete jobs that finished some time ago."),
    ],
    "Set up": [
        ("doctor", "Check the backend, and say which features cannot work there."),
        ("whoami", "Print who you are, to the cluster or on this machine."),
        ("config", "Show or change settings."),
        ("schema", "Print the JSON Schema of job files, for editors."),
        ("completion", "Print a script that completes commands, flags and job names."),
        ("version", "Print Oarlock's version."),
    ],
}
_COMMANDS = [name for section in _SECTIONS.values() for name, _ in section]


class _Oarlock(Group):
    """The root command lists its subcommands in sections, and turns errors into messages and exit codes."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and self.get_command(ctx, args[0]) is None:
            if args[0] in UNSUPPORTED_COMMANDS:
                raise InvalidInputError(
                    f"Oarlock does not have Arena's {args[0]} command. {UNSUPPORTED_COMMANDS[args[0]]}"
                )
            match = near_match(args[0], _COMMANDS)
            ctx.fail(f"{quote(args[0])} is not a command." + (f" Did you mean {match!r}?" if match else ""))
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:11}", summary) for name, summary in section])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except OarlockError as error:
            print_error(error)
            ctx.exit(2 if isinstance(error, InvalidInputError) else 1)
        except click.UsageError as error:
            if (message := with_flags(error.format_message(), ctx)) == error.format_message():
                raise
            raise click.UsageError(message, error.ctx) from None
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)
        except BrokenPipeError:  # The reader has gone, as in `oarlock logs NAME | head`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(128 + signal.SIGPIPE)
        except OSError as error:  # The client raises only its own errors, so this came from writing our output.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            print_error(OarlockError(f"Cannot write the output: {error.strerror or error}."))
            ctx.exit(1)


@click.group(
    cls=_Oarlock,
    lazy_commands={name: name for name in _COMMANDS},
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@backend_options
@click.version_option(__version__, message="oarlock %(version)s")
def oarlock() -> None:
    """Run distributed training jobs, and be told why when they are stuck or fail.

    \b
      oarlock submit pytorchjob --name digits --workers 3 --follow "python train.py"
      oarlock why digits
    """


def _open_closed_streams() -> None:
    """Put the null device behind a stream that was closed, as by `>&-`, before a file of ours takes its descriptor."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            os.set_inheritable(descriptor := os.open(os.devnull, os.O_RDWR), True)
            setattr(sys, name, os.fdopen(descriptor, "r" if name == "stdin" else "w"))


def main() -> None:
    _open_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # A log may hold what the terminal's encoding lacks.
    try:
        oarlock(prog_name="oarlock")
    finally:
        gc.freeze()  # Otherwise Python scans every imported object once more as it exits.
