"""Finding the camera's topic, and saying why it is silent."""

from __future__ import annotations

from typing import NamedTuple

from rclpy.node import Node

from radflow_ros.errors import RadflowError
from radflow_ros.io.codecs.messages import can_hold_events, choose_topic, event_topics


class Source(NamedTuple):
    topic: str
    type_name: str


class Discovery:
    """If the user has `given` the topic `events`, only that counts. Otherwise any in the node's namespace does."""

    def __init__(self, node: Node, given: bool) -> None:
        self._node, self._given = node, given
        self._own_topic: str = node.resolve_topic_name("events")
        self._folder = node.get_namespace().rstrip("/") + "/"
        self._seen: dict[str, str] = {}

    def look(self, current: Source | None) -> Source | None:
        """The source to listen to now. Raises RadflowError if there are several, and none is the obvious one."""
        earlier, self._seen = self._seen, self._candidates()
        # A driver's topics appear one by one, so choose only when two looks agree.
        if not self._seen or (self._seen != earlier and not self._given):
            return current
        listening = current is not None and self.is_published(current)
        if self._own_topic in self._seen and not listening:
            return Source(self._own_topic, self._seen[self._own_topic])
        try:
            topic = choose_topic(self._seen, option="events:=TOPIC")
        except RadflowError:
            if listening:
                return current
            raise
        return Source(topic, self._seen[topic])

    def is_published(self, source: Source) -> bool:
        """As of the last `look`."""
        return self._seen.get(source.topic) == source.type_name

    def explain_silence(self, current: Source | None) -> str:
        """Where we listen, and every publisher that might be meant, with its type and QoS."""
        if current is not None or self._given:
            where = f"on {current.topic if current else self._own_topic}"
        else:
            where = f"in the namespace {self._node.get_namespace()}"
        seen = [
            f"{topic} ({publisher.topic_type}, {publisher.qos_profile.reliability.name.lower()}, "
            f"{publisher.qos_profile.durability.name.lower()})"
            for topic, types in self._node.get_topic_names_and_types()
            if topic == self._own_topic or any(event_topics({topic: kind}) for kind in types)
            for publisher in self._node.get_publishers_info_by_topic(topic)
        ]
        if not seen and current is not None:
            return f"no events {where}: their publisher has ended"
        if not seen:
            return f"no events {where}, and nobody publishes any: does a driver or player run in this ROS_DOMAIN_ID?"
        return f"no events {where}; if that is the wrong place, give events:=TOPIC. Published: {', '.join(seen)}"

    def _candidates(self) -> dict[str, str]:
        """The type of each event topic that has a publisher. The graph also lists those with only subscribers."""
        possible = {
            topic: publisher.topic_type
            for topic, types in self._node.get_topic_names_and_types()
            if topic == self._own_topic or (not self._given and topic.startswith(self._folder))
            if any(map(can_hold_events, types))
            for publisher in self._node.get_publishers_info_by_topic(topic)
            if can_hold_events(publisher.topic_type)
        }
        return possible if self._given else {topic: possible[topic] for topic in event_topics(possible)}
