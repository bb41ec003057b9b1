"""What the next command does in place of a daemon: end lost jobs, remove expired ones, and revive groups' runners."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from oarlock.backends.local import supervisor
from oarlock.backends.local.state import spare_room
from oarlock.backends.local.state.folder import JobFolder, Lock, open_private
from oarlock.backends.local.state.store import Store, is_supervised
from oarlock.core.errors import BackendError
from oarlock.job.status import JobStatus


def clean_up(store: Store) -> None:
    for folder in store.due():
        with suppress(PermissionError), _unattended(folder) as unattended:  # One stuck file must not fail the command.
            if unattended and (checked_status(store, folder) is None or _has_expired(store, folder)):
                remove_job(store, folder)


def _has_expired(store: Store, folder: JobFolder) -> bool:
    return store.is_due(folder) and not folder.status_aside.exists()


def revive_scheduler(store: Store) -> None:
    if store.needs_scheduler():
        start_scheduler(store)


def start_scheduler(store: Store) -> None:
    """Start the scheduler, unless it is running."""
    if lock := Lock.take(open_private(store.root / "scheduler.lock")):
        with lock:
            supervisor.leftovers.spawn_scheduler(store, lock)


def revive_workflows(store: Store) -> None:
    for (key,) in store.read_workflows("SELECT id FROM workflows WHERE unfinished"):
        if lock := (folder := store.workflow_folder(key)).try_lock():
            with lock, suppress(FileNotFoundError):  # It may just have been deleted.
                supervisor.leftovers.spawn_workflow_runner(store, folder, lock)


def check_supervisor(store: Store, folder: JobFolder) -> None:
    with _unattended(folder) as unattended:
        if unattended:
            checked_status(store, folder)


def checked_status(store: Store, folder: JobFolder) -> JobStatus | None:
    """Return the status of a job whose lock the caller holds. If it should have a supervisor, that has been lost."""
    status = store.status(folder)
    if status and is_supervised(status):
        supervisor.leftovers.fail_lost_job(store, folder, status)
        supervisor.notifier.announce(folder, status)
    elif status and folder.status_aside.exists():
        store.save(folder, status)
    return status


def remove_job(store: Store, folder: JobFolder) -> None:
    """Remove the job with its services and files. The caller holds its lock."""
    try:
        store.unpublish(folder)
    except BackendError:  # The disk may be full, and deleting is the way to make room.
        spare_room.give_to_database(store.root)
        folder.remove_bulk()
        store.unpublish(folder)
    if folder.has_service_logs():
        supervisor.leftovers.kill_services(folder)
    folder.remove()
    store.forget(folder)


@contextmanager
def _unattended(folder: JobFolder) -> Iterator[bool]:
    """Yield whether nothing is in charge of the job. If so, its lock is held meanwhile."""
    lock = folder.try_lock()
    with lock or nullcontext():
        yield lock is not None
