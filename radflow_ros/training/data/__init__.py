"""From simulation and recordings to batches of windows."""
