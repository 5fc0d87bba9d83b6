"""Flow for PX4: directly, or through mavros. Each topic exists only where its message package is installed."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from std_msgs.msg import Header

from radflow_ros.errors import RadflowError
from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.camera import Array, Camera
from radflow_ros.odometry.px4 import FlowIntegrator, IntegratedFlow, forward_right_down
from radflow_ros.ros.flow_node.gyro import Gyro
from radflow_ros.ros.messages import message_class, stamp
from radflow_ros.ros.topics import EVERY, Topic, Topics

Filler = Callable[[Any, IntegratedFlow, Array, str], None]
"""Takes the message, the flow, the gyro's angle about PX4's axes (NaN if there is none) and the frame."""


def _fill_px4(message: Any, flow: IntegratedFlow, angle: Array, _frame_id: str) -> None:
    message.timestamp = message.timestamp_sample = flow.t_ns // 1000
    message.pixel_flow, message.delta_angle = [flow.x, flow.y], angle.tolist()
    message.delta_angle_available = bool(np.isfinite(angle).all())
    message.integration_timespan_us, message.quality = _span_us(flow), flow.quality
    # NaN makes PX4 take these limits from its own parameters.
    message.max_flow_rate = message.min_ground_distance = message.max_ground_distance = math.nan


def _fill_mavros(message: Any, flow: IntegratedFlow, angle: Array, frame_id: str) -> None:
    message.header = Header(stamp=stamp(flow.t_ns), frame_id=frame_id)
    message.integrated_x, message.integrated_y = flow.x, -flow.y  # mavros negates y and z again.
    message.integrated_xgyro, message.integrated_ygyro, message.integrated_zgyro = (angle * (1, -1, -1)).tolist()
    message.integration_time_us, message.quality, message.distance = _span_us(flow), flow.quality, -1.0


def _span_us(flow: IntegratedFlow) -> int:
    """Rounded so that the spans add up to the stamps."""
    return flow.t_ns // 1000 - (flow.t_ns - flow.span_ns) // 1000


_ROUTES: dict[str, tuple[str, Filler]] = {
    "~/px4_flow": ("px4_msgs/msg/SensorOpticalFlow", _fill_px4),
    "~/mavros_flow": ("mavros_msgs/msg/OpticalFlowRad", _fill_mavros),
}


class Autopilot:
    def __init__(self, topics: Topics, gyro: Gyro) -> None:
        self._gyro = gyro
        self._routes: list[tuple[Topic, type, Filler]] = []
        for name, (type_name, fill) in _ROUTES.items():
            try:
                message_type = message_class(type_name)
            except (RadflowError, AttributeError):  # PX4 before 1.14 has the package, but not the message.
                continue
            self._routes.append((topics.add(name, message_type, EVERY), message_type, fill))
        self.topics = [topic for topic, *_ in self._routes]
        self._camera: Camera | None = None
        self._integrator: FlowIntegrator | None = None
        self._frame_id = ""

    def watch(self) -> None:
        """On the executor's thread, now and then."""
        self._gyro.watch(any(topic.wanted for topic in self.topics))

    def publish(self, result: FlowResult, header: Header, camera: Camera | None) -> None:
        camera = camera if any(topic.wanted for topic in self.topics) else None
        if camera != self._camera:
            self._camera, self._integrator = camera, FlowIntegrator(camera) if camera else None
        if self._integrator:
            self._frame_id = header.frame_id
            self._send(self._integrator.update(result))

    def idle(self, t_ns: int) -> None:
        """The camera runs, but has sent no event up to this time."""
        if self._integrator:
            self._send(self._integrator.idle(t_ns))

    def _send(self, flow: IntegratedFlow | None) -> None:
        if flow is None:
            return
        optical = self._gyro.angle(flow.t_ns - flow.span_ns, flow.t_ns)
        angle = np.full(3, math.nan) if optical is None else forward_right_down(optical)
        for topic, message_type, fill in self._routes:
            if topic.wanted:
                fill(message := message_type(), flow, angle, self._frame_id)
                topic.publish(message)
