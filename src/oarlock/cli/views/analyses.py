"""Show the jobs of `model analyze`, with Arena's columns and keys."""

import time
from collections.abc import Sequence
from typing import Any

from oarlock.cli.views.jobs import job_data
from oarlock.cli.views.tables import key_value_table, namespaced_table
from oarlock.core.states import State
from oarlock.core.text import format_duration
from oarlock.job.status import JobStatus

TYPE_LABEL = "modelAnalysis"
_WORDS = {State.SUCCEEDED: "COMPLETE", State.RUNNING: "RUNNING", State.FAILED: "FAILED", State.STOPPED: "FAILED"}


def analysis_data(job: JobStatus) -> dict[str, Any]:
    data = job_data(job)
    given = {
        key.removeprefix("analysis/"): value for key, value in job.annotations.items() if key.startswith("analysis/")
    }
    return {
        "uuid": job.uid,
        "name": job.name,
        "namespace": job.namespace or "",
        "duration": format_duration(job.duration),
        "age": format_duration(max(time.time() - job.created_at, 0)),
        "status": _WORDS.get(job.state, "PENDING"),
        "type": job.labels[TYPE_LABEL].capitalize(),
        "instances": data["instances"],
        "requestGPUs": sum(each.requested_gpus for each in job.replicas),
        "creationTimestamp": int(job.created_at),
        "params": {f"--{name}": value for name, value in given.items()},
    }


def analyses_table(jobs: Sequence[JobStatus], all_namespaces: bool) -> str:
    keys = ("name", "status", "type", "duration", "age", "requestGPUs")
    rows = ((job.namespace, list(map(analysis_data(job).get, keys))) for job in jobs)
    return namespaced_table(("NAME", "STATUS", "TYPE", "DURATION", "AGE", "GPU(Requested)"), rows, all_namespaces)


def analysis_text(job: JobStatus) -> str:
    data = analysis_data(job)
    fields = {key.capitalize(): data[key] for key in ("name", "namespace", "type", "status", "duration", "age")}
    given = "".join(f"\n  {name}  {value}" for name, value in data["params"].items())
    return key_value_table(fields | {"Reason": job.reason}) + (f"\nParameters:{given}" if given else "")
