"""Sweeps and pipelines on this machine. Each has a process of its own, which `run_workflow` starts."""
