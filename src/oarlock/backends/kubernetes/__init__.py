"""Jobs in a Kubernetes namespace. The cluster is the only record, and one root object owns all of a job."""
