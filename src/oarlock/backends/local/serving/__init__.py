"""Model servers and notebooks on this machine. Each has a runner, which keeps its replicas as jobs behind one port."""
