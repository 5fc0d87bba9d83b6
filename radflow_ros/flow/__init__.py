"""Events to flow: grid, voxeliser, window policy, runtime and estimator."""
