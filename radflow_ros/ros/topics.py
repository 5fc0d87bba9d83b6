"""Publishers and subscriptions that cost the executor little.

By default rclpy gives each of them handlers that log a QoS mismatch. The executor polls all handlers for every packet
of events, which doubles its time, so they are left out. Best-effort subscriptions match every publisher anyway.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.subscription import Subscription

from radflow_ros.errors import RadflowError

try:
    from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
except ImportError:  # Humble's name for the module
    from rclpy.qos_event import PublisherEventCallbacks, SubscriptionEventCallbacks

NEWEST = 2  # Queue depth for images: a slow subscriber gets the newest, not a backlog.
EVERY = 30  # Queue depth where each message builds on the one before.


class Topic:
    """An output. While it is not `wanted`, its messages need not be computed."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher, self.name = publisher, publisher.topic_name

    @property
    def wanted(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def publish(self, message: Any) -> None:
        """`message` is a ROS message, or its CDR bytes."""
        self._publisher.publish(message)


class Topics:
    """A node's outputs."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._all: list[Topic] = []

    @property
    def wanted(self) -> bool:
        return any(topic.wanted for topic in self._all)

    def add(self, name: str, message_type: type, depth: int = NEWEST) -> Topic:
        try:
            publisher = self._node.create_publisher(
                message_type,
                name,
                QoSProfile(depth=depth),
                qos_overriding_options=QoSOverridingOptions.with_default_policies(),
                event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
            )
        except Exception as error:  # rclpy has no common base for these.
            raise RadflowError(f"cannot publish {name}: {error}; check its qos_overrides") from error
        self._all.append(Topic(publisher))
        return self._all[-1]


def subscribe(
    node: Node, message_type: type, name: str, callback: Callable[..., None], qos: QoSProfile, **options: Any
) -> Subscription:
    """`options` are those of `create_subscription`."""
    no_handlers = SubscriptionEventCallbacks(use_default_callbacks=False)
    try:
        return node.create_subscription(message_type, name, callback, qos, event_callbacks=no_handlers, **options)
    except Exception as error:  # rclpy has no common base for these.
        raise RadflowError(f"cannot subscribe to {name}: {error}") from error
