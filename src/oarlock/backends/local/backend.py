"""The parts of the local backend. Each is imported when it is first used."""

from __future__ import annotations

from functools import cached_property

from oarlock.backends import protocols
from oarlock.backends.local.jobs import LocalJobs
from oarlock.backends.local.state.store import Store
from oarlock.config import Config


class LocalBackend:
    location = "this machine"

    def __init__(self, config: Config, kind: str | None) -> None:
        self._config = config
        self.jobs = LocalJobs(Store(config.state), kind)

    @cached_property
    def submitter(self) -> protocols.Submitter:
        from oarlock.backends.local.submission import LocalSubmitter

        return LocalSubmitter(self._config, self.jobs)

    @cached_property
    def control(self) -> protocols.Control:
        from oarlock.backends.local.control import LocalControl

        return LocalControl(self.jobs)

    @cached_property
    def logs(self) -> protocols.Logs:
        from oarlock.backends.local.logs.stream import LocalLogs

        return LocalLogs(self.jobs.find, self.jobs.watch_folder)

    @cached_property
    def files(self) -> protocols.Files:
        from oarlock.backends.local.files import LocalFiles

        return LocalFiles(self.jobs)

    @cached_property
    def records(self) -> protocols.Records:
        from oarlock.backends.local.records import LocalRecords

        return LocalRecords(self.jobs)

    @cached_property
    def connections(self) -> protocols.Connections:
        from oarlock.backends.local.connections import LocalConnections

        return LocalConnections(self.jobs)

    @cached_property
    def groups(self) -> protocols.Groups:
        from oarlock.backends.local.groups import LocalGroups

        return LocalGroups(self._config, self.jobs.store)

    @cached_property
    def workflows(self) -> protocols.Workflows:
        from oarlock.backends.local.workflow_commands import LocalWorkflows

        return LocalWorkflows(self._config, self.jobs)

    @cached_property
    def models(self) -> protocols.ModelStore:
        from oarlock.backends.local.models import LocalModels

        return LocalModels(self.jobs)

    @cached_property
    def services(self) -> protocols.ServiceHost:
        from oarlock.backends.local.serving.host import LocalServices

        return LocalServices(self._config, LocalJobs(self.jobs.store, None))

    @cached_property
    def capacity(self) -> protocols.Capacity:
        from oarlock.backends.local.capacity import LocalCapacity

        return LocalCapacity(self._config, self.jobs)
