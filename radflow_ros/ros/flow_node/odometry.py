"""What VO and SLAM nodes take: feature tracks, and the camera's own velocity."""

from __future__ import annotations

import math
import time

from geometry_msgs.msg import TwistWithCovarianceStamped
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud, Range
from std_msgs.msg import Bool

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.camera import Camera
from radflow_ros.odometry.tracking.tracker import LONGEST_PAUSE, Tracker
from radflow_ros.odometry.twist.estimator import TwistEstimator
from radflow_ros.ros import cdr
from radflow_ros.ros.parameters import Parameters
from radflow_ros.ros.topics import EVERY, Topics, subscribe

_RANGE_SECONDS = 0.3  # An older range gives no scale.
_NEWEST_READING = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_FASTEST_PLAYBACK = 2  # A silence is timed by this machine's clock, and a bag's may run this many times as fast.


class Odometry:
    def __init__(self, node: Node, topics: Topics, parameters: Parameters) -> None:
        self._parameters, self._log = parameters, node.get_logger()
        self._tracks, self._restart = topics.add("~/tracks", PointCloud, EVERY), topics.add("~/restart", Bool, EVERY)
        self._twist = topics.add("~/twist", TwistWithCovarianceStamped, EVERY)
        self.topics = self._tracks, self._twist  # those that need a calibration
        self._camera: Camera | None = None
        self._has_tracked = False  # The present subscribers have had a frame.
        self._is_new = True  # The tracker was replaced since the last frame.
        self._estimated_ns, self._estimated_at = 0, 0.0  # the last estimate's time, and `time.monotonic()` then
        self._is_idle = False  # Empty packets have come since.
        self._range: tuple[float, float] = (math.nan, -math.inf)  # metres, and `time.monotonic()` when they came
        subscribe(node, Range, "~/range", self._on_range, _NEWEST_READING)

    def publish(self, result: FlowResult, frame_id: str, camera: Camera | None) -> None:
        camera = camera if any(topic.wanted for topic in self.topics) else None
        if camera != self._camera:
            self._camera, self._is_new = camera, True
            if camera:
                self._tracker, self._twists = Tracker(camera), TwistEstimator(camera)
        if camera is None:
            self._has_tracked &= self._tracks.wanted
            return
        # A silence takes about as long on our clock, and a jump of the events' clock takes no time.
        waited = _FASTEST_PLAYBACK * (time.monotonic() - self._estimated_at)
        self._tracker.longest_pause = waited if self._is_idle else min(waited, LONGEST_PAUSE)
        self._estimated_ns, self._estimated_at, self._is_idle = result.t_ns, time.monotonic(), False
        if self._twist.wanted and (twist := self._twists.estimate(result, self._distance)):
            self._twist.publish(cdr.twist(twist, result.t_ns, frame_id))
        if self._tracks.wanted:
            self._track(result, frame_id)
        else:
            self._tracker.reset()
            self._has_tracked = False

    def idle(self, t_ns: int, frame_id: str) -> None:
        """The camera still sends packets, but has had no event up to this time."""
        if self._camera is None or t_ns <= self._estimated_ns:
            return
        self._is_idle = True
        if self._twist.wanted and (twist := self._twists.idle(self._distance)):
            self._twist.publish(cdr.twist(twist, t_ns, frame_id))

    @property
    def _distance(self) -> float | None:
        metres, heard_at = self._range
        return metres if time.monotonic() - heard_at < _RANGE_SECONDS else None

    def _track(self, result: FlowResult, frame_id: str) -> None:
        settings = self._parameters.settings
        self._tracker.rate = settings.tracks_rate
        if (tracks := self._tracker.update(result)) is None:
            return
        if self._has_tracked and (tracks.restarted or self._is_new):
            cause = "the calibration has changed" if self._is_new else "the events' time jumped, or the node was reset"
            self._log.warning(f"all tracks have ended, since {cause}: sending {self._restart.name}")
            self._restart.publish(cdr.restart())
        self._has_tracked, self._is_new = True, False
        t_ns = tracks.t_ns + round(settings.time_offset * NS_PER_S)
        self._tracks.publish(cdr.tracks(tracks, settings.tracks_layout, t_ns, frame_id))

    def _on_range(self, message: Range) -> None:
        is_valid = message.min_range <= message.range <= message.max_range
        self._range = message.range if is_valid else math.nan, time.monotonic()
