"""What the node publishes for each estimate. A new output is one more `_add` in `Outputs`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events
from radflow_ros.flow.result import FlowResult
from radflow_ros.nodes.messages import image, stamp
from radflow_ros.render.preview import Preview

Maker = Callable[[FlowResult, Header], Any]
"""Makes an output's message, or None if this estimate gives none. It runs only while the output has a subscriber."""

_QUEUE_DEPTH = 2  # A slow subscriber gets the newest flow, not a backlog.


class Outputs:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._outputs: list[tuple[Publisher, Maker]] = []
        self._preview = Preview()
        self._add("~/flow", Image, lambda result, header: image(result.flow, "32FC2", header))
        self._add("~/sigma", Image, lambda result, header: image(result.sigma, "32FC1", header))
        self._add("~/preview", Image, self._draw)

    @property
    def wanted(self) -> bool:
        return any(publisher.get_subscription_count() for publisher, _ in self._outputs)

    def publish(self, result: FlowResult, frame_id: str) -> None:
        header = Header(stamp=stamp(result.t_ns), frame_id=frame_id)
        for publisher, make in self._outputs:
            if publisher.get_subscription_count() and (message := make(result, header)) is not None:
                publisher.publish(message)

    def warm_up(self) -> None:
        """Compile the preview's kernels now, so that its first subscriber does not hold the flow up."""
        Preview().draw(np.zeros((8, 8, 2), np.float32), Events.of([0], [0], [0], [1]))

    def _add(self, topic: str, message_type: type, make: Maker) -> None:
        overridable = QoSOverridingOptions.with_default_policies()
        try:
            publisher = self._node.create_publisher(
                message_type, topic, QoSProfile(depth=_QUEUE_DEPTH), qos_overriding_options=overridable
            )
        except Exception as error:  # rclpy has no common base for these.
            raise RadflowError(f"cannot publish {topic}: {error}; check its qos_overrides") from error
        self._outputs.append((publisher, make))

    def _draw(self, result: FlowResult, header: Header) -> Image:
        return image(self._preview.draw(result.flow, result.events), "bgr8", header)
