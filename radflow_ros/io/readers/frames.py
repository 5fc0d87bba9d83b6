"""The grey frames that a DAVIS records beside its events: in bags, MVSEC's HDF5 files and .aedat4 files."""

from __future__ import annotations

import struct
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from radflow_ros.io.recording import Companion, Recording

_IMAGE = "sensor_msgs/msg/Image"
_FRAME_TOPICS = ("image_raw", "frame", "frames")
_CHANNELS = {"mono8": 1, "8UC1": 1, "rgb8": 3, "bgr8": 3}


class Frame(NamedTuple):
    t_ns: int  # on the events' clock
    image: NDArray[np.uint8]  # (height, width)


def grey_frames(recording: Recording) -> Generator[Frame, None, None]:
    """Those of the event sensor's size, in recorded order. Do not iterate over the same `recording` meanwhile."""
    readers = {"HDF5, MVSEC layout": _from_mvsec, "AEDAT 4": _from_aedat4}
    for t_ns, image in readers.get(recording.format_name, _from_bag)(recording):
        if image.shape[:2] == recording.size[::-1] and image.dtype == np.uint8:
            yield Frame(t_ns, image.reshape(*image.shape[:2], -1).mean(axis=2).astype(np.uint8))


def _from_mvsec(recording: Recording) -> Iterator[Frame]:
    import h5py

    with h5py.File(recording.name, "r") as file:
        camera = file[recording.topic].parent
        if "image_raw" in camera and "image_raw_ts" in camera:
            for seconds, image in zip(camera["image_raw_ts"][()], camera["image_raw"], strict=False):
                yield Frame(1000 * round(seconds * 1e6), image)


def _from_aedat4(recording: Recording) -> Iterator[Frame]:
    import dv_processing as dv

    try:
        reader = dv.io.MonoCameraRecording(recording.name, recording.topic or "")
        while reader.isFrameStreamAvailable() and (frame := reader.getNextFrame()) is not None:
            # Its stamp is the start of the exposure.
            yield Frame(1000 * frame.timestamp + round(frame.exposure.total_seconds() * 5e8), np.array(frame.image))
    except (RuntimeError, ValueError, IndexError):
        recording.warn("frames", "its frames are damaged; going on without them")


def _from_bag(recording: Recording) -> Iterator[Frame]:
    # Drivers also publish pictures of the events themselves, under other names.
    topics = [name for name, kind in recording.companions.items() if kind == _IMAGE and name.endswith(_FRAME_TOPICS)]
    if not topics:
        return
    from rosbags.serde import SerdeError
    from rosbags.typesys import Stores, get_typestore

    types = get_typestore(Stores.ROS2_HUMBLE)
    for item in recording.with_companions():
        if isinstance(item, Companion) and item.topic == topics[0]:
            try:
                message: Any = types.deserialize_cdr(item.data, _IMAGE)
                rows = message.data.reshape(message.height, -1)[:, : message.width * _CHANNELS[message.encoding]]
                image = rows.reshape(message.height, message.width, -1)
            except (SerdeError, struct.error, KeyError, ValueError, AssertionError):
                recording.warn("frames", f"leaving out frames on {item.topic} that are damaged or not of 8 bits")
            else:
                yield Frame(item.stamp_ns, image)
