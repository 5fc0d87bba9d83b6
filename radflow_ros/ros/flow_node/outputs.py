"""What the node publishes for each estimate. An output that fails does not hold up the others."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager

from rclpy.node import Node
from std_msgs.msg import Header

from radflow_ros.events.batch import Size
from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.camera import Camera
from radflow_ros.odometry.warm_up import warm_up as warm_up_odometry
from radflow_ros.render.preview import Picture, Preview
from radflow_ros.render.preview import warm_up as warm_up_preview
from radflow_ros.ros.flow_node.calibration import Calibration
from radflow_ros.ros.flow_node.frames import Frames
from radflow_ros.ros.flow_node.gyro import Gyro
from radflow_ros.ros.flow_node.health import Health
from radflow_ros.ros.flow_node.odometry import Odometry
from radflow_ros.ros.flow_node.px4 import Autopilot
from radflow_ros.ros.images import DATA_TOPICS, PREVIEW_TOPICS, Images, ImageTopic
from radflow_ros.ros.messages import message_class, stamp
from radflow_ros.ros.parameters import Parameters
from radflow_ros.ros.topics import Topic, Topics

_Route = tuple[Topic, Callable[[Images], bytes]]


class Outputs:
    def __init__(
        self, node: Node, parameters: Parameters, calibration: Calibration, frames: Frames, health: Health
    ) -> None:
        self._parameters, self._calibration, self._health = parameters, calibration, health
        self._topics, self._preview, self._frames = Topics(node), Preview(), frames
        self._data = [self._route(topic) for topic in DATA_TOPICS]
        self._previews = [self._route(topic) for topic in PREVIEW_TOPICS]
        self._autopilot = Autopilot(self._topics, Gyro(node, parameters, calibration))
        self._odometry = Odometry(node, self._topics, parameters)
        self._odometry_kernels = _OdometryKernels()

    @property
    def wanted(self) -> bool:
        return self._topics.wanted

    @property
    def wanted_motion_topics(self) -> list[str]:
        """Those of tracks, twist and PX4 that have a subscriber. They need a calibration."""
        return [topic.name for topic in (*self._autopilot.topics, *self._odometry.topics) if topic.wanted]

    @property
    def is_previewing(self) -> bool:
        return any(topic.wanted for topic, _ in self._previews)

    @property
    def is_compiling(self) -> bool:
        return self._odometry_kernels.is_loading

    def warm_up(self) -> None:
        """Compile the kernels now. Those of odometry take longest, so they are left out unless it will be used."""
        warm_up_preview()
        if self._parameters.settings.calibration or self.wanted_motion_topics:
            self._odometry_kernels.load()

    def publish(self, result: FlowResult, frame_id: str) -> None:
        """The most urgent outputs go first."""
        header = Header(stamp=stamp(result.t_ns), frame_id=frame_id)
        camera, odometry_camera = self._cameras(result)
        images = Images(result, frame_id, self._parameters.settings.output_scale, camera, self._draw)
        with self._guarded("the flow for PX4"):
            self._autopilot.publish(result, header, odometry_camera)
        self._send(self._data, images)
        with self._guarded("tracks or twist"):
            self._odometry.publish(result, frame_id, odometry_camera)
        self._send(self._previews, images)

    def idle(self, t_ns: int, frame_id: str) -> None:
        """The camera still sends packets, but has had no event up to this time."""
        with self._guarded("the flow for PX4"):
            self._autopilot.idle(t_ns)
        with self._guarded("tracks or twist"):
            self._odometry.idle(t_ns, frame_id)

    def watch(self) -> None:
        """Follow the subscribers. Call it on the executor's thread."""
        with self._guarded("the gyro for PX4"):
            self._autopilot.watch()

    def _route(self, topic: ImageTopic) -> _Route:
        return self._topics.add(f"~/{topic.name}", message_class(topic.type_name)), topic.message

    def _cameras(self, result: FlowResult) -> tuple[Camera | None, Camera | None]:
        """The calibration, and the same again if odometry is wanted and ready to run."""
        wanted = self.wanted_motion_topics
        camera = self._calibration.camera(result.size, wanted)
        return camera, camera if camera and wanted and self._odometry_kernels.are_ready() else None

    def _draw(self, result: FlowResult, view: Size) -> Picture:
        return self._preview.draw(result, view, self._frames.background(result))

    def _send(self, routes: list[_Route], images: Images) -> None:
        for topic, message in routes:
            with self._guarded(topic.name):
                if topic.wanted:
                    topic.publish(message(images))

    def _guarded(self, output: str) -> AbstractContextManager[None]:
        return self._health.guarding(output, "failed_outputs")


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
        finally:  # If a kernel does not compile, the output that calls it reports that.
            self._is_ready = True

    def are_ready(self) -> bool:
        """If not, it starts loading them in the background, so that the flow goes on meanwhile."""
        if not self._is_ready and self._thread.ident is None:
            self._thread.start()
        return self._is_ready
