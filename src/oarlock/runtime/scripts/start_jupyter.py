"""`python start_jupyter.py IDLE_SECONDS FLAG...`: run JupyterLab, and exit with 0 once it has been idle that long.

It is idle while no cell runs, no terminal prints and no file is saved. Jupyter's own timeout begins only
once every kernel has ended, and a page that is left open keeps it from passing. With 0 seconds, there is no timeout.

This runs under the user's own Python, which has JupyterLab.
"""

import sys
import time
from typing import Any

from jupyterlab.labapp import LabApp
from tornado.ioloop import PeriodicCallback


def stop_when_idle(server: Any, seconds: float) -> None:
    active_at = time.time()

    def note_activity(**_: object) -> None:
        nonlocal active_at
        active_at = time.time()

    def check() -> None:
        kernels = list(map(server.kernel_manager.get_kernel, server.kernel_manager.list_kernel_ids()))
        if any(getattr(kernel, "execution_state", "") == "busy" for kernel in kernels):
            note_activity()
        terminals = getattr(server.web_app.settings.get("terminal_manager"), "terminals", {}).values()
        times = [each.last_activity.timestamp() for each in (*kernels, *terminals) if hasattr(each, "last_activity")]
        if time.time() - max([active_at, *times]) > seconds:
            server.log.warning("Stopping, after %g seconds without activity.", seconds)
            timer.stop()
            server.stop()

    server.contents_manager.register_post_save_hook(note_activity)
    timer = PeriodicCallback(check, min(seconds / 10, 10) * 1000)
    timer.start()


if __name__ == "__main__":
    jupyter = LabApp.initialize_server(sys.argv[2:])
    if float(sys.argv[1]):
        stop_when_idle(jupyter, float(sys.argv[1]))
    jupyter.start()
