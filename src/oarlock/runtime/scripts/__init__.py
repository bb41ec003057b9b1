"""Scripts that run in the job's own image or environment, beside its command."""
