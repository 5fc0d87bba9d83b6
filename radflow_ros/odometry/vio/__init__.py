"""Visual-inertial odometry from feature tracks and an IMU. Start at estimator.py."""
