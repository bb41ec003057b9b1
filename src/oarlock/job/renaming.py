"""A job under another name."""

import json
import re

import msgspec
from msgspec.structs import replace

from oarlock.job.model import Job


def renamed(job: Job, name: str) -> Job:
    """Ready to start. A manifest may name its replicas by the hosts that the job's name gives them, so those follow."""
    if job.conventions == "kubernetes":
        hosts = rf"(?<![\w-]){job.name}(?=-(?:{'|'.join(job.roles)})-[0-9]{{1,4}}(?![\w-]))"
        text = re.sub(hosts, lambda _: json.dumps(name)[1:-1], msgspec.json.encode(job).decode())
        job = msgspec.json.decode(text, type=Job)
    return replace(job, name=name, run=replace(job.run, suspend=False))
