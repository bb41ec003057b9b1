"""The Kubernetes client, and the objects and records that the command line and the helper pods both read."""
