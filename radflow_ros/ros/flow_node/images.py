"""Publishing images without holding the GIL.

rclpy copies a message before the middleware does, and no other Python runs meanwhile: 4 ms for an HD flow image. So
the pixels are drawn straight into the serialised message, and rcl is called as rclpy's `publish_raw` calls it.
"""

from __future__ import annotations

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rclpy.impl.implementation_singleton import rclpy_implementation
from sensor_msgs.msg import Image

from radflow_ros.events.batch import Size
from radflow_ros.io.codecs.encode import image_start
from radflow_ros.ros.topics import Topics

_ENCODINGS = {"32FC2": ("<f4", (2,)), "32FC1": ("<f4", ()), "bgr8": ("u1", (3,))}  # the type, and a pixel's shape


class _SerialisedMessage(ctypes.Structure):
    """rcl_serialized_message_t. Publishing does not use its allocator."""

    _fields_ = (
        ("buffer", ctypes.c_void_p),
        ("length", ctypes.c_size_t),
        ("capacity", ctypes.c_size_t),
        ("allocator", ctypes.c_void_p * 5),
    )


_rcl = ctypes.CDLL(rclpy_implementation.__file__)  # Symbols are looked up in the libraries that rclpy has loaded.
_rcl.rcl_publish_serialized_message.argtypes = ctypes.c_void_p, ctypes.POINTER(_SerialisedMessage), ctypes.c_void_p


class ImageTopic:
    """For one thread."""

    def __init__(self, topics: Topics, name: str, encoding: str) -> None:
        self._topic, self._encoding = topics.add(name, Image), encoding
        self._message = np.empty(0, np.uint8)

    @property
    def wanted(self) -> bool:
        return self._topic.wanted

    def begin(self, size: Size, stamp_ns: int, frame_id: str) -> NDArray[Any]:
        """The next message's pixels, to be filled in."""
        kind, channels = _ENCODINGS[self._encoding]
        step = size[0] * np.dtype(kind).itemsize * math.prod(channels)
        start = np.frombuffer(image_start(size, stamp_ns, frame_id, self._encoding, step), np.uint8)
        if len(self._message) != (length := len(start) + step * size[1]):
            self._message = np.empty(length, np.uint8)
        self._message[: len(start)] = start
        return self._message[len(start) :].view(kind).reshape(*size[::-1], *channels)

    def publish(self) -> None:
        message = _SerialisedMessage(self._message.ctypes.data, len(self._message), len(self._message))
        with (handle := self._topic.publisher.handle):
            code = _rcl.rcl_publish_serialized_message(handle.pointer, message, None)
        if code:
            _rcl.rcutils_reset_error()
            raise RuntimeError(f"rcl could not publish {self._topic.name}, and returned {code}")
