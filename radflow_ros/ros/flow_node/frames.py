"""The camera's grey frames, for the preview to lie on."""

from __future__ import annotations

from collections import deque

from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.subscription import Subscription
from sensor_msgs.msg import Image

from radflow_ros.flow.result import FlowResult
from radflow_ros.io.codecs.packet_header import header_stamp
from radflow_ros.io.readers.frames import FRAME_TOPICS, IMAGE, grey_frame
from radflow_ros.render.backgrounds import suits
from radflow_ros.render.preview import Picture
from radflow_ros.ros.process import beside
from radflow_ros.ros.topics import subscribe

_KEPT = 8  # Frames may arrive ahead of the estimate that they belong to.


class Frames:
    """If the user has `given` the topic `image_raw`, only that counts. Otherwise they are sought beside the events."""

    def __init__(self, node: Node, given: bool) -> None:
        self._node, self._given = node, given
        self._topic = ""
        self._subscription: Subscription | None = None
        self._messages: deque[bytes] = deque(maxlen=_KEPT)

    def follow(self, events_topic: str | None) -> None:
        """For the executor's thread. None unsubscribes, which spares the driver and the link a stream of images."""
        topic = self._find(events_topic) if events_topic else ""
        if topic != self._topic:
            if self._subscription:
                self._node.destroy_subscription(self._subscription)
            self._topic, self._subscription = topic, None
            self._messages.clear()
            if topic:
                self._subscription = subscribe(self._node, Image, topic, self._keep, qos_profile_sensor_data, raw=True)

    def background(self, result: FlowResult) -> Picture | None:
        """The newest frame that suits the estimate. One of another size is of another camera."""
        for message in reversed(self._messages.copy()):
            if suits(header_stamp(message), result.t_ns):
                frame = grey_frame(message)
                return frame.image if frame and frame.image.shape == result.size[::-1] else None
        return None

    def _keep(self, message: bytes) -> None:
        self._messages.append(message)

    def _find(self, events_topic: str) -> str:
        if self._given:
            return "image_raw"
        for topic in (beside(events_topic, name) for name in FRAME_TOPICS):
            if any(info.topic_type == IMAGE for info in self._node.get_publishers_info_by_topic(topic)):
                return topic
        return ""
