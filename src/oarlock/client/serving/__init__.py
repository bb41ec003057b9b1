"""Model servers and notebooks, which are `Client.services` and `Client.notebooks`."""
