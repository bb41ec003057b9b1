"""Prints the number of ranks whenever it changes, until one is left, with a Horovod that was built without Gloo.

As the launcher, it is the real horovodrun, less its check for Gloo. As a rank, it stands in for Horovod's collectives:
it meets the other ranks at horovodrun's rendezvous again and again, where real ranks do so only after a change.
"""

import os
import time
from pathlib import Path
from urllib.request import urlopen


def launch():
    from horovod.runner import launch

    launch.gloo_built = lambda verbose: True
    launch.run_commandline()


def count_ranks():
    url = "http://{HOROVOD_GLOO_RENDEZVOUS_ADDR}:{HOROVOD_GLOO_RENDEZVOUS_PORT}"
    url += "/rank_and_size/{HOROVOD_HOSTNAME}:{HOROVOD_LOCAL_RANK}"
    last, size = Path(os.environ["OARLOCK_OUTPUT_DIR"], "size"), None
    while size not in (1, -1):
        time.sleep(0.3)
        rank, size = map(int, urlopen(url.format(**os.environ)).read().split(b",")[:2])
        if rank == 0 and str(size) != (before := last.read_text() if last.exists() else "0"):
            last.write_text(str(size))
            print(f"size={size} after={before}")


if __name__ == "__main__":
    count_ranks() if "HOROVOD_RANK" in os.environ else launch()
