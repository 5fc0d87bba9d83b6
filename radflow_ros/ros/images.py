"""One estimate as image messages, for the node and for a bag. Free of rclpy."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from radflow_ros.events.batch import Size
from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.camera import Camera
from radflow_ros.render.preview import Picture
from radflow_ros.ros import cdr


class Images:
    """Each method gives one serialised message, and computes only what that needs."""

    def __init__(
        self,
        result: FlowResult,
        frame_id: str,
        scale: float,
        camera: Camera | None,
        draw: Callable[[FlowResult, Size], Picture],
    ) -> None:
        """`draw` makes the preview for a view of the given size."""
        self._result, self._camera, self._draw = result, camera, draw
        self.header = result.t_ns, frame_id
        self._size = max(round(result.size[0] * scale), 1), max(round(result.size[1] * scale), 1)

    def flow(self) -> bytes:
        return cdr.image(self._result.flow_at(self._size), "32FC2", *self.header)

    def sigma(self) -> bytes:
        return cdr.image(self._result.sigma_at(self._size), "32FC1", *self.header)

    def camera_info(self) -> bytes:
        return cdr.camera_info(self._camera and self._camera.resized(self._size), self._size, *self.header)

    def preview(self) -> bytes:
        return cdr.image(self._picture, "bgr8", *self.header)

    def compressed_preview(self) -> bytes:
        return cdr.compressed_image(self._picture, *self.header)

    @cached_property
    def _picture(self) -> Picture:
        return self._draw(self._result, self._size)


class ImageTopic(NamedTuple):
    name: str  # below the node's own name
    type_name: str
    message: Callable[[Images], bytes]


# Programs wait for these, so the node sends them first.
DATA_TOPICS = (
    ImageTopic("flow", "sensor_msgs/msg/Image", Images.flow),
    ImageTopic("sigma", "sensor_msgs/msg/Image", Images.sigma),
    ImageTopic("camera_info", "sensor_msgs/msg/CameraInfo", Images.camera_info),
)
PREVIEW_TOPICS = (
    ImageTopic("preview", "sensor_msgs/msg/Image", Images.preview),
    ImageTopic("preview/compressed", "sensor_msgs/msg/CompressedImage", Images.compressed_preview),
)
