"""A video of the flow node's preview. It runs in a process of its own, so that encoding does not hold up the node."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Image

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.events.timestamp_filter import GAP_NS
from radflow_ros.io.codecs.standard_messages import stamp_of
from radflow_ros.render.video import VideoWriter

_FRAME_RATE = 60


class Film(ExitStack):
    """A context manager: the file appears when the block ends, if any preview came while the node spun.

    Each preview stays on screen until the next one's stamp, so that the video runs at the recording's speed.
    """

    def __init__(self, node: Node, path: Path) -> None:
        super().__init__()
        self.previews = 0
        self._path = path
        self._video: VideoWriter | None = None
        self._stamp_ns = 0
        self._frames_owed = 0.0
        node.create_subscription(Image, "radflow/preview", self.add, 100)

    def add(self, message: Image) -> None:
        picture = np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, 3)
        stamp_ns = stamp_of(message)
        if self._video is None:
            self._size = message.width, message.height
            self._video = self.enter_context(VideoWriter(self._path, self._size, _FRAME_RATE))
        self.picture = np.asarray(cv2.resize(picture, self._size), np.uint8)  # The node's output_scale may change.
        step_ns, self._stamp_ns = stamp_ns - self._stamp_ns, stamp_ns
        self._frames_owed += step_ns / NS_PER_S * _FRAME_RATE if self.previews and 0 < step_ns < GAP_NS else 1
        while self._frames_owed > 0.5:
            self._video.write(self.picture)
            self._frames_owed -= 1
        self.previews += 1
