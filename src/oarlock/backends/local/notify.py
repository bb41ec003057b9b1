"""The process that sends one local job's notification: `python -m oarlock.backends.local.notify [LOG]`.

It holds no lock and opens none of the job's files, so the job may be deleted meanwhile. LOG is the descriptor of the
lead's log. The rest comes as JSON in a variable, since anyone may read a process's arguments. A supervisor of an older
release may start this, so the module's name and that JSON stay as they are.
"""

import json
import os
import sys

from oarlock.core.notification import LOG_LINES, Ending, document
from oarlock.core.records import decode
from oarlock.runtime.webhook import PATIENCE, Delivery, metrics_in

_LOG_BYTES = 8 * 2**20


def _last_lines(descriptor: int) -> list[bytes]:
    start = max(os.fstat(descriptor).st_size - _LOG_BYTES, 0)
    lines = os.pread(descriptor, _LOG_BYTES, start).removesuffix(b"\n").split(b"\n")
    return (lines[1:] if start and len(lines) > 1 else lines)[-LOG_LINES:]  # The first may have lost its beginning.


def main() -> None:
    order = json.loads(os.environ["OARLOCK_NOTIFICATION"])
    metrics = metrics_in(_last_lines(int(sys.argv[1])), order["patterns"]) if sys.argv[1:] else {}
    delivery = Delivery(order["url"], document(decode(Ending, order["ending"]), metrics, order["url"]))
    delivery.wait(PATIENCE)
    print(delivery.report, flush=True)


if __name__ == "__main__":
    main()
