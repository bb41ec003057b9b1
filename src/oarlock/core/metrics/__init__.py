"""Read metrics from what a training program prints or writes. `reader.OutputReader` is the entry point."""
