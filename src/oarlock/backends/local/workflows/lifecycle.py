"""Start, stop and delete a local workflow, for a command or for a cron."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

from oarlock.backends.local import control, supervisor
from oarlock.backends.local.state.folder import JobFolder
from oarlock.backends.local.state.store import Statement, Store
from oarlock.backends.local.state.workflow_table import WorkflowTable
from oarlock.backends.local.workflows.site import QUIT, LocalSite
from oarlock.core.errors import JobExistsError
from oarlock.core.reasons import Code, Reason
from oarlock.core.workflows.record import Workflow
from oarlock.runtime.workflows.runner import Runner
from oarlock.runtime.workflows.studies import Studies


def create(
    store: Store,
    workflow: Workflow,
    fill: Callable[[JobFolder], None],
    *,
    replace: bool = False,
    along_with: Statement | None = None,
) -> None:
    """`fill` writes the steps into the new folder. `along_with` is executed if and only if the workflow is created."""
    table = WorkflowTable(store)
    folder, lock = table.new_folder(workflow.id)
    try:
        with lock:
            fill(folder)
            if replace:
                delete(store, workflow.name)
            if not table.add(workflow, along_with):
                raise JobExistsError.of_workflow(workflow.name, workflow.kind)
            supervisor.leftovers.spawn_workflow_runner(store, folder, lock)
    finally:
        table.remove_orphans()


def stop(store: Store, name: str, reason: Reason) -> None:
    """The caller does the runner's work, so that it does not depend on a runner that cannot start."""
    with _taken_over(store, name, reason) as workflow:
        if workflow:
            with closing(LocalSite(store, workflow, obeys_quit=False)) as site:
                Runner(site, Studies()).run()


def resume(store: Store, name: str, change: Callable[[Workflow], Workflow]) -> None:
    table = WorkflowTable(store)
    while workflow := table.find(name):
        changed, folder = change(workflow), store.workflow_folder(workflow.id)
        if not (lock := folder.try_lock()):  # Its runner needs a moment to exit.
            time.sleep(0.02)
            continue
        with lock:
            if table.find(name) == workflow:
                store.write(table.update(changed))
                supervisor.leftovers.spawn_workflow_runner(store, folder, lock)
                return


def delete(store: Store, name: str) -> None:
    """The record goes last, so that whatever an interruption leaves can still be found and deleted."""

    def delete_child(child: str) -> None:
        if (folder := store.look_for(child)) and (status := store.status(folder)) and status.workflow == name:
            control.delete(store, folder)

    table = WorkflowTable(store)
    with _taken_over(store, name, Reason(Code.STOPPED)) as workflow:
        if workflow:
            with ThreadPoolExecutor(max(len(workflow.live), 1)) as pool:  # Each may take its whole grace period.
                list(pool.map(delete_child, [child.name for child in (*workflow.live, *workflow.past)]))
            table.delete(workflow.id)
            with suppress(OSError):
                store.workflow_folder(workflow.id).remove()


@contextmanager
def _taken_over(store: Store, name: str, reason: Reason) -> Iterator[Workflow | None]:
    """Ask for a stop, have the runner exit, and hold the lock. If the caller dies, the next runner stops it."""
    table = WorkflowTable(store)
    if not (workflow := table.find(name)):
        yield None
        return
    table.request_stop(workflow.id, reason)
    folder = store.workflow_folder(workflow.id)
    while not (lock := folder.try_lock()):
        folder.send(QUIT)
        time.sleep(0.02)
    with lock:
        table.request_stop(workflow.id, reason)  # It may have been resumed meanwhile.
        yield table.with_id(workflow.id)
