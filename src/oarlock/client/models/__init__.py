"""The model registry, which is `Client.models`."""
