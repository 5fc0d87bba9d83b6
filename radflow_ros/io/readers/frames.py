"""The grey frames that a DAVIS records beside its events: in bags, MVSEC's HDF5 files and .aedat4 files."""

from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.io.codecs.packet_header import header_stamp
from radflow_ros.io.codecs.standard_messages import deserialise
from radflow_ros.io.recording import Frame, Recording

IMAGE = "sensor_msgs/msg/Image"
FRAME_TOPICS = ("image_raw", "frame", "frames")  # Drivers also publish pictures of the events, under other names.
_CHANNELS = {"mono8": 1, "8UC1": 1, "rgb8": 3, "bgr8": 3}


def grey_frames(recording: Recording) -> Generator[Frame, None, None]:
    """Those of the event sensor's size, in recorded order. Do not iterate over the same `recording` meanwhile."""
    for t_ns, image in recording.frames():
        if image.shape[:2] == recording.size[::-1] and image.dtype == np.uint8:
            yield Frame(t_ns, _grey(image))


def grey_frame(cdr: bytes) -> Frame | None:
    """From a serialised sensor_msgs/Image. None if that is damaged, or not of 8 bits."""
    try:
        image = deserialise(cdr, IMAGE)
        rows = image.data.reshape(image.height, -1)[:, : image.width * _CHANNELS[image.encoding]]
        return Frame(header_stamp(cdr), _grey(rows.reshape(image.height, image.width, -1)))
    except (RadflowError, KeyError, ValueError):
        return None


def _grey(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return image.reshape(*image.shape[:2], -1)[..., :3].mean(axis=2).astype(np.uint8)
