"""Recordings with ground truth, for evaluation and training alike."""
