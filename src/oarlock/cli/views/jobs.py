"""Show a job's status as text, and as the data of `-o json`, where Arena's keys come before our own."""

import os
import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from oarlock.cli.suggestions import with_flags
from oarlock.cli.views.tables import key_value_table, namespaced_table, table
from oarlock.cli.views.times import local_time, timestamp
from oarlock.core.states import State
from oarlock.core.text import format_duration, shorten
from oarlock.job.status import (
    MODEL_NAME,
    MODEL_SOURCE,
    MODEL_VERSION,
    Event,
    Failure,
    JobStatus,
    ReplicaStatus,
    seconds_between,
)

if TYPE_CHECKING:
    from oarlock.client.diagnosis import Diagnosis


_NOT_AVAILABLE = "N/A"
_POD_STATUSES = {
    State.PENDING: "Pending",
    State.RUNNING: "Running",
    State.SUCCEEDED: "Completed",
    State.FAILED: "Error",
    State.STOPPED: "Terminated",
}


def job_data(status: JobStatus) -> dict[str, Any]:
    model = status.evaluation
    return {
        "uuid": status.uid,
        "name": status.name,
        "namespace": status.namespace or "",
        "duration": f"{int(status.duration)}s",
        "status": status.state.value,
        "trainer": status.kind,
        "tensorboard": status.tensorboard or "",
        "chiefName": _instance_name(status, status.lead),
        "instances": [_replica_data(status, replica) for replica in status.replicas],
        "priority": status.priority or _NOT_AVAILABLE,
        "requestGPUs": requested_gpus(status),
        "allocatedGPUs": allocated_gpus(status),
        "creationTimestamp": int(status.started_at or 0),
        "modelName": model.model_name if model else status.labels.get(MODEL_NAME, ""),
        "modelVersion": (model.model_version or "") if model else status.labels.get(MODEL_VERSION, ""),
        "modelSource": status.annotations.get(MODEL_SOURCE, ""),
        "backend": status.backend,
        "reason": status.reason,
        "cron": status.cron,
        "workflow": status.workflow,
        "attempt": status.attempt,
        "submitTime": timestamp(status.created_at),
        "startTime": timestamp(status.started_at),
        "endTime": timestamp(status.ended_at),
        "outputDir": status.output_dir,
        "labels": dict(status.labels),
        "annotations": dict(status.annotations),
        "failure": _failure_data(status.failure),
        "failures": [_failure_data(failure) for failure in status.failures],
    }


def _replica_data(status: JobStatus, replica: ReplicaStatus) -> dict[str, Any]:
    return {
        "name": _instance_name(status, replica),
        "ip": replica.address or "",
        "status": "OOMKilled" if replica.cause == "OutOfMemory" else _POD_STATUSES[replica.state],
        "age": f"{int(_age(replica))}s",
        "node": replica.node or _NOT_AVAILABLE,
        "nodeIP": replica.node_address or replica.address or _NOT_AVAILABLE,
        "chief": replica is status.lead,
        "requestGPUs": replica.requested_gpus,
        "gpuMetrics": {},
        "creationTimestamp": int(replica.started_at or 0),
        "replica": replica.name,
        "state": replica.state.value,
        "exitCode": replica.exit_code,
        "signal": replica.signal,
        "restarts": replica.restarts,
        "gpus": list(replica.gpus),
        "pid": replica.pid,
    }


def _instance_name(status: JobStatus, replica: ReplicaStatus) -> str:
    return replica.pod or f"{status.name}-{replica.name}"


def _failure_data(failure: Failure | None) -> dict[str, Any] | None:
    if failure is None:
        return None
    return {
        "attempt": failure.attempt,
        "cause": failure.cause.value,
        "message": failure.message,
        "replica": failure.replica,
        "exitCode": failure.exit_code,
        "signal": failure.signal,
        "lastLines": list(failure.last_lines),
        "casualties": list(failure.casualties),
    }


def diagnosis_with_flags(diagnosis: "Diagnosis") -> "Diagnosis":
    """Put the user's flags on the commands that a diagnosis suggests, and leave what it quotes of the program."""

    def complete(detail: str) -> str:
        # A detail may quote the program after its second colon, or after its first while the job goes on.
        is_ours = diagnosis.state.finished and detail.partition(": ")[2].startswith("oarlock ")
        return with_flags(detail) if is_ours else detail

    hint = diagnosis.hint and with_flags(diagnosis.hint)
    return replace(diagnosis, hint=hint, details=tuple(map(complete, diagnosis.details)))


def diagnosis_data(diagnosis: "Diagnosis") -> dict[str, Any]:
    return {
        "name": diagnosis.name,
        "status": diagnosis.state.value,
        "summary": diagnosis.summary,
        "details": list(diagnosis.details),
        "hint": diagnosis.hint,
        "failure": _failure_data(diagnosis.failure),
        "silent": [
            {"replica": each.replica, "since": timestamp(each.since), "lastLine": each.last_line}
            for each in diagnosis.silent
        ],
        "stacks": [
            {
                "processes": list(each.processes),
                "count": each.count,
                "purpose": each.purpose,
                "frames": [{"function": at.function, "file": at.file, "line": at.line} for at in each.frames],
            }
            for each in diagnosis.stacks
        ],
    }


def jobs_table(jobs: Sequence[JobStatus], namespaces: bool) -> str:
    def row(status: JobStatus) -> Sequence[object]:
        start = status.name, status.state, status.kind.upper(), format_duration(status.duration)
        return (
            *start,
            requested_gpus(status),
            allocated_gpus(status),
            status.lead.node or _NOT_AVAILABLE,
            shorten(status.reason, 120),
        )

    header: Sequence[str]
    header = ("NAME", "STATUS", "TRAINER", "DURATION", "GPU(Requested)", "GPU(Allocated)", "NODE", "REASON")
    rows, is_terminal = list(map(row, jobs)), sys.stdout.isatty()
    if is_terminal and jobs and all(status.backend == "local" for status in jobs):
        header, *rows = _without_empty_columns(header, rows, keep_gpus=any(map(requested_gpus, jobs)))
        namespaces = False
    text = namespaced_table(header, zip((status.namespace for status in jobs), rows, strict=True), namespaces)
    if not is_terminal or "REASON" not in header:
        return text
    width = max(os.get_terminal_size().columns, text.index("REASON") + 10)  # Only the REASON column is cut to fit.
    return "\n".join(shorten(line, width) for line in text.split("\n"))


def _without_empty_columns(
    header: Sequence[str], rows: Sequence[Sequence[object]], *, keep_gpus: bool
) -> list[Sequence[Any]]:
    """NODE can only name this machine. If any job asks for GPUs, it means something that none are allocated."""
    empty = ("", _NOT_AVAILABLE) if keep_gpus else ("", _NOT_AVAILABLE, 0)
    columns = [column for column in zip(header, *rows, strict=True) if any(cell not in empty for cell in column[1:])]
    return list(zip(*(column for column in columns if column[0] != "NODE"), strict=True))


def job_text(status: JobStatus) -> str:
    settings = {
        "Name": status.name,
        "Status": status.state,
        "Reason": status.reason,
        "Trainer": status.kind.upper(),
        "Backend": status.backend,
        "Cron": status.cron,
        "Namespace": status.namespace,
        "Priority": status.priority,
        "Attempt": status.attempt,
        "Duration": format_duration(status.duration),
        "CreateTime": local_time(status.created_at),
        "EndTime": local_time(status.ended_at),
        "Labels": ", ".join(f"{key}={value}" for key, value in status.labels.items()),
        "Output": status.output_dir,
        "TensorBoard": status.tensorboard and with_flags(status.tensorboard),
    }
    parts = [key_value_table(settings), f"Instances:\n{table(replica_rows(status), indent='  ')}"]
    if (failure := status.failure) and failure.last_lines:
        whose = f" of {failure.replica}" if failure.replica else ""
        parts.append("\n  ".join([f"Last lines{whose}:", *failure.last_lines]))
    return "\n\n".join(parts)


def gpus_text(status: JobStatus) -> str:
    rows = [
        (
            each.name,
            each.requested_gpus,
            each.requested_gpus * (each.state is State.RUNNING),
            ",".join(each.gpus) or "-",
        )
        for each in status.replicas
    ]
    return f"GPUs:\n{table([('NAME', 'GPU(Requested)', 'GPU(Allocated)', 'DEVICES'), *rows], indent='  ')}"


def event_data(event: Event) -> dict[str, Any]:
    kind = "Warning" if event.warning else "Normal"
    return {
        "time": timestamp(event.time),
        "type": kind,
        "object": event.subject,
        "reason": event.reason,
        "message": event.message,
    }


def events_text(events: Sequence[Event]) -> str:
    rows = [(format_duration(time.time() - each.time), *list(event_data(each).values())[1:]) for each in events]
    return f"Events:\n{table([('AGE', 'TYPE', 'OBJECT', 'REASON', 'MESSAGE'), *rows], indent='  ')}"


def replica_rows(status: JobStatus) -> list[tuple[object, ...]]:
    local = status.namespace is None
    header = ("NAME", "STATUS", "AGE", "EXIT", "RESTARTS", "GPUS", *(["PID"] if local else ["NODE", "POD"]))
    rows = [
        (
            replica.name,
            replica.state,
            format_duration(_age(replica)),
            "-" if replica.exit_code is None else f"{replica.exit_code} {replica.signal or ''}".strip(),
            replica.restarts,
            (",".join(replica.gpus) if local else replica.requested_gpus) or "-",
            *(each or "-" for each in ([replica.pid] if local else [replica.node, replica.pod])),
        )
        for replica in status.replicas
    ]
    return [header, *rows]


def _age(replica: ReplicaStatus) -> float:
    return seconds_between(replica.started_at, replica.ended_at)


def requested_gpus(status: JobStatus) -> int:
    return sum(replica.requested_gpus for replica in status.replicas)


def allocated_gpus(status: JobStatus) -> int:
    return sum(replica.requested_gpus for replica in status.replicas if replica.state is State.RUNNING)


def status_line(status: JobStatus, *, counts: bool) -> str:
    line = f"{status.name} is {status.state}"
    if status.state is State.RUNNING:
        details = [f"attempt {status.attempt}"] if status.attempt > 1 else []
        if counts and not _is_between_attempts(status):
            states = Counter(replica.state for replica in status.replicas)
            details += [f"{number} {state.lower()}" for state, number in sorted(states.items())]
        line += f" ({', '.join(details)})" if details else ""
    return f"{line}: {status.reason}" if status.reason else line


def _is_between_attempts(status: JobStatus) -> bool:
    """Return whether replicas have failed, and the job is not going on without them. It may yet start them again."""
    states = {replica.state for replica in status.replicas}
    goes_on = status.reason_code in ("ReplicasLost", "WaitingForPeers", "WaitingForServers") and State.RUNNING in states
    return State.FAILED in states and not goes_on


def state_line(status: JobStatus) -> str:
    return f"{status.name} is {status.state}"
