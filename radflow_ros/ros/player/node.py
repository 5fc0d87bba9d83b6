"""The node behind `play`: a recording or an attached camera as ROS 2 topics."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Iterator, Sequence

from rclpy.node import Node
from rclpy.publisher import Publisher
from rosgraph_msgs.msg import Clock

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events
from radflow_ros.io.codecs.encode import event_packet
from radflow_ros.io.recording import Recording
from radflow_ros.ros.messages import message_class, stamp
from radflow_ros.ros.player.event_publisher import EventPublisher
from radflow_ros.ros.player.playlist import PACKET_NS, Cue, Pacer, Playlist
from radflow_ros.ros.process import beside, is_remapped

_CLOCK_SECONDS = 0.01


class Player:
    """Topics keep their recorded names, inside the node's namespace. Remapping `events` names the events' topic."""

    def __init__(self, node: Node, ros_args: Sequence[str], recording: Recording) -> None:
        self._node, self._recording = node, recording
        recorded = recording.topic if recording.topic in recording.topics else None
        topic = "events" if recorded is None or is_remapped(node, "events", ros_args) else _relative(recorded)
        self._events = EventPublisher(node, topic)
        self._companions: dict[str, list[Publisher]] = {}
        for name, type_name in recording.companions.items():
            names = {node.resolve_topic_name(_relative(name))}
            if recorded and name == beside(recorded, "camera_info"):  # The flow node looks for it beside the events.
                names.add(beside(self._events.topic, "camera_info"))
            self._companions[name] = [node.create_publisher(message_class(type_name), each, 100) for each in names]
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
            self._send(cue)
        self._events.wait_until_read()
        self._node.get_logger().info("played to the end")

    def relay(self) -> None:
        """For a camera, which keeps its own time and waits for nobody."""
        self._node.get_logger().info(f"publishing {self._recording.name} on {self._events.topic}")
        for cue in self._cues(PACKET_NS, loop=False):
            self._send(cue)

    def _cues(self, packet_ns: int, loop: bool) -> Iterator[Cue]:
        while True:
            playlist, packets = Playlist(self._recording.size, packet_ns), 0
            for cue in playlist.cues(self._recording.with_companions()):
                packets += isinstance(cue.item, Events)
                yield cue
            if not packets:
                raise RadflowError(f"{self._recording.name} has no events to play: check it with `radflow info`")
            for cause, number in playlist.timestamps.drops.items():
                self._recording.warn(cause, f"left out {number} events: {cause}")
            if not loop:
                return

    def _send(self, cue: Cue) -> None:
        if isinstance(cue.item, Events):
            recording = self._recording
            self._events.publish(event_packet(cue.item, recording.size, next(self._seq), recording.frame_id))
        else:
            for publisher in self._companions[cue.item.topic]:
                publisher.publish(cue.item.data)


def _relative(topic: str) -> str:
    """ROS 1 allowed names that ROS 2 does not, such as /cam/0/events."""
    parts = (re.sub(r"\W+", "_", part, flags=re.ASCII) for part in topic.split("/") if part)
    return "/".join(f"n{part}" if part[0].isdigit() else part for part in parts)
