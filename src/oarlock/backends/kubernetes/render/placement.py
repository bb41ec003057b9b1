"""How long a job's pods wait for a node that is lost, and the annotations that keep autoscalers off their nodes."""

from oarlock.core.values import whole_seconds
from oarlock.runtime.kubernetes.objects import Object

NO_DISRUPTION = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}

_UNREACHABLE, _NOT_READY = "node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready"
_NODE_SECONDS = 15
_KUBERNETES_DEFAULT = 300


def limit_wait_for_node(spec: Object, node_timeout: str | None) -> None:
    """Have the pod evicted that long after its node is marked unreachable. By default, its own toleration stands."""
    own = spec.get("tolerations", [])
    if node_timeout is None and any(each.get("key") == _UNREACHABLE for each in own):
        return
    seconds = _NODE_SECONDS if node_timeout is None else whole_seconds(node_timeout)
    # A node that only reports being not ready often runs its pods on, so the wait for that is never shortened.
    taints = [_UNREACHABLE, *([_NOT_READY] if seconds > _KUBERNETES_DEFAULT else [])]
    ours = [{"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds} for key in taints]
    spec["tolerations"] = [*ours, *own]  # The first that fits a taint counts, and the job may tolerate every taint.
