"""Plan, start and read sweeps and pipelines. These are `Client.sweeps` and `Client.pipelines`."""
