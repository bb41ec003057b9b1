"""The one typed model: a job, the plan made from it, and its status. No I/O."""
