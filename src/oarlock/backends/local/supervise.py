"""The supervisor's entry point: `python -m oarlock.backends.local.supervise JOB_FOLDER`.

It is started in a session of its own and inherits the job's lock, which it holds until it exits.
"""

import gc
import os
import sys

if __name__ == "__main__":
    if os.fork():  # The submitter waits for this, so it comes before any import. It is left with no child to reap.
        os._exit(0)

    gc.set_threshold(50_000)  # Importing makes many objects and no garbage.
    from oarlock.backends.local.supervisor.loop import supervise

    supervise(sys.argv[1])
    gc.freeze()  # The job's lock is held until the exit, which a last collection would delay.
