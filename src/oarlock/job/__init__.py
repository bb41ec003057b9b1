"""This package is the typed model: a job, the plan made from it, and its status. It does no I/O."""
