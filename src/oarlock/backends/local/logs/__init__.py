"""Write and read the logs of local replicas."""
