"""Change the size of a local job that is running."""

import time

from oarlock.backends.local.machine.checks import check_gpus, check_size
from oarlock.backends.local.machine.launch import POOL_VARIABLE
from oarlock.backends.local.state.folder import SCALE, JobFolder
from oarlock.backends.local.state.plan_file import read_environment, read_plan, write_size
from oarlock.backends.local.state.store import Store, is_supervised
from oarlock.backends.local.supervisor import recovery
from oarlock.core.errors import InvalidJobError, JobStateError


def scale(store: Store, folder: JobFolder, name: str, replicas: int) -> None:
    if not (plan := read_plan(folder)).scaling:
        raise JobStateError(f"Job {name} was started by an Oarlock that could not scale. First: oarlock rerun {name}")
    try:
        check_size(wanted := plan.resized(replicas))
        check_gpus(wanted, read_environment(folder).get(POOL_VARIABLE, "").split(","))
    except InvalidJobError as error:
        raise InvalidJobError(error.path, error.problem, "workers") from None
    write_size(folder, replicas)
    # Another command may scale it meanwhile, so this waits for whatever size was written last.
    while (status := store.status(folder)) and is_supervised(status) and len(status.replicas) != read_plan(folder).size:
        folder.send(SCALE)
        time.sleep(0.05)
        recovery.check_supervisor(store, folder)
