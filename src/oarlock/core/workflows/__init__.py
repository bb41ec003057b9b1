"""A workflow is a group that runs to an end: a pipeline, or a sweep, which is stored as a pipeline of one step."""

MAX_TRIALS, MAX_PARALLEL, MAX_PARAMETERS, MAX_STEPS = 10_000, 100, 50, 100
