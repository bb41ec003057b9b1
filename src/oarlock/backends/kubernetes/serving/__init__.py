"""Model servers and notebooks in a cluster. A ConfigMap is the root of each, and owns all the rest."""
