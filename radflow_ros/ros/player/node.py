"""The node behind `play`: a recording or an attached camera as ROS 2 topics."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Iterator, Sequence

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events
from radflow_ros.io.codecs.encode import event_packet
from radflow_ros.io.readers.bags.bag import TF
from radflow_ros.io.readers.frames import FRAME_TOPICS
from radflow_ros.io.recording import Companion, Recording
from radflow_ros.ros.messages import message_class, stamp
from radflow_ros.ros.player.event_publisher import EventPublisher
from radflow_ros.ros.player.playlist import PACKET_NS, Cue, Pacer, Playlist
from radflow_ros.ros.process import beside, is_remapped

_CLOCK_SECONDS = 0.01
_POSE_TYPES = (
    TF,
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
    "nav_msgs/msg/Odometry",
)
_DEPTH = 100
_LATCHED = QoSProfile(depth=_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)  # as TF's listeners expect


class Player:
    """Topics keep their recorded names, inside the node's namespace. Remapping `events` names the events' topic."""

    def __init__(self, node: Node, ros_args: Sequence[str], recording: Recording) -> None:
        self._node, self._recording = node, recording
        recorded = recording.topic if recording.topic in recording.topics else None
        topic = "events" if recorded is None or is_remapped(node, "events", ros_args) else _relative(recorded)
        self._events = EventPublisher(node, topic)
        recording.companions.update({name: kind for name, kind in recording.topics.items() if kind in _POSE_TYPES})
        self._companions = {
            name: [
                node.create_publisher(message_class(kind), each, _LATCHED if _is_static(name) else _DEPTH)
                for each in self._names_for(name, kind)
            ]
            for name, kind in recording.companions.items()
        }
        self._seq = itertools.count()

    def replay(self, speed: float, loop: bool) -> None:
        clock = self._node.create_publisher(Clock, "/clock", 10)
        cues = self._cues(round(PACKET_NS * max(speed, 1)), loop)
        first = next(cues)  # So that a file which cannot be read fails now, and not once someone listens.
        self._node.get_logger().info(f"waiting for a subscriber to {self._events.topic}")
        self._events.wait_for_subscriber()
        self._node.get_logger().info(f"playing {self._recording.name}")
        pacer, ticked_at = Pacer(speed), 0.0
        for cue in itertools.chain([first], cues):
            pacer.wait_for(cue.t_ns)
            if time.monotonic() - ticked_at >= _CLOCK_SECONDS and cue.t_ns >= 0:
                clock.publish(Clock(clock=stamp(cue.t_ns)))
                ticked_at = time.monotonic()
            self._send(cue.item)
        self._events.wait_until_read()
        self._node.get_logger().info("played to the end")

    def relay(self) -> None:
        """For a camera, which keeps its own time and waits for nobody."""
        self._node.get_logger().info(f"publishing {self._recording.name} on {self._events.topic}")
        for cue in self._cues(PACKET_NS, loop=False):
            self._send(cue.item)

    def _names_for(self, recorded: str, type_name: str) -> set[str]:
        if type_name == TF and recorded in ("/tf", "/tf_static"):  # Listeners look there, whatever their namespace.
            return {recorded}
        names = {self._node.resolve_topic_name(_relative(recorded))}
        for name in ("camera_info", *FRAME_TOPICS):  # The flow node looks for these beside the events.
            if recorded == beside(self._recording.topic or "", name):
                names.add(beside(self._events.topic, name))
        return names

    def _timed_items(self) -> Iterator[Events | Companion]:
        """Static transforms go out at once instead, since their stamps mean nothing."""
        for item in self._recording.with_companions():
            if isinstance(item, Companion) and _is_static(item.topic):
                self._send(item)
            else:
                yield item

    def _cues(self, packet_ns: int, loop: bool) -> Iterator[Cue]:
        while True:
            playlist, packets = Playlist(self._recording.size, packet_ns), 0
            for cue in playlist.cues(self._timed_items()):
                packets += isinstance(cue.item, Events)
                yield cue
            if not packets:
                raise RadflowError(f"{self._recording.name} has no events to play: check it with `radflow info`")
            for cause, number in playlist.timestamps.drops.items():
                self._recording.warn(cause, f"left out {number} events: {cause}")
            if not loop:
                return

    def _send(self, item: Events | Companion) -> None:
        if isinstance(item, Events):
            self._events.publish(event_packet(item, self._recording.size, next(self._seq), self._recording.frame_id))
        else:
            for publisher in self._companions[item.topic]:
                publisher.publish(item.data)


def _is_static(topic: str) -> bool:
    return topic.endswith("tf_static")


def _relative(topic: str) -> str:
    """ROS 1 allowed names that ROS 2 does not, such as /cam/0/events."""
    parts = (re.sub(r"\W+", "_", part, flags=re.ASCII) for part in topic.split("/") if part)
    return "/".join(f"n{part}" if part[0].isdigit() else part for part in parts)
