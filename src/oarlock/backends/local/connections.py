"""Reach a local job's services, run commands beside its replicas, and take their stacks."""

import subprocess
from collections.abc import Callable, Sequence
from functools import partial

import psutil

from oarlock.backends.local.jobs import LocalJobs
from oarlock.backends.local.logs.stream import refuse_container
from oarlock.backends.local.machine import services
from oarlock.backends.local.machine.stacks import stacks_of
from oarlock.backends.local.state.folder import as_backend_errors
from oarlock.backends.local.state.plan_file import read_environment, read_plan
from oarlock.backends.protocols import Connection
from oarlock.core.errors import JobStateError
from oarlock.core.stacks import WITHOUT_HOOK, Process
from oarlock.core.states import State


class LocalConnections:
    def __init__(self, jobs: LocalJobs) -> None:
        self._jobs = jobs

    @as_backend_errors()
    def to_service(self, name: str, service: str) -> Callable[[], Connection]:
        folder = self._jobs.find(name)
        urls = self._jobs.status(folder, name).services
        services.start_all(read_plan(folder), folder, read_environment(folder), urls)  # The machine may have restarted.
        return partial(services.connect, folder, service, urls[service])

    @as_backend_errors()
    def attach(self, name: str, replica: str, command: Sequence[str], container: str | None) -> int:
        refuse_container(container)
        pid = next(each.pid for each in self._jobs.get(name).replicas if each.name == replica)
        try:
            process = psutil.Process(pid or -1)
            environment, cwd = process.environ(), process.cwd()
        except (psutil.Error, ValueError):
            raise JobStateError(f"{replica} of {name} is not running.") from None
        return subprocess.call(command or [environment.get("SHELL", "sh")], cwd=cwd, env=environment)

    @as_backend_errors()
    def stacks(self, name: str) -> dict[str, Sequence[Process] | str]:
        status = self._jobs.status(folder := self._jobs.find(name), name)
        running = [each for each in status.replicas if each.state is State.RUNNING]
        taken = stacks_of(folder, status, running)
        return {each.name: taken.get(each.name, WITHOUT_HOOK) for each in running}
