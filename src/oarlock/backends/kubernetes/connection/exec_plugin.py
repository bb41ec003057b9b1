"""Get credentials from the exec plugin that a kubeconfig names."""

import json
import os
import subprocess
import sys
from typing import Any

from oarlock.core.errors import BackendError, InvalidInputError
from oarlock.core.text import quote
from oarlock.runtime.kubernetes.objects import timestamp

_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_RENEW_EARLY_SECONDS = 10


def run(plugin: dict[str, Any], cluster_info: dict[str, Any] | None, title: str) -> dict[str, Any]:
    """Return the status of the ExecCredential that the plugin prints, with the time to renew it as `renew_at`."""
    name = f"{title}: its login plugin {quote(plugin['command'])}"
    if plugin.get("apiVersion") not in _VERSIONS:
        raise InvalidInputError(f"{name} has apiVersion {quote(plugin.get('apiVersion'))}. Use {_VERSIONS[0]}.")
    interactive = plugin.get("interactiveMode") != "Never" and bool(sys.stdin and sys.stdin.isatty())
    spec = {"interactive": interactive, **({} if cluster_info is None else {"cluster": cluster_info})}
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    variables = {each["name"]: str(each["value"]) for each in plugin.get("env") or ()}
    try:
        done = subprocess.run(
            [plugin["command"], *map(str, plugin.get("args") or ())],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
    except OSError as error:
        raise BackendError(f"{name} cannot be run: {error.strerror}. {plugin.get('installHint', '')}") from None
    if done.returncode:
        raise BackendError(f"{name} exited with code {done.returncode}. Log in again.")
    try:
        issued = dict(json.loads(done.stdout)["status"])
        return issued | {
            "renew_at": (timestamp(issued.get("expirationTimestamp")) or float("inf")) - _RENEW_EARLY_SECONDS
        }
    except (ValueError, LookupError, TypeError):
        raise BackendError(f"{name} printed no ExecCredential.") from None
