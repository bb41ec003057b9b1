"""Read other projects' sweeps: Katib's Experiment, and W&B's sweep file."""
