"""A service's runner: `python -m oarlock.backends.local.run_service STATE KEY`.

It inherits the lock on the service's folder, listens on its port and keeps its replicas. Those are jobs with
supervisors of their own, so they outlive it, and the next command for services starts another runner.
"""

import os
import select
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

import oarlock.backends.local.loaded_early  # noqa: F401
from oarlock.backends.local.machine.open_files import allow_open_files
from oarlock.backends.local.serving.folder import SPLIT, Record, ServiceFolder, desired_replicas, service_folders
from oarlock.backends.local.serving.proxy import Proxy
from oarlock.backends.local.serving.replicas import Replicas
from oarlock.backends.local.state.store import Store
from oarlock.core.errors import OarlockError

_BUSY_SECONDS, _IDLE_SECONDS = 0.05, 0.3
_OPEN_FILES = 8192  # Each connection takes two.


def run(store: Store, folder: ServiceFolder) -> None:
    requests, state, proxy, saved = folder.listen(), folder.state(), None, b""
    replicas = Replicas(store, folder, state)
    while (record := folder.record()) and not record.is_deleted:
        state.generation, state.obstacle = record.generation, ""
        try:
            proxy = proxy or _listen(record, is_needed=record.kind == SPLIT or bool(desired_replicas(record, state)))
            if proxy and record.kind == SPLIT:
                proxy.route(_ready_versions(store, record))
            else:
                replicas.turn(record, proxy)
        except (OSError, OarlockError) as error:
            state.obstacle = str(error)
        with suppress(OSError):  # With a full disk, it goes on serving.
            if (encoded := msgspec.json.encode(state)) != saved:
                folder.save(state)
                saved = encoded
        if replicas.are_gone:
            return
        is_idle = replicas.are_settled or record.kind == SPLIT or state.obstacle
        if select.select([requests], [], [], _IDLE_SECONDS if is_idle else _BUSY_SECONDS)[0]:
            os.read(requests, 2**16)


def _listen(record: Record, *, is_needed: bool) -> Proxy | None:
    return Proxy(record.endpoints[0].port, per_request=record.kind == SPLIT) if record.has_proxy and is_needed else None


def _ready_versions(store: Store, split: Record) -> dict[int, int]:
    """A version with no ready replica leaves its share to the others."""
    versions = (
        (folder, each) for folder, each in service_folders(store, split.name) if split.weights.get(each.version)
    )
    return {each.endpoints[0].port: split.weights[each.version] for folder, each in versions if folder.state().ready}


if __name__ == "__main__":
    allow_open_files(_OPEN_FILES)
    run(store := Store(Path(sys.argv[1])), ServiceFolder(store.root / "services" / sys.argv[2]))
