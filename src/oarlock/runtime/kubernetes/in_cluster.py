"""Access to the API server from a pod, as its service account."""

import os
import socket
import ssl
from pathlib import Path

from oarlock.core.errors import BackendError
from oarlock.runtime.kubernetes.api import CONNECT_TIMEOUT

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class InCluster:
    title = "this pod's cluster"

    def __init__(self) -> None:
        self._address = host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
        self.server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
        self.namespace = (_ACCOUNT / "namespace").read_text().strip()
        try:
            self._tls = ssl.create_default_context(cafile=_ACCOUNT / "ca.crt")
        except OSError as error:
            raise BackendError(
                f"{_ACCOUNT / 'ca.crt'} cannot be used: {error.strerror}. Check the ConfigMap kube-root-ca.crt."
            ) from None
        self._tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The cluster's authority may be an intermediate.
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Many clusters' certificates lack what it demands.

    @staticmethod
    def is_available() -> bool:
        return "KUBERNETES_SERVICE_HOST" in os.environ and (_ACCOUNT / "token").exists()

    def connect(self) -> socket.socket:
        plain = socket.create_connection(self._address, CONNECT_TIMEOUT)
        return self._tls.wrap_socket(plain, server_hostname=self._address[0])

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {(_ACCOUNT / 'token').read_text().strip()}"}  # The kubelet renews it.

    def renew(self) -> bool:
        return True
