"""One camera's subscription: from serialised messages to packets of events. It runs on the executor's thread."""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.subscription import Subscription
from sensor_msgs.msg import CameraInfo

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import checked_size
from radflow_ros.io.codecs.messages import MessageDecoder, UnknownSize
from radflow_ros.io.codecs.packet_header import STRUCTS
from radflow_ros.ros.flow_node.calibration import Calibration
from radflow_ros.ros.flow_node.discovery import Source
from radflow_ros.ros.flow_node.health import Health
from radflow_ros.ros.flow_node.inference import Inference
from radflow_ros.ros.flow_node.lookout import Lookout
from radflow_ros.ros.messages import message_class
from radflow_ros.settings import NodeSettings

_QUEUE_DEPTH = 1000  # Packets: one to four seconds of the usual drivers'.
_MAX_BACKLOG_BYTES = 32 << 20  # About 0.1 s of decoding. Older packets are shed, so that a burst leaves no lag.
_STAY_SECONDS = 0.04  # The node's other callbacks wait no longer than this.
_CAMERA_INFO_PATIENCE_SECONDS = 1.0
_PASSES_MESSAGE_INFO = hasattr(Subscription, "CallbackType")  # Not on Humble.


class EventSubscriber:
    """Raises RadflowError if the source cannot be subscribed to. After that, nothing that it sends is fatal."""

    def __init__(
        self,
        node: Node,
        source: Source,
        settings: NodeSettings,
        calibration: Calibration,
        inference: Inference,
        health: Health,
        drops: Counter[str],
    ) -> None:
        self.source = source
        self.heard_at = time.monotonic()
        self._node, self._inference, self._health, self._drops = node, inference, health, drops
        self._calibration, self._size_is_given = calibration, bool(settings.width)
        size = (settings.width, settings.height) if self._size_is_given else None
        self._decoder = MessageDecoder(source.type_name, size=size, stamp=settings.stamp)
        self._decoder.drops = drops
        self._sizeless_since: float | None = None
        self._publication: int | None = None
        self._events, self._clock = self._subscribe(), node.get_clock()
        self._lookout = Lookout(node, self._events)
        self._camera_info = node.create_subscription(
            CameraInfo, calibration.info_topic, self._on_camera_info, qos_profile_sensor_data
        )

    @property
    def encoding(self) -> str:
        return self._decoder.encoding

    def close(self) -> None:
        self._lookout.close()
        self._node.destroy_subscription(self._events)
        self._node.destroy_subscription(self._camera_info)
        self._health.end("intake")

    def _subscribe(self) -> Subscription:
        message_type = message_class(self.source.type_name)
        callback: Callable[..., None] = self._receive if _PASSES_MESSAGE_INFO else lambda raw: self._receive(raw, {})
        # Best effort matches every publisher, and never holds a driver up.
        qos = QoSProfile(depth=_QUEUE_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)
        overridable = QoSOverridingOptions.with_default_policies()
        try:
            return self._node.create_subscription(
                message_type, self.source.topic, callback, qos, qos_overriding_options=overridable, raw=True
            )
        except Exception as error:  # rclpy has no common base for these.
            raise RadflowError(f"cannot subscribe to {self.source.topic}: {error}") from error

    def _receive(self, raw: bytes, info: Mapping[str, Any]) -> None:
        """Stays for the packets that follow, until the node has other work."""
        self._count_losses(info)
        self._admit_all(self._backlog(deque([raw])))
        if not self._clock.ros_time_is_active:  # Otherwise /clock must be heard at once.
            self._stay()
            while not self._lookout.others_are_ready:
                self._stay()

    def _stay(self) -> None:
        leave_at = time.monotonic() + _STAY_SECONDS
        while (left := leave_at - time.monotonic()) > 0:
            if (rest := self._inference.doze.until - time.monotonic()) > 0:
                time.sleep(min(rest, left))
            self._lookout.wait(leave_at - time.monotonic())
            if backlog := self._backlog(deque()):
                self._admit_all(backlog)

    def _admit_all(self, backlog: deque[bytes]) -> None:
        self.heard_at = time.monotonic()
        arrival_ns = self._clock.now().nanoseconds
        for waiting in backlog:
            try:
                self._admit(waiting, arrival_ns)
            except UnknownSize as error:
                self._miss_size(error)
            except RadflowError as error:
                self._health.incident("rejected", f"rejected a packet: {error}")
            except Exception as error:  # A fault of ours. The next packet may well be fine.
                self._drops["failed_packets"] += 1
                self._health.failed("intake", error)
        self._inference.wake(self.heard_at)

    def _backlog(self, backlog: deque[bytes]) -> deque[bytes]:
        """Add all that waits."""
        size = sum(map(len, backlog))
        with self._events.handle:
            for _ in range(_QUEUE_DEPTH):
                taken = self._events.handle.take_message(self._events.msg_type, True)
                if taken is None:
                    break
                self._count_losses(taken[1])
                backlog.append(taken[0])
                size += len(taken[0])
                while size > _MAX_BACKLOG_BYTES and len(backlog) > 1:
                    size -= len(backlog.popleft())
                    self._drops["shed_packets"] += 1
        return backlog

    def _count_losses(self, info: Mapping[str, Any]) -> None:
        """An EventArray has no `seq` for the decoder to miss, but DDS numbers what it sends."""
        earlier, self._publication = self._publication, info.get("publication_sequence_number")
        if earlier and self._publication and self._publication > earlier + 1 and self.encoding == STRUCTS:
            self._drops["lost_packets"] += self._publication - earlier - 1

    def _admit(self, raw: bytes, arrival_ns: int) -> None:
        start = time.perf_counter()
        packet = self._decoder.decode(raw, arrival_ns)
        decoded = time.perf_counter()
        self._inference.add(packet)
        self._health.took({"decode": decoded - start, "buffer": time.perf_counter() - decoded})
        self._health.count("packets")
        self._health.count("events", len(packet.events))
        self._health.end("intake")
        self._sizeless_since = None

    def _miss_size(self, error: UnknownSize) -> None:
        if self._sizeless_since is None:
            self._sizeless_since = self.heard_at
        if self.heard_at - self._sizeless_since >= _CAMERA_INFO_PATIENCE_SECONDS:
            self._health.begin("intake", f"{error}, or publish {self._camera_info.topic_name}", is_error=True)

    def _on_camera_info(self, info: CameraInfo) -> None:
        self._calibration.hear(info)
        if not self._size_is_given:
            with suppress(RadflowError):  # An uncalibrated driver sends 0.
                self._decoder.size = checked_size((info.width, info.height))
