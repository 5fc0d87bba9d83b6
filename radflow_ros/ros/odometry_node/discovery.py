"""Finding the IMU's topic."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy

from radflow_ros.errors import RadflowError
from radflow_ros.odometry.recorded import IMU, choose_imu
from radflow_ros.ros.flow_node.discovery import Discovery


class ImuSource(NamedTuple):
    topic: str
    reliability: ReliabilityPolicy
    events_topic: str  # of its camera, or empty if that is not known


class ImuDiscovery:
    """With `imu_given`, only the topic `imu` counts, as remapped. `events_given` says the same of `events`."""

    def __init__(self, node: Node, imu_given: bool, events_given: bool) -> None:
        self._node, self._given, self._cameras = node, imu_given, Discovery(node, events_given)
        self._own_topic: str = node.resolve_topic_name("imu")
        self._folder = node.get_namespace().rstrip("/") + "/"
        self._events_topic: str = node.resolve_topic_name("events") if events_given else ""
        self._seen: dict[str, ReliabilityPolicy] = {}

    @property
    def where(self) -> str:
        return f"on {self._own_topic}" if self._given else f"in the namespace {self._node.get_namespace()}"

    def look(self, current: ImuSource | None) -> ImuSource | None:
        """The source to listen to now. Raises RadflowError if there are several, and none is the obvious one."""
        with suppress(RadflowError):  # The flow node reports that it cannot choose a camera.
            if camera := self._cameras.look(None):
                self._events_topic = camera.topic
        earlier, self._seen = self._seen, self._candidates()
        # A driver's topics appear one by one, so choose only once they have stopped changing.
        if not self._seen or self._seen != earlier:
            return current
        try:
            topic = choose_imu(self._seen, self._events_topic, "imu:=TOPIC")
        except RadflowError:
            if current is None or current.topic not in self._seen:
                raise
            topic = current.topic
        return ImuSource(topic, self._seen[topic], self._events_topic)

    def _candidates(self) -> dict[str, ReliabilityPolicy]:
        """A reliable subscription loses no sample, but it hears nothing from a best-effort publisher."""
        found = {}
        for topic, types in self._node.get_topic_names_and_types():
            if IMU in types and (topic == self._own_topic if self._given else topic.startswith(self._folder)):
                offers = {info.qos_profile.reliability for info in self._node.get_publishers_info_by_topic(topic)}
                if offers:
                    is_reliable = offers == {ReliabilityPolicy.RELIABLE}
                    found[topic] = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
        return found
