"""ROS's standard messages, such as images and poses, read through rosbags and so without ROS."""

from functools import cache
from typing import Any

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S


def to_cdr(raw: bytes, type_name: str) -> bytes:
    """From ROS 1's serialisation."""
    try:
        return bytes(typestore().ros1_to_cdr(raw, type_name))
    except Exception as error:  # rosbags' generated code raises many kinds of error on bad bytes.
        raise _damaged(type_name) from error


def deserialise(raw: bytes, type_name: str, ros1: bool = False) -> Any:
    """An object with the fields of the ROS 2 message."""
    try:
        return typestore().deserialize_cdr(to_cdr(raw, type_name) if ros1 else raw, type_name)
    except Exception as error:
        raise _damaged(type_name) from error


def stamp_of(message: Any) -> int:
    """The header's stamp in ns, of a message from rclpy or from rosbags."""
    return int(message.header.stamp.sec) * NS_PER_S + int(message.header.stamp.nanosec)


@cache
def typestore() -> Any:
    from rosbags.typesys import Stores, get_typestore  # Slow to load, and most events do not need it.

    return get_typestore(Stores.ROS2_HUMBLE)


def _damaged(type_name: str) -> RadflowError:
    return RadflowError(f"the message is truncated or damaged, or is not a {type_name}")
