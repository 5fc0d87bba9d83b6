"""The speed of the estimator and the decoders, without ROS."""
