"""The job rules and the reading of failures: pure functions, the same for every backend."""
