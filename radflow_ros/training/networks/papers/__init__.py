"""Published networks, for comparison: PWC-Net, IRR-PWC, RAFT, and the radial-consistency paper's."""
