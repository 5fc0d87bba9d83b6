"""What VO and SLAM take from flow: the camera model, tracks and the camera's own motion."""
