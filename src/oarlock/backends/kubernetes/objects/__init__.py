"""From a plan to the Kubernetes objects that run it. Nothing here contacts a cluster."""
