"""Commands that change jobs: stop, suspend, resume, delete and prune."""

import click

from oarlock.cli import views
from oarlock.cli.arena import Command
from oarlock.cli.common import (
    DURATION,
    backend_options,
    for_each,
    kind_option,
    names_argument,
    notify,
    open_client,
    output_option,
    show,
)
from oarlock.job.status import JobStatus


@click.command("stop", cls=Command)
@names_argument
@click.option("--grace-period", type=DURATION, help="Time between SIGTERM and SIGKILL. By default, the job's.")
@output_option
@backend_options
def stop_command(names: tuple[str, ...], grace_period: float | None, output: str) -> None:
    """End jobs for good. Their logs and output stay."""
    client = open_client()
    for_each(names, lambda name: client.stop(name, grace=grace_period), output, views.job_data, _state)


@click.command("suspend", cls=Command)
@names_argument
@output_option
@backend_options
def suspend_command(names: tuple[str, ...], output: str) -> None:
    """End jobs' replicas and free their GPUs, until resumed."""
    for_each(names, open_client().suspend, output, views.job_data, _state)


@click.command("resume", cls=Command)
@names_argument
@output_option
@backend_options
def resume_command(names: tuple[str, ...], output: str) -> None:
    """Start suspended jobs again, as a new attempt."""
    for_each(names, open_client().resume, output, views.job_data, _state)


@click.command("delete", cls=Command)
@names_argument
@kind_option
@output_option
@backend_options
def delete_command(names: tuple[str, ...], output: str) -> None:
    """Stop jobs, and remove them with their logs and output.

    What a job has on its --storage claim stays there.
    """
    client = open_client()

    def delete(name: str) -> JobStatus:
        status = client.get(name)
        client.delete(name)
        if status.namespace and status.output_dir:
            notify(f"Its output and logs stay on {status.output_dir.removesuffix('/output')}")
        return status

    for_each(names, delete, output, views.job_data, lambda status: f"{status.name} is deleted")


@click.command("prune", cls=Command)
@click.option("-s", "--since", type=DURATION, required=True, help="How long ago they finished, at least: 7d, or 0.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Jobs in every namespace of the cluster.")
@click.option("--dry-run", is_flag=True, help="Only show which jobs would go.")
@output_option
@backend_options
def prune_command(since: float, all_namespaces: bool, dry_run: bool, output: str) -> None:
    """Delete jobs that finished some time ago."""
    jobs = open_client().prune(since, all_namespaces=all_namespaces, dry_run=dry_run)
    names = (f"{each.namespace}/{each.name}" if all_namespaces and each.namespace else each.name for each in jobs)
    lines = (f"{name} {'would be' if dry_run else 'is'} deleted" for name in names)
    show(output, lambda: list(map(views.job_data, jobs)), lambda: "\n".join(lines) or "No job is that old.")


def _state(status: JobStatus) -> str:
    return f"{status.name} is {status.state}"
