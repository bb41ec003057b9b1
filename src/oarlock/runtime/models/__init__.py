"""The model registry that needs nothing set up. A pipeline's register step runs it in a pod, and so does the client."""
