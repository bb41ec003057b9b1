"""Read logs from pods, from their saved ends, and from the claim of their job."""
