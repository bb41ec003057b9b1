"""The custom resources of Kubeflow's training and MPI operators: TFJob, PyTorchJob and the rest."""

API_VERSION = "kubeflow.org/v1"
MPI_OPERATOR = "kubeflow.org/v2beta1"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
KUBE_QUEUE = {"scheduling.x-k8s.io/suspend": "true"}
"""The annotation that Arena's --queue writes."""
