"""The tests of paging need more finished jobs than they could run."""

import msgspec

from oarlock import State
from oarlock.backends.local.state.store import Store
from oarlock.config import Config


def add_finished_jobs(local, count):
    """Run one job, and copy its row until there are `count`. Every tenth copy has failed."""
    status, store = local.run("true", labels={"team": "vision"}), Store(Config().state)
    with store._transaction() as db:
        for number in range(count - 1):
            state, name = State.FAILED if number % 10 == 0 else State.SUCCEEDED, f"sweep-{number}"
            copy = msgspec.structs.replace(status, name=name, uid=name, state=state, labels={}, created_at=number)
            db.execute(
                "INSERT INTO jobs (folder, name, status) VALUES (?, ?, ?)", (name, name, msgspec.json.encode(copy))
            )
