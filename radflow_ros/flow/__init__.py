"""Events to flow: window, voxel, warp, network and checks. `pipeline.py` shows the steps."""
