"""The node that turns the flow node's tracks and an IMU into a pose."""
