"""Share the options and the steps of every command that starts a job."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from oarlock.builders.batch import LocatedJob, preview_all, submit_all
from oarlock.cli import views
from oarlock.cli.client import open_client
from oarlock.cli.messages import notify, print_stderr
from oarlock.cli.suggestions import with_flags
from oarlock.cli.views.jobs import job_data
from oarlock.cli.views.logs import print_lines
from oarlock.cli.views.output import show, show_documents
from oarlock.cli.waiting import one_or_all, report_outcomes, wait_for_job
from oarlock.client.jobs import Client
from oarlock.core.text import pluralize
from oarlock.job.status import CronStatus, JobStatus

wait_option = click.option("--wait", is_flag=True, help="Wait for the end, and exit with 1 unless it succeeds.")
follow_option = click.option("--follow", is_flag=True, help="Wait, and meanwhile show every replica's output.")
_replace = click.option("--replace", is_flag=True, help="Replace a job or cron that has the same name.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Print what would be started, and start nothing.")


def replace_options(command: Callable[..., None]) -> Callable[..., None]:
    return _replace(dry_run_option(command))


def submit_jobs(
    jobs: list[LocatedJob], output: str, *, replace: bool, dry_run: bool, wait: bool = False, follow: bool = False
) -> None:
    if (wait or follow) and any(each.job.schedule for each in jobs):
        raise click.UsageError("A cron has no end to wait for. Leave that out, then: oarlock cron run NAME --follow")
    if dry_run:
        show_documents(output, preview_all(open_client(), jobs))
    else:
        submitted = submit_all(lambda own: open_client(notify=own), jobs, notify, replace=replace)
        after_submit(submitted, output, wait=wait, follow=follow)


def after_submit(
    submitted: Sequence[tuple[Client, JobStatus | CronStatus]], output: str, *, wait: bool, follow: bool
) -> None:
    """Announce what was submitted. Then print it or, with `wait` or `follow`, wait for each job to end."""
    for client, status in submitted:
        print_stderr(_announcement(client, status))
    if not wait and not follow:
        show(
            output,
            lambda: one_or_all([_data(status) for _, status in submitted]),
            lambda: "\n".join(status.name for _, status in submitted),
        )
        return
    finished = [
        (client, wait_for_job(client, status.name, logs=_log_printer(client, status, output) if follow else None))
        for client, status in submitted
        if isinstance(status, JobStatus)
    ]
    report_outcomes(finished, output)


def _announcement(client: Client, status: JobStatus | CronStatus) -> str:
    if isinstance(status, CronStatus):
        return f"Scheduled {status.name} on {client.location}: {status.kind}.\n{views.next_run_text(status)}."
    line = f"Submitted {status.name} to {client.location}: {status.kind}, {pluralize(len(status.replicas), 'replica')}."
    tensorboard_line = f"\nIts TensorBoard shows what it writes to $OARLOCK_LOGDIR: {status.tensorboard}"
    return line + with_flags(tensorboard_line) if status.tensorboard else line


def _data(status: JobStatus | CronStatus) -> dict[str, Any]:
    return views.cron_data(status) if isinstance(status, CronStatus) else job_data(status)


def _log_printer(client: Client, status: JobStatus, output: str) -> Callable[[], None]:
    replicas = [replica.name for replica in status.replicas] if len(status.replicas) > 1 else []
    stream = sys.stdout if output == "wide" else sys.stderr  # With -o, stdout holds the result alone.
    return lambda: print_lines(client.logs(status.name, all=True, follow=True, attempt=1), stream, replicas)
