"""The published networks that the two papers use."""
