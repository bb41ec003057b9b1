"""This machine as a place to run: its processes, ports, GPUs and files, and the commands that a plan becomes."""
