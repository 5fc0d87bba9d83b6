"""Our times as ROS stamps, and message types by name."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from builtin_interfaces.msg import Time

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S


def stamp(t_ns: int) -> Time:
    seconds, nanoseconds = divmod(int(t_ns), NS_PER_S)
    return Time(sec=seconds, nanosec=nanoseconds)


def message_class(type_name: str) -> Any:
    """The class of `package/msg/Name`. ROS needs it even to pass the bytes on."""
    package, _, name = type_name.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except ModuleNotFoundError as error:
        if package == "event_camera_msgs":
            way_out = "run `sudo apt install ros-$ROS_DISTRO-event-camera-msgs`"
        else:
            way_out = "build it in a workspace (it comes with the camera's driver), source that, and start again"
        raise RadflowError(f"{type_name} needs the package {package}, which is not installed: {way_out}") from error
