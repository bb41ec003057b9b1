"""A workflow in a cluster. Its root is the ConfigMap that holds its record, and its runner is a Deployment."""
