"""What a framework says about the roles of a custom resource."""

from collections.abc import Mapping

from oarlock.frameworks import framework_for
from oarlock.job.model import Job, Role


def ordered_roles(kind: str, replicas: Mapping[str, int]) -> list[tuple[str, bool]]:
    """Return each role that has replicas, the lead's first, with whether it only serves."""
    framework = framework_for(kind)
    names = sorted((name for name, count in replicas.items() if count), key=[*framework.roles, *replicas].index)
    job = Job(kind=kind, roles={name: Role(replicas=replicas[name]) for name in names})
    return [(name, framework.serves(job, name)) for name in names]
