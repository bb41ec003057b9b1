"""The SparkApplication of Kubeflow's Spark operator."""

API_VERSION = "sparkoperator.k8s.io/v1beta2"
KIND = "SparkApplication"
