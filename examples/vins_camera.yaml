%YAML:1.0
# VINS-Fusion does not start without a camera file. Our tracks come undistorted, so only its own tracker would use this.
model_type: PINHOLE
camera_name: events
image_width: 346
image_height: 260
distortion_parameters: {k1: 0.0, k2: 0.0, p1: 0.0, p2: 0.0}
projection_parameters: {fx: 226.0, fy: 226.0, cx: 173.0, cy: 130.0}
