"""A workflow is a group that runs to an end: a pipeline, or a sweep, which is stored as a pipeline of one step."""
