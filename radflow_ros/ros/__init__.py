"""The ROS 2 layer. The only importer of rclpy."""
