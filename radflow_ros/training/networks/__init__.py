"""The networks. One forward pass is one iteration: it takes a voxel and a prior flow, and returns a better flow."""
