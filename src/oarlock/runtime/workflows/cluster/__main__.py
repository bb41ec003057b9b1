"""The pod that runs a sweep or pipeline: `python -m oarlock.runtime.workflows.cluster NAME DEPLOYMENT`."""

import signal
import sys
import traceback

from oarlock.core.errors import BackendError
from oarlock.core.reasons import Code, Reason
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.in_cluster import InCluster
from oarlock.runtime.kubernetes.objects import DEPLOYMENTS
from oarlock.runtime.workflows.cluster import storage
from oarlock.runtime.workflows.cluster.optuna_setup import provide_optuna
from oarlock.runtime.workflows.cluster.site import run_to_end


def main(name: str, deployment: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    api = Api(access := InCluster(), access.namespace)
    if (root := storage.find_root(api, name)) and storage.runner_name(head := storage.head_of(root)) == deployment:
        try:
            run_to_end(api, root, provide_optuna() if head.needs_optuna else None)
        except BackendError:
            raise
        except Exception as error:  # It would only crash again, so stop the children and fail the workflow.
            traceback.print_exc()
            run_to_end(api, root, Reason.of(Code.RUNNER_CRASHED, message=f"{type(error).__name__}: {error}"))
    elif own := api.get(DEPLOYMENTS, deployment):
        api.delete(own)
    signal.pause()  # Its Deployment has been deleted. Exiting first would have the kubelet restart it.


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except BackendError as error:
        raise SystemExit(str(error)) from None
