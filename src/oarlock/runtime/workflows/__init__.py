"""The runner of sweeps and pipelines. A local process and a helper pod both run `runner.run`."""
