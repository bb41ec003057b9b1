"""Find the objects of jobs, and work out from them what state each job is in."""
