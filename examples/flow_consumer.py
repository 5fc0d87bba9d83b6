"""Reads the flow through cv_bridge, and logs how the image moves: python3 flow_consumer.py"""

import numpy as np
import rclpy
from cv_bridge import CvBridge
from rclpy.node import Node
from sensor_msgs.msg import Image


class FlowConsumer(Node):
    def __init__(self) -> None:
        super().__init__("flow_consumer")
        self.bridge = CvBridge()
        self.create_subscription(Image, "radflow/flow", self.on_flow, 2)

    def on_flow(self, message: Image) -> None:
        flow = self.bridge.imgmsg_to_cv2(message, "passthrough")  # (height, width, 2) in px/s
        known = flow[np.isfinite(flow[..., 0])]  # NaN marks the pixels without evidence.
        if len(known):
            right, down = np.median(known, axis=0)
            self.get_logger().info(f"{right:.0f} px/s right, {down:.0f} px/s down", throttle_duration_sec=0.2)


if __name__ == "__main__":
    rclpy.init()
    try:
        rclpy.spin(FlowConsumer())
    except KeyboardInterrupt:
        pass
    except Exception:
        if rclpy.ok():  # Ctrl-C shuts ROS down, which fails whatever call was under way.
            raise
