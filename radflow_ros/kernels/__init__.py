"""How we compile: numba's options and cache, and vectors for the loops that it does not vectorise."""
