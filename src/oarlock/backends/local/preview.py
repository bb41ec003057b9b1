"""The processes that a plan would start, as plain data."""

from pathlib import Path
from typing import Any

from oarlock.backends.local.admission import admit, submitter_environment
from oarlock.backends.local.folder import own_errors
from oarlock.backends.local.folding import folded
from oarlock.backends.local.launch import Allotment, launches
from oarlock.backends.local.setup import setup_steps
from oarlock.backends.local.store import Store
from oarlock.config import Config
from oarlock.core.text import Notify, format_bytes, masked, masked_argument
from oarlock.job.plan import Plan


@own_errors()
def preview(store: Store, config: Config, plan: Plan, notify: Notify) -> list[dict[str, Any]]:
    plan = folded(plan)
    environment = admit(plan, Path(plan.job.code) if plan.job.code else None, submitter_environment(), config, notify)
    folder = store.folder(f"{plan.name}.<id>")
    ports, gpus = [f"<port {at}>" for at in range(plan.size)], [f"<gpu {at}>" for at in range(plan.gpus)]
    replicas = launches(plan, folder, environment, Allotment("<id>", 1, ports, gpus, ""))
    return [
        {
            "name": launch.name,
            "command": [masked_argument(word) for word in launch.argv],
            "workingDir": str(launch.cwd),
            "env": {name: masked(name, value) for name, value in launch.env.items()},
            **({"memoryLimit": format_bytes(launch.memory)} if launch.memory else {}),
        }
        for launch in (*setup_steps(plan, folder, environment), *replicas)
    ]
