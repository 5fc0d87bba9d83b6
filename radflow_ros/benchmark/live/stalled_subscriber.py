"""For the benchmark: subscribes to the flow, and never takes a message."""

import signal
import sys

from sensor_msgs.msg import Image

from radflow_ros.ros.process import ending_quietly, ros_node

if __name__ == "__main__":
    with ending_quietly(), ros_node("stalled", sys.argv[1:]) as node:
        node.create_subscription(Image, "radflow/flow", lambda _: None, 10)
        signal.pause()
