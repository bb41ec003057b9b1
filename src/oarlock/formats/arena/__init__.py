"""Read the job files of Arena v2."""
