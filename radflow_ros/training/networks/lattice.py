"""Resolutions that networks and losses share, as (rows, columns). Each covers the whole sensor, whatever its size."""

LATTICE = (128, 160)  # of the warped events
FIELD = (32, 40)  # of the prior, unless a network sets its own
