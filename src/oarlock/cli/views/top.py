"""Show what nodes have and jobs use, as text and as the data of `-o json`."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from oarlock.cli.views.jobs import allocated_gpus, job_data, requested_gpus
from oarlock.cli.views.tables import namespaced_table, table
from oarlock.core.text import format_bytes, format_duration, format_number
from oarlock.job.usage import Amounts, GpuUse, JobUse, Node, Use

_NOT_AVAILABLE = "N/A"


def has_gpus(node: Node) -> bool:
    return bool(node.total.gpus or node.unhealthy_gpus)


def nodes_data(nodes: Sequence[Node]) -> dict[str, Any]:
    return {
        "gpuExclusiveNodes": [_node_data(node) for node in nodes if has_gpus(node)],
        "normalNodes": [_node_data(node) for node in nodes if not has_gpus(node)],
    }


def _node_data(node: Node) -> dict[str, Any]:
    return {
        "name": node.name,
        "ip": node.address,
        "status": node.status,
        "role": node.role or "<none>",
        "type": "GPUExclusive" if has_gpus(node) else "Normal",
        "totalGPUs": node.total.gpus + node.unhealthy_gpus,
        "allocatedGPUs": node.requested.gpus,
        "unhealthyGPUs": node.unhealthy_gpus,
        "gpuMetrics": _gpu_data(node.used.gpus if node.used else {}),
        "instances": [
            {"name": each.name, "namespace": each.namespace or "", "requestGPUs": each.requested.gpus}
            | {"requested": _amounts_data(each.requested)}
            for each in node.tenants
        ],
        **{key: _amounts_data(getattr(node, key)) for key in ("total", "requested", "free")},
        "used": _use_data(node.used),
    }


def nodes_text(nodes: Sequence[Node], details: bool, metric: bool) -> str:
    header = ["NAME", "IPADDRESS", "ROLE", "STATUS", "GPU(Total)", "GPU(Allocated)", "GPU(Free)"]
    header += [f"{what}({part})" for what in ("CPU", "MEM") for part in ("Total", "Requested", "Free", "Used")]
    rows: list[Sequence[object]] = [header]
    for node in nodes:
        amounts, (cpu, memory) = (node.total, node.requested, node.free), _cells([node.used] if node.used else [])
        start = [node.name, node.address, node.role or "<none>", node.status, *(each.gpus for each in amounts)]
        rows.append(
            [
                *start,
                *(format_number(each.cpu) for each in amounts),
                cpu,
                *(_size(each.memory) for each in amounts),
                memory,
            ]
        )
    hidden = () if any(node.used for node in nodes) else ("CPU(Used)", "MEM(Used)")
    shown = [at for at, name in enumerate(header) if name not in hidden]
    total, taken = sum(node.total.gpus for node in nodes), sum(node.requested.gpus for node in nodes)
    parts = [table([row[at] for at in shown] for row in rows)]
    parts += [f"Allocated/Total GPUs: {taken}/{total} ({taken / total:.0%})"] if total else []
    return "\n\n".join([*parts, *(part for node in nodes for part in _details(node, details, metric))])


def _details(node: Node, tenants: bool, gpus: bool) -> Iterator[str]:
    if node.unhealthy_gpus:
        yield f"{node.name} also has {node.unhealthy_gpus} unhealthy GPUs."
    if tenants:
        asked = ((each.namespace or _NOT_AVAILABLE, each.name, each.requested) for each in node.tenants)
        rows = [(space, name, each.gpus, format_number(each.cpu), _size(each.memory)) for space, name, each in asked]
        yield f"Requested on {node.name}:\n{table([('NAMESPACE', 'NAME', 'GPU', 'CPU', 'MEM'), *rows], '  ')}"
    if gpus and node.used and node.used.gpus:
        uses = [(device, _gpu_cell([use])) for device, use in node.used.gpus.items()]
        yield f"GPUs of {node.name}:\n{table([('DEVICE', 'GPU(Used)'), *uses], '  ')}"


def job_usage_data(job: JobUse) -> dict[str, Any]:
    data = job_data(job.status)
    for instance in data["instances"]:
        use = job.replicas.get(instance["replica"])
        instance |= {"used": _use_data(use), "gpuMetrics": _gpu_data(use.gpus if use else {})}
    return data


def job_usage_table(jobs: Sequence[JobUse], namespaces: bool) -> str:
    header = ("NAME", "STATUS", "TRAINER", "AGE", "GPU(Requested)", "GPU(Allocated)", "NODE", "CPU", "MEM", "GPU(Used)")
    rows = []
    for job in jobs:
        status, uses = job.status, list(job.replicas.values())
        start = status.name, status.state, status.kind.upper(), format_duration(time.time() - status.created_at)
        gpus = requested_gpus(status), allocated_gpus(status)
        used = *_cells(uses), _gpu_cell(gpu for use in uses for gpu in use.gpus.values())
        rows.append((status.namespace, (*start, *gpus, status.lead.node or _NOT_AVAILABLE, *used)))
    return namespaced_table(header, rows, namespaces)


def replicas_table(job: JobUse) -> str:
    rows: list[tuple[object, ...]] = [("NAME", "STATUS", "GPU(Requested)", "NODE", "CPU", "MEM", "GPU(Used)")]
    for replica in job.status.replicas:
        uses = [job.replicas[replica.name]] if replica.name in job.replicas else []
        used = *_cells(uses), _gpu_cell(gpu for use in uses for gpu in use.gpus.values())
        rows.append((replica.name, replica.state, replica.requested_gpus, replica.node or _NOT_AVAILABLE, *used))
    return table(rows)


def _amounts_data(amounts: Amounts) -> dict[str, float]:
    return {"gpus": amounts.gpus, "cpu": amounts.cpu, "memory": amounts.memory}


def _use_data(use: Use | None) -> dict[str, float] | None:
    return {"cpu": use.cpu, "memory": use.memory} if use else None


def _gpu_data(gpus: Mapping[str, GpuUse]) -> dict[str, Any]:
    return {
        device: {"gpuDutyCycle": round(use.busy * 100), "usedGPUMemory": use.memory, "totalGPUMemory": use.total_memory}
        for device, use in gpus.items()
    }


def _cells(uses: Sequence[Use]) -> tuple[str, str]:
    return (
        (f"{sum(use.cpu for use in uses):.2f}", _size(sum(use.memory for use in uses)))
        if uses
        else (_NOT_AVAILABLE, _NOT_AVAILABLE)
    )


def _gpu_cell(gpus: Iterable[GpuUse]) -> str:
    if not (uses := list(gpus)):
        return _NOT_AVAILABLE
    memory = f"{_size(sum(use.memory for use in uses))} of {_size(sum(use.total_memory for use in uses))}"
    return f"{sum(use.busy for use in uses) / len(uses):.0%}, {memory}"


def _size(amount: int) -> str:
    return format_bytes(amount) if amount else "0"
