"""The node `radflow_odometry`. It only wires the parts together; docs/trajectory.md describes it from outside."""

from __future__ import annotations

import gc
import sys
import time
from collections.abc import Sequence

import numpy as np
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription
from sensor_msgs.msg import Imu, PointCloud

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S
from radflow_ros.io.codecs.standard_messages import stamp_of
from radflow_ros.io.readers.bags.bag import deserialised
from radflow_ros.io.recording import Companion
from radflow_ros.odometry.calibration import CalibrationFile
from radflow_ros.odometry.recorded import IMU
from radflow_ros.odometry.vio.estimator import Odometry
from radflow_ros.odometry.vio.imu import sample_of
from radflow_ros.ros.odometry_node.discovery import ImuDiscovery, ImuSource
from radflow_ros.ros.odometry_node.outputs import Outputs
from radflow_ros.ros.odometry_node.settings import OdometrySettings
from radflow_ros.ros.parameter_files import with_files_readdressed
from radflow_ros.ros.parameters import Parameters, described
from radflow_ros.ros.process import ending_quietly, is_remapped, ros_node, spin_until_signalled
from radflow_ros.ros.topics import subscribe

_NAME = "radflow_odometry"
_USAGE = "odometry_node --ros-args -p calibration:=FILE [-r imu:=TOPIC] [-r radflow/tracks:=TOPIC] [-p NAME:=VALUE]..."
_WATCH_SECONDS = 0.25
_SILENCE_SECONDS = 5.0  # without a pose, before the node says why
_REPEAT_SECONDS = 30.0
_IMU_DEPTH = 4000  # messages
_TRACKS_QOS = QoSProfile(depth=100)


class OdometryNode:
    """Makes `node` an odometry node."""

    def __init__(self, node: Node, ros_args: Sequence[str]) -> None:
        self._node, self._log = node, node.get_logger()
        self._parameters = Parameters(node, OdometrySettings)
        if not (file := self._parameters.settings.calibration):
            raise RadflowError("odometry must know where the IMU is: set calibration to a camchain with `T_cam_imu`")
        self._calibration = CalibrationFile(file)
        self._calibration.imu()  # A file without the IMU's mount is refused now, and not once an IMU is found.
        self._outputs = Outputs(node, self._parameters.settings)
        self._discovery = ImuDiscovery(node, *(is_remapped(node, topic, ros_args) for topic in ("imu", "events")))
        self._source: ImuSource | None = None
        self._imu: Subscription | None = None
        self._odometry: Odometry | None = None
        self._has_pose, self._published_ns = False, 0
        self._heard_at = -_SILENCE_SECONDS
        self._explain_at = time.monotonic() + _SILENCE_SECONDS
        self._tracks = subscribe(node, PointCloud, "radflow/tracks", self._on_tracks, _TRACKS_QOS)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # ROS time stands still while a bag is paused.
        node.create_timer(_WATCH_SECONDS, self._watch, clock=steady)
        gc.freeze()  # A later search of all the libraries' objects would hold up many poses.
        self._log.info("ready")

    def _on_imu(self, data: bytes) -> None:
        """It takes the message's bytes, since rclpy is slow to build an Imu."""
        self._heard_at = time.monotonic()
        sample = sample_of(deserialised(Companion("the IMU's topic", IMU, data, 0)))
        if self._odometry is None or not self._odometry.add_imu(sample):
            return
        # The tenth less lets every sample through from an IMU at exactly that rate, whose stamps jitter.
        if 0 < sample.t_ns - self._published_ns < 0.9 * NS_PER_S / self._parameters.settings.max_rate:
            return
        self._published_ns = sample.t_ns
        if estimate := self._odometry.estimate():
            if not self._has_pose:
                self._log.info("publishing poses")
            self._outputs.publish(estimate, self._parameters.settings.publish_tf)
            self._explain_at = self._heard_at + _SILENCE_SECONDS
        self._has_pose = estimate is not None

    def _on_tracks(self, message: PointCloud) -> None:
        """Every layout of the tracks has their ids in the first channel."""
        if self._odometry and message.channels and len(message.channels[0].values) == len(message.points):
            points = np.array([(point.x, point.y) for point in message.points]).reshape(-1, 2)
            self._odometry.add_tracks(stamp_of(message), np.array(message.channels[0].values, np.int64), points)

    def _watch(self) -> None:
        """Follows the graph, since a driver may start late or come back with another QoS."""
        try:
            source, fault = self._discovery.look(self._source), ""
        except RadflowError as error:
            source, fault = self._source, str(error)
        if source and source != self._source:
            self._listen(source)
        if time.monotonic() > self._explain_at:
            self._explain_at = time.monotonic() + _REPEAT_SECONDS
            self._log.warning(f"no pose: {fault or self._obstacle()}")

    def _listen(self, source: ImuSource) -> None:
        if self._imu:
            self._node.destroy_subscription(self._imu)
        mount = self._calibration.imu(source=source.events_topic or source.topic)
        if self._odometry is None or not np.array_equal(mount.T_cam_imu, self._odometry.mount.T_cam_imu):
            self._odometry = Odometry(mount, warn=lambda text: self._log.warning(text))
        qos = QoSProfile(depth=_IMU_DEPTH, reliability=source.reliability)
        self._source, self._imu = source, subscribe(self._node, Imu, source.topic, self._on_imu, qos, raw=True)
        self._log.info(f"listening to {source.topic} ({source.reliability.name.lower().replace('_', ' ')})")

    def _obstacle(self) -> str:
        if self._source is None or self._odometry is None:
            return f"there is no IMU: nobody publishes {IMU} {self._discovery.where}; start it, or give imu:=TOPIC"
        if time.monotonic() - self._heard_at > 1:
            return f"the IMU is silent on {self._source.topic}"
        if not self._node.count_publishers(self._tracks.topic_name):
            return f"nobody publishes {self._tracks.topic_name}: start the flow node"
        return self._odometry.obstacle


def main() -> None:
    ros_args = sys.argv[1:]
    if {"-h", "--help"} & set(ros_args):
        print(f"usage: {_USAGE}\n\nPublish the pose of an event camera.\n\nparameters:\n{described(OdometrySettings)}")
        return
    if ros_args and ros_args[0] != "--ros-args":
        raise RadflowError(f"{ros_args[0]} is not understood; the usage is {_USAGE}")
    with (
        ending_quietly(),
        with_files_readdressed(ros_args, _NAME, "odometry_node", OdometrySettings) as ros_args,
        ros_node(_NAME, ros_args) as node,
    ):
        OdometryNode(node, ros_args)
        spin_until_signalled(node)
