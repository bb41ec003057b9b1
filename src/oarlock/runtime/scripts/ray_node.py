"""Run `ray start` with the given arguments, changed where Ray has no setting.

This runs in the job's own Python, which may be as old as 3.8.
"""

import os
import sys

from ray._private import node, ray_constants, services
from ray.scripts import scripts


def leave_out_the_api_server() -> None:
    """Without a dashboard, that server still asks the clouds' metadata addresses where it is, and tells Ray's makers
    that usage reports are off. It does nothing else.
    """

    def start_nothing(self: node.Node, **_: object) -> None:
        self._webui_url = ""

    node.Node.start_api_server = start_nothing


def leave_out_the_client_server() -> None:
    """It serves drivers on other machines, at a fixed port that a second job on this one would want too."""
    node.Node.start_ray_client_server = lambda self: None


def stay_on_loopback() -> None:
    """Ray keeps to loopback only in a mode that allows no second node. Every other process is in that mode."""
    ray_constants.ENABLE_RAY_CLUSTER = True
    services.get_node_ip_address = lambda address=None: "127.0.0.1"


if __name__ == "__main__":
    if "--include-dashboard=false" in sys.argv:
        leave_out_the_api_server()
    if not any(word.startswith("--ray-client-server-port=") for word in sys.argv):
        leave_out_the_client_server()
    if "OARLOCK_RAY_ONE_HOST" in os.environ:
        stay_on_loopback()
    sys.argv[:1] = ["ray", "start"]
    scripts.main()
