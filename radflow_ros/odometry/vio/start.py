"""Starting: gathering the first keyframes, and a guess from which the smoother finds scale, gravity and velocity."""

from __future__ import annotations

import math

import gtsam
import numpy as np

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.odometry.camera import Array
from radflow_ros.odometry.vio.frame import Frame
from radflow_ros.odometry.vio.imu import GRAVITY, ImuBuffer, readings
from radflow_ros.odometry.vio.inertial import Preintegration, State
from radflow_ros.odometry.vio.lost import MISFIT, LostError
from radflow_ros.odometry.vio.origin import Origin
from radflow_ros.odometry.vio.rest import RestDetector
from radflow_ros.odometry.vio.smoother import Smoother
from radflow_ros.odometry.vio.tuning import TUNING


class Start:
    """Gathers keyframes until enough of them have tracks, or some are at rest."""

    def __init__(self, imu: ImuBuffer, first: Frame, may_rest: bool) -> None:
        self._imu, self._may_rest, self.rest = imu, may_rest, RestDetector()
        self._began_ns = imu.oldest_ns
        self._begin_at(first)

    @property
    def frame(self) -> Frame:
        """The newest keyframe's."""
        return self._frames[-1]

    @property
    def oldest_ns(self) -> int:
        return self._frames[0].t_ns

    @property
    def has_rested(self) -> bool:
        return any(self._at_rest)

    @property
    def is_ready(self) -> bool:
        has_waited = self._imu.newest.t_ns - self._began_ns >= TUNING.start_seconds * NS_PER_S
        return has_waited and (self.has_rested or self._tracked_ns >= TUNING.tracked_seconds * NS_PER_S)

    def add(self, frame: Frame) -> None:
        last = self.frame
        steps = self._imu.steps(last.t_ns, frame.t_ns)
        may_be_bias = np.linalg.norm(readings(steps)[:, 0].mean(axis=0)) < 3 * TUNING.gyro_bias
        at_rest = self.rest.update(steps, last, frame, bool(self._may_rest and may_be_bias))
        is_tracked = (frame.travel_since(last) >= TUNING.least_travel).sum() >= TUNING.least_tracks
        self._frames.append(frame)
        self._at_rest.append(at_rest)
        if at_rest or is_tracked:
            self.supported_ns = frame.t_ns
            self._tracked_ns += frame.t_ns - last.t_ns
        elif not self._tracked_ns or frame.t_ns - self.supported_ns > TUNING.blind_seconds * NS_PER_S:
            self._begin_at(frame)

    def smoother(self, t_cam_imu: Array, origin: Origin) -> Smoother:
        """The guess is that the camera only turned, and that the mean force was gravity's."""
        still = State(self.oldest_ns, gtsam.Pose3(), np.zeros(3), gtsam.imuBias.ConstantBias())
        whole = Preintegration(still, self._imu.steps(self.oldest_ns, self.frame.t_ns)).measurements
        if not 0.5 < np.linalg.norm(whole.deltaVij()) / np.linalg.norm(GRAVITY * whole.deltaTij()) < 1.5:
            raise LostError(MISFIT)
        # The first run's origin is where its first pose is published. A later run goes on from where the last ended.
        anchor, turn = (-1, whole.deltaRij()) if origin.is_first else (0, gtsam.Rot3())
        x, y, z = turn.unrotate(whole.deltaVij())
        level = gtsam.Rot3.Ypr(origin.yaw, math.atan2(-x, math.hypot(y, z)), math.atan2(y, z))
        state = still._replace(pose=gtsam.Pose3(level.compose(turn.inverse()), origin.position))
        smoother = Smoother(state, self._frames[0], t_cam_imu)
        for frame, at_rest in zip(self._frames[1:], self._at_rest[1:], strict=True):
            motion = Preintegration(state, self._imu.steps(state.t_ns, frame.t_ns))
            pose = gtsam.Pose3(motion.predict().pose.rotation(), origin.position)
            state = still._replace(t_ns=frame.t_ns, pose=pose)
            smoother.add(motion, state, frame, at_rest)
        smoother.anchor(anchor)
        return smoother

    def _begin_at(self, first: Frame) -> None:
        self._frames, self._at_rest = [first], [False]
        self._tracked_ns = 0
        self.supported_ns = first.t_ns  # when there last were tracks or rest
