"""The API versions, labels and annotations that Kubeflow's operators and their queues define."""

TRAINING_API_VERSION = "kubeflow.org/v1"
MPI_API_VERSION = "kubeflow.org/v2beta1"
SPARK_API_VERSION, SPARK_KIND = "sparkoperator.k8s.io/v1beta2", "SparkApplication"
TRAINER_API_VERSION = "trainer.kubeflow.org/v1alpha1"
JOBSET_API_VERSION = "jobset.x-k8s.io/v1alpha2"
RAY_API_VERSION = "ray.io/v1"
VOLCANO_API_VERSION = "batch.volcano.sh/v1alpha1"
ARENA_MPI_API_VERSION = "kubeflow.org/v1alpha1"
ARENA_TRAINING_API_VERSION = "kai.alibabacloud.com/v1alpha1"
ARENA_CRON_API_VERSION = "apps.kubedl.io/v1alpha1"

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
KUBE_QUEUE = {"scheduling.x-k8s.io/suspend": "true"}
"""Arena's --queue writes this annotation."""
