"""An estimate as nav_msgs/Odometry, as a transform, and as the newest pose of a path."""

from __future__ import annotations

from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, TransformStamped
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from radflow_ros.odometry.vio.inertial import Estimate
from radflow_ros.ros.messages import stamp
from radflow_ros.ros.odometry_node.settings import OdometrySettings
from radflow_ros.ros.topics import Topics

_DEPTH = 200  # messages. Those that queue during an optimisation go out in a burst.
_TF_PERIOD_NS = 9_500_000  # about 100 Hz. Every TF listener pays for each transform, and interpolates anyway.
_PATH_STEP_NS, _PATH_PERIOD_NS = 100_000_000, 500_000_000
_MAX_PATH = 1000  # poses. A longer path is thinned to every second one.


class Outputs:
    def __init__(self, node: Node, settings: OdometrySettings) -> None:
        topics, self._frame = Topics(node), settings.odom_frame
        self._odometry, self._path = topics.add("~/odometry", Odometry, _DEPTH), topics.add("~/path", Path, 2)
        self._tf = topics.add("/tf", TFMessage, _DEPTH)
        # Building a message costs more than filling one in, so these two are reused.
        self._message = Odometry(header=Header(frame_id=self._frame), child_frame_id=settings.child_frame)
        self._transform = TransformStamped(header=self._message.header, child_frame_id=settings.child_frame)
        self._transform.transform.rotation = self._message.pose.pose.orientation
        self._poses: list[PoseStamped] = []
        self._t_ns = self._tf_ns = self._step_ns = self._path_ns = 0  # of the last estimate, and when each is due

    def publish(self, estimate: Estimate, with_tf: bool) -> None:
        t_ns = estimate.t_ns
        if t_ns < self._t_ns:  # A bag has looped.
            self._poses, self._tf_ns, self._step_ns, self._path_ns = [], 0, 0, 0
        self._t_ns = t_ns
        self._fill(estimate)
        if self._odometry.wanted:
            self._odometry.publish(self._message)
        if with_tf and t_ns >= self._tf_ns:
            self._tf_ns = t_ns + _TF_PERIOD_NS
            shift = self._transform.transform.translation
            shift.x, shift.y, shift.z = estimate.position.tolist()
            self._tf.publish(TFMessage(transforms=[self._transform]))
        if t_ns >= self._step_ns:
            self._step_ns = t_ns + _PATH_STEP_NS
            self._extend_path(estimate)

    def _fill(self, estimate: Estimate) -> None:
        self._message.header.stamp = stamp(estimate.t_ns)
        pose, twist = self._message.pose, self._message.twist
        _set_pose(pose.pose.position, pose.pose.orientation, estimate)
        linear, angular = twist.twist.linear, twist.twist.angular
        linear.x, linear.y, linear.z = estimate.linear.tolist()
        angular.x, angular.y, angular.z = estimate.angular.tolist()
        pose.covariance, twist.covariance = estimate.pose_covariance.ravel(), estimate.twist_covariance.ravel()

    def _extend_path(self, estimate: Estimate) -> None:
        header, pose = Header(stamp=stamp(estimate.t_ns), frame_id=self._frame), Pose()
        _set_pose(pose.position, pose.orientation, estimate)
        if len(self._poses) >= _MAX_PATH:
            self._poses = self._poses[::2]
        self._poses.append(PoseStamped(header=header, pose=pose))
        if estimate.t_ns >= self._path_ns and self._path.wanted:
            self._path_ns = estimate.t_ns + _PATH_PERIOD_NS
            self._path.publish(Path(header=header, poses=self._poses))


def _set_pose(position: Point, orientation: Quaternion, estimate: Estimate) -> None:
    position.x, position.y, position.z = estimate.position.tolist()
    orientation.x, orientation.y, orientation.z, orientation.w = estimate.orientation.tolist()
