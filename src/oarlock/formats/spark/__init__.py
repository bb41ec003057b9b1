"""The SparkApplication of Kubeflow's Spark operator."""
