"""Simulated sequences for visual-inertial odometry: events, an IMU and true poses."""
