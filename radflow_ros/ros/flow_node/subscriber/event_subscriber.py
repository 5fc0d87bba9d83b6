"""One camera's events: a callback queues the serialised packets, and a thread decodes them for the estimator."""

from __future__ import annotations

import threading
import time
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
from radflow_ros.ros.flow_node.subscriber.backlog import Backlog, Received
from radflow_ros.ros.flow_node.subscriber.notices import Notices
from radflow_ros.ros.messages import message_class
from radflow_ros.ros.parameters import Parameters
from radflow_ros.ros.topics import subscribe

# Best effort matches every publisher, and never holds a driver up. The depth is one to four seconds of packets.
_QOS = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
_PASSES_MESSAGE_INFO = hasattr(Subscription, "CallbackType")  # Humble's callbacks get the message alone.
_CAMERA_INFO_SECONDS = 1.0  # How long packets without a size may wait for camera_info before that is an error.


class EventSubscriber:
    """Raises RadflowError if the source cannot be subscribed to. After that, nothing that it sends is fatal."""

    def __init__(
        self,
        node: Node,
        source: Source,
        parameters: Parameters,
        calibration: Calibration,
        inference: Inference,
        health: Health,
    ) -> None:
        self.source = source
        self.heard_at = time.monotonic()
        self._node, self._calibration, self._inference, self._health = node, calibration, inference, health
        self._parameters, settings = parameters, parameters.settings
        self._given_size = (settings.width, settings.height) if settings.width else None
        self._decoder = MessageDecoder(source.type_name, size=self._given_size, stamp=settings.stamp)
        self._decoder.drops = health.drops
        self._sizeless_since: float | None = None
        self._sequence_number: int | None = None
        self._backlog, self._clock, self._notices = Backlog(), node.get_clock(), Notices(health)

        receive: Callable[..., None] = self._receive if _PASSES_MESSAGE_INFO else lambda data: self._receive(data, {})
        options = {"raw": True, "qos_overriding_options": QoSOverridingOptions.with_default_policies()}
        self._subscriptions = [
            subscribe(node, message_class(source.type_name), source.topic, receive, _QOS, **options),
            subscribe(node, CameraInfo, calibration.info_topic, self._on_camera_info, qos_profile_sensor_data),
        ]
        self._thread = threading.Thread(target=self._decode_backlog, name="decoding", daemon=True)
        self._thread.start()

    @property
    def encoding(self) -> str:
        return self._decoder.encoding

    def close(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)
        self._backlog.close()
        self._thread.join()
        self._notices.close()
        self._health.end("decoding")

    def _receive(self, data: bytes, info: Mapping[str, Any]) -> None:
        self.heard_at = time.monotonic()
        if self.encoding in (STRUCTS, "point cloud"):
            self._count_losses(info.get("publication_sequence_number"))
        if shed := self._backlog.put(Received(data, self._clock.now().nanoseconds)):
            self._health.drops["shed_packets"] += shed

    def _count_losses(self, sequence_number: int | None) -> None:
        """Only an EventPacket has a `seq`, by which the decoder counts losses. For the others, DDS's numbering does."""
        earlier, self._sequence_number = self._sequence_number, sequence_number
        if earlier and sequence_number and sequence_number > earlier + 1:
            self._health.drops["lost_packets"] += sequence_number - earlier - 1

    def _on_camera_info(self, info: CameraInfo) -> None:
        self._calibration.hear(info)
        if not self._given_size:
            with suppress(RadflowError):  # An uncalibrated driver sends 0.
                self._decoder.size = checked_size((info.width, info.height))

    def _decode_backlog(self) -> None:
        while packets := self._backlog.take_all():
            received_at = self.heard_at
            for packet in packets:
                try:
                    self._decode(packet)
                except UnknownSize as error:
                    self._report_unknown_size(error)
                except RadflowError as error:
                    self._health.incident("rejected", f"rejected a packet: {error}")
                except Exception as error:  # A fault of ours. The next packet may well be fine.
                    self._health.failed("decoding", "failed_packets", error)
            self._inference.wake(received_at)

    def _decode(self, received: Received) -> None:
        start = time.perf_counter()
        packet = self._decoder.decode(received.data, received.ros_time_ns)
        decoded = time.perf_counter()
        self._inference.add(packet)
        self._health.took({"decode": decoded - start, "buffer": time.perf_counter() - decoded})
        self._notices.check(packet, self._parameters.settings)
        self._health.count("packets")
        self._health.count("events", len(packet.events))
        self._health.end("decoding")
        self._sizeless_since = None

    def _report_unknown_size(self, error: UnknownSize) -> None:
        if self._sizeless_since is None:
            self._sizeless_since = self.heard_at
        if self.heard_at - self._sizeless_since >= _CAMERA_INFO_SECONDS:
            self._health.begin("decoding", f"{error}, or publish {self._calibration.info_topic}", is_error=True)
