"""Dense optical flow from event cameras."""
