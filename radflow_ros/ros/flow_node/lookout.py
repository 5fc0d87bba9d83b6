"""Waiting for a node's messages without a turn of rclpy's executor, which takes most of a millisecond."""

from __future__ import annotations

from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.subscription import Subscription

from radflow_ros.events.batch import NS_PER_S


class Lookout:
    """For the executor's thread, inside the callback of `own`."""

    def __init__(self, node: Node, own: Subscription) -> None:
        self._node, self._own = node, own
        self._arrivals = rclpy_implementation.WaitSet(1, 0, 0, 0, 0, 0, node.context.handle)

    def close(self) -> None:
        self._arrivals.destroy_when_not_in_use()

    def wait(self, seconds: float) -> None:
        """For a message of its own."""
        self._arrivals.clear_entities()
        self._arrivals.add_subscription(self._own.handle)
        self._arrivals.wait(round(max(seconds, 0) * NS_PER_S))

    @property
    def others_are_ready(self) -> bool:
        """Whether a timer, a service or another subscription needs the executor."""
        node = self._node
        if any(timer.is_ready() for timer in node.timers):
            return True
        others, services = [one for one in node.subscriptions if one is not self._own], list(node.services)
        ready = rclpy_implementation.WaitSet(len(others), 0, 0, 0, len(services), 0, node.context.handle)
        for subscription in others:
            ready.add_subscription(subscription.handle)
        for service in services:
            ready.add_service(service.handle)
        ready.wait(0)
        return bool(ready.get_ready_entities("subscription") or ready.get_ready_entities("service"))
