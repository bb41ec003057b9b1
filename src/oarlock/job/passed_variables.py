"""The variables that a job takes from its submitter."""

from collections.abc import Mapping

from oarlock.core.errors import InvalidJobError
from oarlock.core.text import quote
from oarlock.job.model import Job


def passed_values(job: Job, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the value of each, or refuse the job if one is not set."""
    for at, name in enumerate(job.pass_env):
        if name not in environment:
            problem = f"{quote(name)} is not set in your environment. Export it, or give a value as -e NAME=VALUE."
            raise InvalidJobError(("pass_env", at), problem)
    return {name: environment[name] for name in job.pass_env}
