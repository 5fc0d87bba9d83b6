"""The node's publishers. What nobody subscribes to is not computed."""

from __future__ import annotations

from typing import Any

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions

from radflow_ros.errors import RadflowError

NEWEST = 2  # messages deep: a slow subscriber gets the newest, not a backlog
EVERY = 30  # where each message builds on the one before


class Topic:
    def __init__(self, publisher: Publisher) -> None:
        self.publisher, self.name = publisher, publisher.topic_name

    @property
    def wanted(self) -> bool:
        return bool(self.publisher.get_subscription_count())

    def publish(self, message: Any) -> None:
        self.publisher.publish(message)


class Topics:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._all: list[Topic] = []

    @property
    def wanted(self) -> bool:
        return any(topic.wanted for topic in self._all)

    def add(self, name: str, message_type: type, depth: int = NEWEST) -> Topic:
        overridable = QoSOverridingOptions.with_default_policies()
        try:
            publisher = self._node.create_publisher(
                message_type, name, QoSProfile(depth=depth), qos_overriding_options=overridable
            )
        except Exception as error:  # rclpy has no common base for these.
            raise RadflowError(f"cannot publish {name}: {error}; check its qos_overrides") from error
        self._all.append(Topic(publisher))
        return self._all[-1]
