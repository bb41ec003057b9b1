"""Share the options and the steps of `delete` and `prune`."""

import sys
from collections.abc import Sequence
from functools import cache

import click

from oarlock.cli.client import open_client
from oarlock.cli.messages import notify, print_stderr
from oarlock.cli.views.jobs import job_data
from oarlock.cli.views.output import for_each
from oarlock.cli.views.tables import namespaced_table
from oarlock.client.jobs import Client
from oarlock.core.errors import InvalidInputError, JobNotFoundError, OarlockError
from oarlock.core.text import pluralize
from oarlock.job.status import JobStatus

purge_option = click.option("--purge", is_flag=True, help="Also remove each job's folder on its --storage claim.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask before deleting by -l or --status.")


def confirm(jobs: Sequence[JobStatus], *, purge: bool, all_namespaces: bool = False) -> None:
    """Show what will go, and raise unless the user agrees."""
    rows = [(job.namespace, (job.name, job.state, job.kind.upper())) for job in jobs]
    print_stderr(namespaced_table(("NAME", "STATUS", "TRAINER"), rows, all_namespaces))
    if fate := claim_notice(jobs, purge=purge):
        print_stderr(fate)
    those = pluralize(len(jobs), "job")
    if not sys.stdin or not sys.stdin.isatty():
        raise InvalidInputError(
            f"Nothing was deleted, since stdin is no terminal on which to ask. Add --yes to delete {those} unasked."
        )
    print(f"Delete {those}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
        raise OarlockError("Nothing was deleted.")


def claim_notice(jobs: Sequence[JobStatus], *, purge: bool) -> str:
    """Say what deleting would do to folders on claims. This is the last moment at which --purge can be added."""
    if not (count := sum(map(_has_claim, jobs))):
        return ""
    folders = f"The output and logs that {pluralize(count, 'job')} wrote to a claim"
    return f"{folders} will be removed too." if purge else f"{folders} will stay there. --purge removes them too."


def delete_one(client: Client, job: JobStatus, *, purge: bool) -> JobStatus:
    client.delete(job.name, purge=purge, uid=job.uid)
    if _has_claim(job) and not purge:
        notify(f"The output and logs of {job.name} stay on {str(job.output_dir).removesuffix('/output')}")
    return job


def delete_selected(jobs: Sequence[JobStatus], output: str, *, purge: bool, all_namespaces: bool = False) -> None:
    """Delete these very jobs. One that has gone or been replaced meanwhile needs no deleting, so that is no error."""
    by_name = {full_name(job, all_namespaces): job for job in jobs}
    client_of = cache(lambda namespace: open_client(namespace=namespace))

    def delete(name: str) -> JobStatus | None:
        try:
            return delete_one(client_of(by_name[name].namespace), by_name[name], purge=purge)
        except JobNotFoundError:
            notify(f"{name} has gone meanwhile. Any new job of that name is left as it is.")
            return None

    for_each(by_name, delete, output, job_data, lambda job: f"{full_name(job, all_namespaces)} is deleted")


def full_name(job: JobStatus, all_namespaces: bool) -> str:
    return f"{job.namespace}/{job.name}" if all_namespaces and job.namespace else job.name


def _has_claim(job: JobStatus) -> bool:
    return bool(job.namespace and job.output_dir)
