"""Prepare for a Ray job's command, as `ray job submit` would: `ray_entrypoint.py DESCRIPTOR`.

It waits until all nodes have joined. If the job has a runtime environment, or resources for its command, an actor on
the head then takes those on. The command's variables and folder are written to the descriptor, as one line of JSON.
The actor, and so this process, must live for as long as the command does.

This runs in the job's own Python, which may be as old as 3.8.
"""

from __future__ import annotations

import json
import os
import signal
import sys
import time
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

_QUIET_SECONDS = 60
_FIRST_WITH_TOKENS = (2, 52)


class Entrypoint:
    def surroundings(self) -> tuple[dict[str, str], str, dict[str, Any]]:
        return dict(os.environ), os.getcwd(), dict(ray.get_runtime_context().runtime_env)  # noqa: PTH109


def wait_for_nodes(wanted: int) -> None:
    tell_at: float | None = time.monotonic() + _QUIET_SECONDS
    while (joined := sum(node["Alive"] for node in ray.nodes())) < wanted:
        if tell_at and time.monotonic() > tell_at:
            print(f"oarlock: waiting for Ray's nodes: {joined} of {wanted} have joined", flush=True)
            tell_at = None
        time.sleep(0.2)


def start_actor(resources: dict[str, float]) -> Any:
    here = ray.get_runtime_context().get_node_id()
    offered = next(node["Resources"] for node in ray.nodes() if node["NodeID"] == here)
    for name, amount in resources.items():
        if amount > offered.get(name, 0):
            sys.exit(f"oarlock: cannot run Ray's driver: it asks for {amount:g} {name}. Give the head as much")
    others = {name: amount for name, amount in resources.items() if name not in ("CPU", "GPU", "memory")}
    return ray.remote(
        num_cpus=resources.get("CPU", 0),
        num_gpus=resources.get("GPU", 0),
        memory=resources.get("memory"),
        resources=others,
        scheduling_strategy=NodeAffinitySchedulingStrategy(here, soft=False),
    )(Entrypoint).remote()


def main(descriptor: int) -> None:
    settings = json.loads(os.environ["OARLOCK_RAY_ENTRYPOINT"])
    if variables := os.environ.get("OARLOCK_RAY_SECRET_VARS"):
        settings["runtime_env"]["env_vars"] = json.loads(variables)
    if tuple(map(int, ray.__version__.split(".")[:2])) < _FIRST_WITH_TOKENS:
        print(f"oarlock: Ray {ray.__version__} has no tokens, so whoever reaches its ports can run code in this job")
    ray.init(runtime_env=settings["runtime_env"] or None, logging_level="error", log_to_driver=False)
    wait_for_nodes(settings["nodes"])

    env, folder, runtime_env, actor = dict(os.environ), None, {}, None
    if settings["runtime_env"] or settings["resources"]:
        actor = start_actor(settings["resources"])
        try:
            own, folder, runtime_env = ray.get(actor.surroundings.remote())
        except ray.exceptions.RuntimeEnvSetupError as error:
            print(error, flush=True)  # Its last line has the cause, such as pip's own error.
            sys.exit(f"oarlock: cannot set up Ray's runtime environment: {str(error).strip().splitlines()[-1].strip()}")
        if "GPU" not in settings["resources"]:  # Ray hides the GPUs from an actor that asks for none.
            asked = runtime_env.get("env_vars", {})
            own = {name: value for name, value in own.items() if name in asked or "VISIBLE_DEVICES" not in name}
        env.update(own)
    if runtime_env or settings["metadata"]:
        env["RAY_JOB_CONFIG_JSON_ENV_VAR"] = json.dumps({"runtime_env": runtime_env, "metadata": settings["metadata"]})
    with os.fdopen(descriptor, "w") as answer:
        print(json.dumps({"env": env, "cwd": folder}), file=answer)
    while actor:
        signal.pause()


if __name__ == "__main__":
    main(int(sys.argv[1]))
