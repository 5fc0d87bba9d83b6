"""Our arrays and times as ROS messages, and message types by name."""

from __future__ import annotations

from array import array
from importlib import import_module
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S, Size
from radflow_ros.odometry.camera import Camera


def stamp(t_ns: int) -> Time:
    seconds, nanoseconds = divmod(int(t_ns), NS_PER_S)
    return Time(sec=seconds, nanosec=nanoseconds)


def camera_info(camera: Camera | None, size: Size, header: Header) -> CameraInfo:
    """Without a camera the matrices are zero, which is how ROS says uncalibrated."""
    info = CameraInfo(header=header, width=size[0], height=size[1])
    if camera:
        info.distortion_model, info.d = camera.lens, array("d", camera.distortion)
        info.k, info.r, info.p = camera.matrix.ravel(), np.eye(3).ravel(), (camera.matrix @ np.eye(3, 4)).ravel()
    return info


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
