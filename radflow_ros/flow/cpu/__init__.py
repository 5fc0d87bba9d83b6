"""The default network, all but its convolutions, as compiled kernels. Tests hold them equal to its graph."""
