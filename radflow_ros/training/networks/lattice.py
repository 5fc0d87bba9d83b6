"""The grids that networks and losses share. Each covers the sensor evenly, whatever its size."""

LATTICE = (128, 160)  # rows and columns at which events are read
FIELD = (32, 40)  # those of the prior, unless a network has its own
