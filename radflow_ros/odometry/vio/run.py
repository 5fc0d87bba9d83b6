"""One run of the odometry, from a start to the next restart. It takes one keyframe at a time."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.odometry.camera import Array
from radflow_ros.odometry.vio.frame import Frame
from radflow_ros.odometry.vio.imu import ImuBuffer, ImuStep, readings
from radflow_ros.odometry.vio.inertial import GYRO_BIAS, VELOCITY, Estimate, Preintegration, State, quaternion
from radflow_ros.odometry.vio.lost import MISFIT, NO_SCALE, NO_TRACKS, LostError, lost_if_singular
from radflow_ros.odometry.vio.smoother import Smoother
from radflow_ros.odometry.vio.start import Start
from radflow_ros.odometry.vio.tuning import TUNING

PoseSink = Callable[[int, Array, Array], object]
"""Takes a time in ns, a position, and a quaternion as x, y, z, w."""


class Run:
    def __init__(self, imu: ImuBuffer, start: Start, smoother: Smoother, smoothed: PoseSink | None) -> None:
        """`smoother` holds the keyframes of `start`. Raises LostError if they do not fit."""
        self._imu, self._smoother, self._rest, self._smoothed = imu, smoother, start.rest, smoothed
        self.frame = start.frame  # the newest keyframe's
        self._supported_ns = start.supported_ns  # when tracks or rest last bore out the estimate
        self._optimise(TUNING.start_iterations)
        if (smoother.weights @ smoother.inliers).sum() < TUNING.start_inliers * smoother.weights.sum():
            raise LostError(MISFIT)
        if not (start.has_rested or self._has_scale()):
            raise LostError(NO_SCALE)

    @property
    def oldest_ns(self) -> int:
        return self._smoother.state(0).t_ns

    def add(self, frame: Frame) -> None:
        """The main path. Raises LostError."""
        smoother = self._smoother
        steps = self._imu.steps(self.frame.t_ns, frame.t_ns)
        motion = Preintegration(smoother.state(-1), steps)
        at_rest = self._rest.update(steps, self.frame, frame, self._could_rest(steps))
        smoother.add(motion, motion.predict(), frame, at_rest)
        self._optimise(iterations=1)
        self.frame = frame
        if at_rest or not (fault := self._tracks_fault()):
            self._supported_ns = frame.t_ns
        elif frame.t_ns - self._supported_ns > TUNING.blind_seconds * NS_PER_S:
            raise LostError(fault)
        if len(smoother) >= (TUNING.offline_keyframes if self._smoothed else TUNING.keyframes):
            oldest = smoother.state(0)
            with lost_if_singular():
                smoother.marginalise_oldest()
            self._emit(oldest, smoother.state(0).t_ns)

    def estimate(self) -> Estimate:
        """At the newest IMU sample."""
        reckoning, newest = self._reckoning, self._imu.newest
        for step in self._imu.steps(reckoning.t_ns, newest.t_ns):
            reckoning.add(step)
        return reckoning.estimate(self._covariance, newest.gyro, self._imu.rate)

    def keyframe_estimate(self) -> Estimate:
        """At the newest keyframe that was optimised with success."""
        return Preintegration(self._reckoning.start, []).estimate(self._covariance, self._imu.newest.gyro, 0)

    def finish(self) -> None:
        """Gives out the smoothed poses that are still in the window, as far as tracks or rest bore them out."""
        for state, following in pairwise(self._smoother.states()):
            if following.t_ns <= self._supported_ns:
                self._emit(state, following.t_ns)

    def _optimise(self, iterations: int) -> None:
        with lost_if_singular():
            covariance = self._smoother.optimise(iterations)
        state = self._smoother.state(-1)
        sigmas = np.repeat([TUNING.accel_bias, TUNING.gyro_bias], 3)
        if not (np.abs(state.bias.vector()) < TUNING.largest_bias * sigmas).all():
            raise LostError(MISFIT)
        self._covariance = covariance
        self._reckoning = Preintegration(state, self._imu.steps(state.t_ns, self._imu.newest.t_ns))

    def _tracks_fault(self) -> str | None:
        weights, inliers = self._smoother.weights[-1], self._smoother.inliers
        if np.count_nonzero(weights) < TUNING.least_tracks:
            return NO_TRACKS
        return MISFIT if weights @ inliers < TUNING.least_inliers * weights.sum() else None

    def _has_scale(self) -> bool:
        """Only a changing acceleration shows scale. Without one, the fit shrinks the scene and looks sure of it."""
        states = self._smoother.states()
        seconds = np.diff([state.t_ns for state in states])[:, None] / NS_PER_S
        accelerations = np.diff([state.velocity for state in states], axis=0) / seconds
        parallax = states[0].pose.range(states[-1].pose) * self._smoother.inverse_depth
        excitation = np.linalg.norm(accelerations.std(axis=0))
        return bool(excitation > TUNING.least_excitation or parallax < TUNING.least_parallax)

    def _could_rest(self, steps: list[ImuStep]) -> bool:
        """Whether the estimate allows that both the speed and the turn rate are zero."""
        state, variances = self._reckoning.start, np.diag(self._covariance)
        turn = readings(steps)[:, 0].mean(axis=0) - state.bias.gyroscope()
        is_slow = np.linalg.norm(state.velocity) < 3 * np.sqrt(TUNING.rest_speed**2 + variances[VELOCITY].sum())
        return bool(is_slow and np.linalg.norm(turn) < 3 * np.sqrt(TUNING.rest_gyro**2 + variances[GYRO_BIAS].sum()))

    def _emit(self, start: State, end_ns: int) -> None:
        """The poses from a keyframe to the next, at the IMU's rate."""
        if self._smoothed is None:
            return
        motion = Preintegration(start, [])
        for step in self._imu.steps(motion.t_ns, end_ns):
            motion.add(step)
            if step.ends_at_sample:
                pose = motion.predict().pose
                self._smoothed(step.t_ns, pose.translation(), quaternion(pose.rotation()))
