"""The supervisor's entry point: `python -m oarlock.backends.local.supervise JOB_FOLDER`.

It is started in a session of its own and inherits the job's lock, which it holds until it exits.
"""

import os
import sys


def main() -> None:
    if os.fork():  # Before any import, since the submitter waits for this. It is left with no child to reap.
        os._exit(0)

    import resource
    from pathlib import Path

    from oarlock.backends.local.store import Store
    from oarlock.backends.local.supervisor import Supervisor

    path = Path(sys.argv[1])
    os.chdir("/")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2048  # Each of 256 replicas takes a pipe, a port and two files.
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    store = Store(path.parent.parent)
    Supervisor(store, store.folder(path.name)).run()


if __name__ == "__main__":
    main()
