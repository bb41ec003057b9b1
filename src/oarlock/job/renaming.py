"""Copy a job under another name."""

import json
import re

import msgspec
from msgspec.structs import replace

from oarlock.job.model import Job


def renamed(job: Job, name: str) -> Job:
    """Return the job with a new name, and not suspended.

    A manifest may refer to its replicas by host names that start with the job's name, so those are renamed too.
    """
    if job.conventions == "kubernetes":
        hosts = rf"(?<![\w-]){job.name}(?=-(?:{'|'.join(job.roles)})-[0-9]{{1,4}}(?![\w-]))"
        text = re.sub(hosts, lambda _: json.dumps(name)[1:-1], msgspec.json.encode(job).decode())
        job = msgspec.json.decode(text, type=Job)
    return replace(job, name=name, run=replace(job.run, suspend=False))
