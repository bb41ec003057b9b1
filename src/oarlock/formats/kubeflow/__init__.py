"""Kubeflow's custom resources: TFJob, PyTorchJob and the rest."""

API_VERSION = "kubeflow.org/v1"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
KUBE_QUEUE = {"scheduling.x-k8s.io/suspend": "true"}
"""The annotation that Arena's --queue writes."""
