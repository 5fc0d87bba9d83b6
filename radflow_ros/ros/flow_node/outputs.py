"""What the node publishes for each estimate."""

from __future__ import annotations

import threading

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from radflow_ros.events.batch import Events, Size
from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.warm_up import warm_up as warm_up_odometry
from radflow_ros.render.preview import Preview
from radflow_ros.render.preview import warm_up as warm_up_preview
from radflow_ros.ros.flow_node.calibration import Calibration
from radflow_ros.ros.flow_node.images import ImageTopic
from radflow_ros.ros.flow_node.odometry import Odometry
from radflow_ros.ros.flow_node.px4 import Autopilot
from radflow_ros.ros.messages import camera_info, stamp
from radflow_ros.ros.parameters import Parameters
from radflow_ros.ros.topics import Topics


class Outputs:
    def __init__(self, node: Node, parameters: Parameters, calibration: Calibration) -> None:
        self._parameters, self._calibration, self._preview = parameters, calibration, Preview()
        topics = self._topics = Topics(node)
        self._flow, self._sigma = ImageTopic(topics, "~/flow", "32FC2"), ImageTopic(topics, "~/sigma", "32FC1")
        self._picture = ImageTopic(topics, "~/preview", "bgr8")
        self._camera_info = topics.add("~/camera_info", CameraInfo)
        self.autopilot = Autopilot(topics)
        self._odometry = Odometry(node, topics, parameters)
        self._odometry_kernels = _OdometryKernels()

    @property
    def wanted(self) -> bool:
        return self._topics.wanted

    def publish(self, result: FlowResult, frame_id: str) -> None:
        header = Header(stamp=stamp(result.t_ns), frame_id=frame_id)
        size = _scaled_size(result.size, self._parameters.settings.output_scale)
        needy = self._needing_calibration()
        camera = self._calibration.camera(result.size, needy)
        odometry_camera = camera if camera and needy and self._odometry_kernels.are_ready() else None
        self.autopilot.publish(result, header, odometry_camera)
        start, is_drawn = (size, result.t_ns, frame_id), self._flow.wanted or self._picture.wanted
        flow = result.flow_at(size, self._flow.begin(*start)) if is_drawn else None
        if flow is not None and self._flow.wanted:
            self._flow.publish()
        if self._sigma.wanted:
            self._sigma.begin(*start)[:] = result.sigma_at(size)
            self._sigma.publish()
        if self._camera_info.wanted:
            self._camera_info.publish(camera_info(camera and camera.resized(size), size, header))
        self._odometry.publish(result, header, odometry_camera)
        if flow is not None and self._picture.wanted:
            self._picture.begin(*start)[:] = self._preview.draw(flow, _scaled_events(result, size))
            self._picture.publish()

    def warm_up(self) -> None:
        """Compile the kernels now. Those of odometry take longest, so they wait for a sign that it is wanted."""
        warm_up_preview()
        if self._parameters.settings.calibration or self._needing_calibration():
            self._odometry_kernels.load()

    @property
    def is_compiling(self) -> bool:
        return self._odometry_kernels.is_loading

    def _needing_calibration(self) -> list[str]:
        return [topic.name for topic in (*self.autopilot.topics, *self._odometry.topics) if topic.wanted]


class _OdometryKernels:
    def __init__(self) -> None:
        self._is_ready = False
        self._thread = threading.Thread(target=self.load, name="compiling", daemon=True)

    @property
    def is_loading(self) -> bool:
        return self._thread.is_alive()

    def load(self) -> None:
        try:
            warm_up_odometry()
        finally:  # A fault then shows where the kernel is used.
            self._is_ready = True

    def are_ready(self) -> bool:
        """Loads them in the background if they are not, so that the flow goes on meanwhile."""
        if not self._is_ready and self._thread.ident is None:
            self._thread.start()
        return self._is_ready


def _scaled_size(size: Size, scale: float) -> Size:
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _scaled_events(result: FlowResult, size: Size) -> Events:
    events = result.events
    if size == result.size:
        return events
    x, y = ((at + 0.5) * (new / old) for at, new, old in zip((events.x, events.y), size, result.size, strict=True))
    return Events.of(events.t, x.astype(np.int16), y.astype(np.int16), events.p)
