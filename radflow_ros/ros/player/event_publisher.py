"""The topic on which the player, or the benchmark, stands in for a camera."""

from __future__ import annotations

import time
from collections.abc import Callable

from rclpy.duration import Duration
from rclpy.node import Node

from radflow_ros.ros.messages import message_class

_SETTLE_SECONDS = 0.3  # Time for a new subscriber to discover us in turn, or to read the last packets.


class EventPublisher:
    """Reliable, which best-effort subscribers match as well."""

    def __init__(self, node: Node, topic: str) -> None:
        self._publisher = node.create_publisher(message_class("event_camera_msgs/msg/EventPacket"), topic, 250)
        self.topic: str = self._publisher.topic_name

    def wait_for_subscriber(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        while not self._publisher.get_subscription_count():
            meanwhile()
            time.sleep(0.05)
        time.sleep(_SETTLE_SECONDS)

    def publish(self, packet: bytes) -> None:
        self._publisher.publish(packet)

    def wait_until_read(self) -> None:
        self._publisher.wait_for_all_acked(Duration(seconds=5))
        time.sleep(_SETTLE_SECONDS)
