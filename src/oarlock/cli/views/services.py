"""Show model servers and notebooks, with Arena's columns and keys."""

import time
from collections.abc import Sequence
from typing import Any

from oarlock.cli.suggestions import with_flags
from oarlock.cli.views.tables import key_value_table, namespaced_table, table
from oarlock.client.serving.diagnosis import diagnose_service
from oarlock.core.text import format_duration
from oarlock.job.serving_status import GPU_SHARES, Instance, ServiceStatus

_TITLES = {"kserve": "KServe", "kfserving": "KFServing"}


def service_data(status: ServiceStatus) -> dict[str, Any]:
    staying = [each for each in status.instances if each.status not in ("Terminating", "Error", "Completed")]
    return {
        "uuid": status.uid,
        "name": status.name,
        "namespace": status.namespace or "",
        "type": _type(status),
        "version": status.version,
        "age": _age(status.created_at),
        "desiredInstances": status.desired,
        "availableInstances": status.available,
        "endpoints": [{"name": each.name, "port": each.port, "nodePort": each.node_port} for each in status.endpoints],
        "ip": status.address or "N/A",
        "instances": list(map(_instance_data, status.instances)),
        "requestCPUs": sum(each.cpus for each in staying),
        **_gpu_data(staying),
        "creationTimestamp": int(status.created_at),
        "status": status.state.value,
        "settled": status.is_settled,
        "reason": "" if status.is_settled and status.desired else diagnose_service(status).summary,
        "url": status.url,
        "weight": status.weight,
        "splitUrl": status.split_url,
        "model": next(iter(status.models), None),
        "modelName": status.model_name or "",
        "modelVersion": status.model_version or "",
        "labels": status.labels,
    }


def services_table(services: Sequence[ServiceStatus], all_namespaces: bool) -> str:
    has_gpus = any(map(_gpus, services))
    header = ("NAME", "TYPE", "VERSION", "DESIRED", "AVAILABLE", "ADDRESS", "PORTS", *(["GPU"] if has_gpus else ()))
    rows = (
        (
            each.namespace,
            (
                each.name,
                _type(each),
                each.version,
                each.desired,
                each.available,
                _address(each),
                _ports(each),
                _gpus(each),
            )[: len(header)],
        )
        for each in services
    )
    return namespaced_table(header, rows, all_namespaces)


def notebooks_table(notebooks: Sequence[ServiceStatus], all_namespaces: bool) -> str:
    rows = (
        (each.namespace, (each.name, each.state, _gpus(each), _age(each.created_at), each.reason)) for each in notebooks
    )
    return namespaced_table(("NAME", "STATUS", "GPU", "AGE", "REASON"), rows, all_namespaces)


def service_text(status: ServiceStatus) -> str:
    fields = {
        "Name": status.name,
        "Namespace": status.namespace,
        "Type": _type(status),
        "Version": status.version,
        "Status": status.state,
        "Desired": str(status.desired),
        "Available": str(status.available),
        "Age": _age(status.created_at),
        "Address": _address(status),
        "Port": _ports(status),
        "URL": status.url,
        "SplitURL": status.split_url,
        "GPU": _gpus(status),
        "ModelName": status.model_name,
        "ModelVersion": status.model_version,
        "StillServing": ", ".join(status.models[1:]),
    }
    rows = [
        (
            each.name,
            each.status,
            _age(each.created_at),
            f"{each.ready_containers}/{each.containers}",
            each.restarts,
            each.node or "N/A",
        )
        for each in status.instances
    ]
    instances = (
        f"\n\nInstances:\n{table([('NAME', 'STATUS', 'AGE', 'READY', 'RESTARTS', 'NODE'), *rows], '  ')}"
        if rows
        else ""
    )
    trouble = "" if status.is_settled and status.desired else f"\n\n{diagnose_service(status).summary}"
    return key_value_table(fields) + instances + trouble


def ready_line(status: ServiceStatus) -> str:
    summary = diagnose_service(status).summary
    if not status.desired:
        return summary
    reach = "" if status.backend == "local" else with_flags(f"\nFrom here: oarlock serve connect {status.name}")
    return f"{summary[:-1]}, at {status.url}{reach}" if status.url else summary


def _instance_data(instance: Instance) -> dict[str, Any]:
    return {
        "name": instance.name,
        "status": instance.status,
        "age": _age(instance.created_at),
        "readyContainers": instance.ready_containers,
        "totalContainers": instance.containers,
        "restartCount": instance.restarts,
        "nodeIP": instance.node_address or "",
        "nodeName": instance.node or "",
        "ip": instance.address or "",
        **_gpu_data([instance]),
        "creationTimestamp": int(instance.created_at),
        "pid": instance.pid,
    }


def _gpu_data(instances: Sequence[Instance]) -> dict[str, int]:
    memory, core = (sum(each.devices.get(device, 0) for each in instances) for device in GPU_SHARES.values())
    return {"requestGPUs": sum(each.gpus for each in instances), "requestGPUMemory": memory, "requestGPUCore": core}


def _type(status: ServiceStatus) -> str:
    return _TITLES.get(status.kind, status.kind.capitalize())


def _address(status: ServiceStatus) -> str:
    return (status.address or "N/A") + ("" if status.weight is None else f"({status.weight}%)")


def _ports(status: ServiceStatus) -> str:
    ordered = sorted(status.endpoints, key=lambda each: each.name != "GRPC")
    return ",".join(f"{each.name}:{each.port}" for each in ordered)


def _gpus(status: ServiceStatus) -> int:
    return sum(each.gpus for each in status.instances if each.status == "Running")


def _age(created_at: float) -> str:
    return format_duration(max(time.time() - created_at, 0))
