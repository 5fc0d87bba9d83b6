"""The camera's own gyro, for PX4. PX4 keeps only about 40 ms of its own, which can be less than our delay."""

from __future__ import annotations

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import Imu

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S
from radflow_ros.io.codecs.standard_messages import stamp_of
from radflow_ros.odometry.calibration import ImuCalibration
from radflow_ros.odometry.camera import Array
from radflow_ros.odometry.gyro import GyroHistory
from radflow_ros.ros.flow_node.calibration import Calibration
from radflow_ros.ros.parameters import Parameters
from radflow_ros.ros.process import beside, is_remapped
from radflow_ros.ros.topics import subscribe

_QOS = QoSProfile(depth=200, reliability=ReliabilityPolicy.BEST_EFFORT)


class Gyro:
    """The executor's thread calls `watch`, and the thread that publishes calls `angle`."""

    def __init__(self, node: Node, parameters: Parameters, calibration: Calibration) -> None:
        self._node, self._parameters, self._calibration = node, parameters, calibration
        self._history = GyroHistory()
        self._subscription: Subscription | None = None
        self._followed: tuple | None = None
        self._mount: ImuCalibration | None = None

    def watch(self, is_wanted: bool) -> None:
        """Subscribes only while it is wanted, since an IMU sends a thousand messages a second."""
        size, events = self._calibration.size, self._calibration.events_topic
        followed = (size, events) if is_wanted and size else None
        if followed == self._followed:
            return
        self._followed = followed
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription, self._mount, self._history = None, None, GyroHistory()
        if followed:
            self._follow("imu" if is_remapped(self._node, "imu", ()) else beside(events, "imu"))

    def angle(self, start_ns: int, end_ns: int) -> Array | None:
        """In radians about the optical frame's axes, between two times on the events' clock."""
        if (mount := self._mount) is None:
            return None
        shift_ns = round(mount.time_shift * NS_PER_S)
        angle = self._history.angle(start_ns + shift_ns, end_ns + shift_ns)
        return None if angle is None else mount.T_cam_imu[:3, :3] @ angle

    def _follow(self, topic: str) -> None:
        try:
            if self._parameters.settings.stamp == "host":
                raise RadflowError("with stamp: host, the flow is not on the IMU's clock")
            self._mount = self._calibration.imu()  # Drivers differ in the IMU's axes, so they cannot be assumed.
        except RadflowError as error:
            self._node.get_logger().warning(f"PX4 gets no gyro, so set its EKF2_OF_GYR_SRC to 1: {error}")
            return
        self._subscription = subscribe(self._node, Imu, topic, self._on_imu, _QOS)
        self._node.get_logger().info(f"PX4 gets the gyro on {self._subscription.topic_name}")

    def _on_imu(self, message: Imu) -> None:
        rate = message.angular_velocity
        self._history.add(stamp_of(message), (rate.x, rate.y, rate.z))
