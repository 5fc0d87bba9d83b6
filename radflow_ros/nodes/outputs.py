"""What the node publishes for each estimate."""

from __future__ import annotations

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from radflow_ros.events.batch import Events, Size
from radflow_ros.flow.result import FlowResult
from radflow_ros.motion.warm_up import warm_up as warm_up_motion
from radflow_ros.nodes.autopilot import Autopilot
from radflow_ros.nodes.calibration import Calibration
from radflow_ros.nodes.images import ImageTopic
from radflow_ros.nodes.messages import camera_info, stamp
from radflow_ros.nodes.odometry import Odometry
from radflow_ros.nodes.parameters import Parameters
from radflow_ros.nodes.topics import Topics
from radflow_ros.render.preview import Preview


class Outputs:
    def __init__(self, node: Node, parameters: Parameters, calibration: Calibration) -> None:
        self._parameters, self._calibration, self._preview = parameters, calibration, Preview()
        topics = self._topics = Topics(node)
        self._flow, self._sigma = ImageTopic(topics, "~/flow", "32FC2"), ImageTopic(topics, "~/sigma", "32FC1")
        self._picture = ImageTopic(topics, "~/preview", "bgr8")
        self._camera_info = topics.add("~/camera_info", CameraInfo)
        self.autopilot = Autopilot(topics)
        self._odometry = Odometry(node, topics, parameters)

    @property
    def wanted(self) -> bool:
        return self._topics.wanted

    def publish(self, result: FlowResult, frame_id: str) -> None:
        header = Header(stamp=stamp(result.t_ns), frame_id=frame_id)
        size = _scaled_size(result.size, self._parameters.settings.output_scale)
        needy = [topic.name for topic in (*self.autopilot.topics, *self._odometry.topics) if topic.wanted]
        camera = self._calibration.camera(result.size, needy)
        self.autopilot.publish(result, header, camera)
        start, is_drawn = (size, result.t_ns, frame_id), self._flow.wanted or self._picture.wanted
        flow = result.flow_at(size, self._flow.begin(*start)) if is_drawn else None
        if flow is not None and self._flow.wanted:
            self._flow.publish()
        if self._sigma.wanted:
            self._sigma.begin(*start)[:] = result.sigma_at(size)
            self._sigma.publish()
        if self._camera_info.wanted:
            self._camera_info.publish(camera_info(camera and camera.resized(size), size, header))
        self._odometry.publish(result, header, camera)
        if flow is not None and self._picture.wanted:
            self._picture.begin(*start)[:] = self._preview.draw(flow, _scaled_events(result, size))
            self._picture.publish()

    def warm_up(self) -> None:
        """Compile the kernels now, so that an output's first subscriber does not hold the flow up."""
        Preview().draw(np.zeros((8, 8, 2), np.float32), Events.of([0], [0], [0], [1]))
        warm_up_motion()


def _scaled_size(size: Size, scale: float) -> Size:
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _scaled_events(result: FlowResult, size: Size) -> Events:
    events = result.events
    if size == result.size:
        return events
    x, y = ((at + 0.5) * (new / old) for at, new, old in zip((events.x, events.y), size, result.size, strict=True))
    return Events.of(events.t, x.astype(np.int16), y.astype(np.int16), events.p)
