"""A supervisor or scheduler of release 0.1.0 may import this after an upgrade. See docs/development.md."""

from oarlock.backends.local.machine.pod_template import expand_like_kubelet as as_in_a_pod

__all__ = ["as_in_a_pod"]
