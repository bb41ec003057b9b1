"""Copy a job under another name."""

import json
import re

import msgspec
from msgspec.structs import replace

from oarlock.job.addresses import replace_addresses
from oarlock.job.model import Job


def renamed(job: Job, name: str) -> Job:
    """Return the job with a new name, and not suspended."""
    return replace(with_hosts_renamed(job, name), name=name, run=replace(job.run, suspend=False))


def with_hosts_renamed(job: Job, name: str) -> Job:
    """A manifest may refer to its replicas by addresses that hold the job's name. Give those the new name."""
    if job.conventions != "kubernetes" or not job.name or name == job.name:
        return job
    old, new, domain = job.name, json.dumps(name)[1:-1], (job.jobset and job.jobset.subdomain) or job.name

    def address(found: re.Match[str]) -> str:
        first, last = (new if found[part] == was else found[part] for part, was in (("job", old), ("domain", domain)))
        return f"{first}{found['replica']}.{last}{found['zone']}"

    # Two jobs cannot share a subdomain, so the new one gets the usual.
    text = msgspec.json.encode(replace(job, jobset=job.jobset and replace(job.jobset, subdomain=None))).decode()
    text = replace_addresses(text, old, domain, job.roles, address)
    hosts = rf"(?<![\w-]){re.escape(old)}(?=-(?:{'|'.join(job.roles)})-[0-9]{{1,4}}(?![\w-]))"
    return msgspec.json.decode(re.sub(hosts, lambda _: new, text), type=Job)
