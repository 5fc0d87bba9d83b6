"""What VO and SLAM nodes take: feature tracks, and the camera's own velocity."""

from __future__ import annotations

import math
import time
from array import array

import numpy as np
from geometry_msgs.msg import Point32, TwistWithCovarianceStamped
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import ChannelFloat32, PointCloud, Range
from std_msgs.msg import Bool, Header

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.camera import Camera
from radflow_ros.odometry.tracking.tracker import Tracker, Tracks
from radflow_ros.odometry.twist.estimator import Twist, TwistEstimator
from radflow_ros.ros.messages import stamp
from radflow_ros.ros.parameters import Parameters
from radflow_ros.ros.topics import EVERY, Topics

_RANGE_SECONDS = 0.3  # An older range gives no scale.
_NEWEST_READING = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


class Odometry:
    def __init__(self, node: Node, topics: Topics, parameters: Parameters) -> None:
        self._parameters = parameters
        self._tracks, self._restart = topics.add("~/tracks", PointCloud, EVERY), topics.add("~/restart", Bool, EVERY)
        self._twist = topics.add("~/twist", TwistWithCovarianceStamped, EVERY)
        self.topics = self._tracks, self._twist  # those that need a calibration
        self._camera: Camera | None = None
        self._has_tracked = False  # for the present subscribers
        self._is_new = True  # The tracker was replaced since the last frame.
        self._range: tuple[float, float] = (math.nan, -math.inf)  # metres, and `time.monotonic()` when they came
        node.create_subscription(Range, "~/range", self._on_range, _NEWEST_READING)

    def publish(self, result: FlowResult, header: Header, camera: Camera | None) -> None:
        camera = camera if any(topic.wanted for topic in self.topics) else None
        if camera != self._camera:
            self._camera, self._is_new = camera, True
            if camera:
                self._tracker, self._twists = Tracker(camera), TwistEstimator(camera)
        if camera is None:
            self._has_tracked &= self._tracks.wanted
            return
        metres, heard_at = self._range
        distance = metres if time.monotonic() - heard_at < _RANGE_SECONDS else None
        if self._twist.wanted and (twist := self._twists.estimate(result, distance)):
            self._twist.publish(twist_message(twist, header))
        if self._tracks.wanted:
            self._track(result, header.frame_id)
        else:
            self._tracker.reset()
            self._has_tracked = False

    def _track(self, result: FlowResult, frame_id: str) -> None:
        settings = self._parameters.settings
        self._tracker.rate = settings.tracks_rate
        if (tracks := self._tracker.update(result)) is None:
            return
        if self._has_tracked and (tracks.restarted or self._is_new):
            self._restart.publish(Bool(data=True))
        self._has_tracked, self._is_new = True, False
        t_ns = max(tracks.t_ns + round(settings.time_offset * NS_PER_S), 0)
        header = Header(stamp=stamp(t_ns), frame_id=frame_id)
        self._tracks.publish(tracks_message(tracks, settings.tracks_layout, header))

    def _on_range(self, message: Range) -> None:
        is_valid = message.min_range <= message.range <= message.max_range
        self._range = message.range if is_valid else math.nan, time.monotonic()


def tracks_message(tracks: Tracks, layout: str, header: Header) -> PointCloud:
    """The consumers read channels by position. Ours is always their camera 0."""
    zeros = np.zeros(len(tracks.ids))
    channels: dict[str, np.ndarray] = {"id": tracks.ids * (2 if layout == "esvio" else 1)}
    channels |= {"camera": zeros} if layout == "vins-fusion" else {}
    channels |= dict(zip(("u", "v", "vx", "vy"), (*tracks.pixels.T, *tracks.velocities.T), strict=True))
    # With more than five channels, VINS-Fusion reads a true position from three more.
    channels |= dict.fromkeys(("true_x", "true_y", "true_z"), zeros) if layout == "vins-fusion" else {}
    return PointCloud(
        header=header,
        points=[Point32(x=x, y=y, z=1.0) for x, y in tracks.points.tolist()],
        channels=[ChannelFloat32(name=name, values=array("f", values.tolist())) for name, values in channels.items()],
    )


def twist_message(twist: Twist, header: Header) -> TwistWithCovarianceStamped:
    message = TwistWithCovarianceStamped(header=header)
    linear, angular = message.twist.twist.linear, message.twist.twist.angular
    angular.x, angular.y, angular.z = twist.angular.tolist()
    if twist.linear is not None:
        linear.x, linear.y, linear.z = twist.linear.tolist()
    message.twist.covariance = twist.covariance.ravel()
    return message
