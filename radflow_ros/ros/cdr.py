"""The contents of the flow node's messages, serialised as CDR. The node publishes these bytes, and a bag stores them.

Free of rclpy, so that a bag can be written without ROS. These types are the same in every ROS 2 release.
"""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import NS_PER_S, Size
from radflow_ros.io.codecs.encode import image_start
from radflow_ros.io.codecs.standard_messages import typestore
from radflow_ros.odometry.camera import Camera
from radflow_ros.odometry.tracking.tracker import Tracks
from radflow_ros.odometry.twist.estimator import Twist

_JPEG_QUALITY = 80
LAST_STAMP_NS = (NS_PER_S << 31) - 1  # A stamp's seconds have 32 bits.


def image(pixels: NDArray[Any], encoding: str, t_ns: int, frame_id: str) -> bytes:
    """A sensor_msgs/Image. The pixels are copied only once, as they can take megabytes."""
    pixels = np.ascontiguousarray(pixels)
    height, width = pixels.shape[:2]
    return b"".join((image_start((width, height), t_ns, frame_id, encoding, pixels.nbytes // height), pixels.data))


def compressed_image(bgr: NDArray[np.uint8], t_ns: int, frame_id: str) -> bytes:
    """A sensor_msgs/CompressedImage."""
    _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return _serialised("sensor_msgs/CompressedImage", _header(t_ns, frame_id), "jpeg", jpeg.ravel())


def camera_info(camera: Camera | None, size: Size, t_ns: int, frame_id: str) -> bytes:
    """A sensor_msgs/CameraInfo. Without a camera the matrices are zero, which is how ROS says uncalibrated."""
    lens, distortion = (camera.lens, camera.distortion) if camera else ("", ())
    k, r = (camera.matrix, np.eye(3)) if camera else np.zeros((2, 3, 3))
    numbers = [np.array(each, np.float64).ravel() for each in (distortion, k, r, k @ np.eye(3, 4))]
    no_binning, whole_image = (0, 0), _message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    header = _header(t_ns, frame_id)
    return _serialised("sensor_msgs/CameraInfo", header, size[1], size[0], lens, *numbers, *no_binning, whole_image)


def tracks(frame: Tracks, layout: str, t_ns: int, frame_id: str) -> bytes:
    """A sensor_msgs/PointCloud. The consumers read channels by position. Ours is always their camera 0."""
    zeros = np.zeros(len(frame.ids))
    columns: dict[str, np.ndarray] = {"id": frame.ids * (2 if layout == "esvio" else 1)}
    columns |= {"camera": zeros} if layout == "vins-fusion" else {}
    columns |= dict(zip(("u", "v", "vx", "vy"), (*frame.pixels.T, *frame.velocities.T), strict=True))
    # With more than five channels, VINS-Fusion reads a true position from three more.
    columns |= dict.fromkeys(("true_x", "true_y", "true_z"), zeros) if layout == "vins-fusion" else {}
    points = [_message("geometry_msgs/Point32", x, y, 1.0) for x, y in frame.points.tolist()]
    channels = [_message("sensor_msgs/ChannelFloat32", name, each.astype(np.float32)) for name, each in columns.items()]
    return _serialised("sensor_msgs/PointCloud", _header(t_ns, frame_id), points, channels)


def restart() -> bytes:
    """A std_msgs/Bool."""
    return _serialised("std_msgs/Bool", True)


def twist(velocity: Twist, t_ns: int, frame_id: str) -> bytes:
    """A geometry_msgs/TwistWithCovarianceStamped."""
    linear = np.zeros(3) if velocity.linear is None else velocity.linear
    vectors = [_message("geometry_msgs/Vector3", *each.tolist()) for each in (linear, velocity.angular)]
    covariance = np.array(velocity.covariance, np.float64).ravel()
    body = _message("geometry_msgs/TwistWithCovariance", _message("geometry_msgs/Twist", *vectors), covariance)
    return _serialised("geometry_msgs/TwistWithCovarianceStamped", _header(t_ns, frame_id), body)


def _header(t_ns: int, frame_id: str) -> Any:
    stamp = _message("builtin_interfaces/Time", *divmod(min(max(int(t_ns), 0), LAST_STAMP_NS), NS_PER_S))
    return _message("std_msgs/Header", stamp, frame_id)


def _message(name: str, *fields: Any) -> Any:
    return typestore().types[name.replace("/", "/msg/")](*fields)


def _serialised(name: str, *fields: Any) -> bytes:
    message = _message(name, *fields)
    return bytes(typestore().serialize_cdr(message, message.__msgtype__))
