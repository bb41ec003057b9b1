"""This does what elastic_with_gloo.py does, with a Horovod that was built without Gloo.

As the launcher, it is the real horovodrun, less its check for Gloo. As a rank, it stands in for Horovod's collectives:
it meets the other ranks at horovodrun's rendezvous again and again, where real ranks do so only after a change.
"""

import os
import sys
import time
from pathlib import Path
from urllib.request import urlopen

if "HOROVOD_RANK" not in os.environ:
    from horovod.runner import launch

    launch.gloo_built = lambda verbose: True
    sys.exit(launch.run_commandline())

url = "http://{GLOO_RENDEZVOUS_ADDR}:{GLOO_RENDEZVOUS_PORT}/rank_and_size/{HOSTNAME}:{LOCAL_RANK}".format(
    **{name.removeprefix("HOROVOD_"): value for name, value in os.environ.items() if name.startswith("HOROVOD_")}
)
last = Path(os.environ["OARLOCK_OUTPUT_DIR"], "size")
size = None
while size not in (1, -1):
    time.sleep(0.3)
    rank, size = map(int, urlopen(url).read().split(b",")[:2])
    if rank == 0 and str(size) != (before := last.read_text() if last.exists() else "0"):
        last.write_text(str(size))
        print(f"size={size} after={before}")
