"""A fixed-lag smoother over the newest keyframes, as a GTSAM factor graph.

Each keyframe has the IMU's pose X, velocity V and biases B, and the camera's pose C.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import gtsam
import numpy as np
from gtsam.symbol_shorthand import B, C, V, X
from scipy.linalg import cho_factor, cho_solve

from radflow_ros.odometry.camera import Array
from radflow_ros.odometry.vio.frame import Frame, track_table
from radflow_ros.odometry.vio.inertial import POSITION, ROTATION, Preintegration, State
from radflow_ros.odometry.vio.reprojection import Linearised, Reprojection
from radflow_ros.odometry.vio.tuning import TUNING

_DIMENSIONS = [6, 6, 3, 6]  # of C, X, V and B


@dataclass
class _Keyframe:
    number: int
    frame: Frame  # without the points that the marginal prior already holds
    factors: list[gtsam.NonlinearFactor]  # all those in which it is the oldest keyframe

    @property
    def keys(self) -> list[int]:
        return [name(self.number) for name in (C, X, V, B)]


class Smoother:
    def __init__(self, first: State, frame: Frame, t_cam_imu: Array) -> None:
        """`first` is a guess. Call `anchor` before the first `optimise`."""
        self._camera_in_imu = gtsam.Pose3(t_cam_imu).inverse()
        self._values = gtsam.Values()
        self._keyframes: list[_Keyframe] = []
        self.inverse_depth = 1 / TUNING.first_depth  # the landmarks' median
        self.weights = np.zeros((1, 0))  # (keyframes, tracks) at the last optimisation; 0 where unseen
        self.inliers = np.zeros(0, bool)  # (tracks,) those that fit then
        self._append(first, frame)
        self._newest_frame = frame
        self._keyframes[0].factors += [
            gtsam.PriorFactorVector(V(0), first.velocity, _sigmas(TUNING.first_speed)),
            gtsam.PriorFactorConstantBias(B(0), first.bias, _sigmas(TUNING.accel_bias, TUNING.gyro_bias)),
        ]

    def __len__(self) -> int:
        return len(self._keyframes)

    def state(self, index: int) -> State:
        keyframe, values = self._keyframes[index], self._values
        _, pose, velocity, bias = keyframe.keys
        return State(keyframe.frame.t_ns, values.atPose3(pose), values.atVector(velocity), values.atConstantBias(bias))

    def states(self) -> list[State]:
        return [self.state(index) for index in range(len(self))]

    def add(self, motion: Preintegration, guess: State, frame: Frame, at_rest: bool) -> None:
        """A keyframe, which `motion` joins to the one before."""
        last = self._keyframes[-1]
        i, j = last.number, last.number + 1
        last.factors.append(gtsam.CombinedImuFactor(X(i), V(i), X(j), V(j), B(i), B(j), motion.measurements))
        if at_rest:
            seconds = motion.measurements.deltaTij()
            noise = _sigmas(TUNING.rest_turn * seconds, TUNING.rest_speed * seconds)
            last.factors.append(gtsam.BetweenFactorPose3(X(i), X(j), gtsam.Pose3(), noise))
        # A track that stands still has had no events to follow, so it says nothing of a camera that creeps.
        is_frozen = frame.travel_since(self._newest_frame) < TUNING.least_travel
        self._append(guess, frame.only(~(is_frozen | at_rest)))
        self._newest_frame = frame

    def anchor(self, index: int) -> None:
        """Fixes that keyframe's position and heading, which nothing can measure."""
        keyframe, pose = self._keyframes[index], self.state(index).pose
        up = pose.rotation().unrotate(np.array([0, 0, 1.0]))
        covariance = np.eye(6) * 1e-8
        covariance[:3, :3] += TUNING.first_tilt**2 * (np.eye(3) - np.outer(up, up))
        noise = gtsam.noiseModel.Gaussian.Covariance(covariance)
        keyframe.factors.append(gtsam.PriorFactorPose3(X(keyframe.number), pose, noise))

    def optimise(self, iterations: int) -> Array:
        """Gauss-Newton steps. Returns the newest state's covariance."""
        graph = _graph([factor for keyframe in self._keyframes for factor in keyframe.factors])
        ids, points, self.weights = track_table([keyframe.frame for keyframe in self._keyframes])
        tracks, self.inliers = Reprojection(points, self.weights) if len(ids) else None, np.zeros(0, bool)
        for _ in range(iterations):
            linear = graph.linearize(self._values)
            if tracks:
                visual = tracks.linearise(self._cameras(), self.inverse_depth)
                linear.push_back(self._as_factor(visual))
                self.inverse_depth = max(visual.inverse_depth, 1 / TUNING.largest_depth)
                self.inliers = visual.inliers
            covariance = self._step(linear)
        to_world = np.eye(15)
        to_world[ROTATION, ROTATION] = to_world[POSITION, POSITION] = self.state(-1).pose.rotation().matrix()
        return to_world @ covariance @ to_world.T

    def marginalise_oldest(self) -> None:
        """Turns the oldest keyframe, and the tracks that it saw, into a linear prior on the others."""
        oldest = self._keyframes[0]
        linear = _graph(oldest.factors).linearize(self._values)
        ids, points, weights = track_table([keyframe.frame for keyframe in self._keyframes])
        if (leaving := weights[0] > 0).any():
            tracks = Reprojection(points[:, :, leaving], weights[:, leaving])
            linear.push_back(self._as_factor(tracks.linearise(self._cameras(), self.inverse_depth)))
            # No point may count twice, so a track that is still alive starts again from its newest point.
            for keyframe in self._keyframes[1:-1]:
                keyframe.frame = keyframe.frame.only(~np.isin(keyframe.frame.ids, ids[leaving]))
        prior = gtsam.HessianFactor(linear.marginal([key for key in linear.keyVector() if key not in oldest.keys]))
        del self._keyframes[0]
        self._keyframes[0].factors.append(gtsam.LinearContainerFactor(prior, self._values))
        for key in oldest.keys:
            self._values.erase(key)

    def _step(self, linear: gtsam.GaussianFactorGraph) -> Array:
        """Moves to the minimum of `linear`. Returns the covariance of the newest X, V and B.

        GTSAM's own solver calls a system singular when its pivots differ widely, as they do while scale is unsure.
        """
        keys = [key for keyframe in self._keyframes for key in keyframe.keys]
        hessian, descent = linear.hessian(gtsam.Ordering(keys))
        cholesky = cho_factor(hessian, overwrite_a=True, check_finite=False)
        ends, step = np.cumsum(_DIMENSIONS * len(self)), gtsam.VectorValues()
        for key, part in zip(keys, np.split(cho_solve(cholesky, descent, check_finite=False), ends), strict=False):
            step.insert(key, part)
        self._values = self._values.retract(step)
        newest = cholesky[0][-15:, -15:]  # The last block of the factor is that of the last variables' marginal.
        return np.asarray(cho_solve((newest, cholesky[1]), np.eye(15), check_finite=False), float)

    def _append(self, state: State, frame: Frame) -> None:
        number = self._keyframes[-1].number + 1 if self._keyframes else 0
        # The tracks of one frame share an error, because they share a window of events. A loose mount models that.
        noise = _sigmas(TUNING.frame_turn, TUNING.frame_shift)
        mount = gtsam.BetweenFactorPose3(X(number), C(number), self._camera_in_imu, noise)
        camera = state.pose.compose(self._camera_in_imu)
        self._values.insert(X(number), state.pose)
        self._values.insert(V(number), state.velocity)
        self._values.insert(B(number), state.bias)
        self._values.insert(C(number), camera)
        self._keyframes.append(_Keyframe(number, frame, [mount]))

    def _cameras(self) -> Array:
        return np.array([self._values.atPose3(C(keyframe.number)).matrix() for keyframe in self._keyframes])

    def _as_factor(self, visual: Linearised) -> gtsam.GaussianFactor:
        """In Python, GTSAM takes a factor on many variables only as a CustomFactor, and so in square-root form."""
        size = len(visual.gradient)
        lower = np.linalg.cholesky(visual.hessian + np.eye(size) * (1e-6 + 1e-12 * visual.hessian.max()))

        def error(_factor: gtsam.CustomFactor, _values: gtsam.Values, jacobians: Any) -> Array:
            for i in range(size // 6):
                jacobians[i] = lower[6 * i : 6 * i + 6].T
            return np.asarray(np.linalg.solve(lower, visual.gradient), float)

        keys = [C(keyframe.number) for keyframe in self._keyframes]
        return gtsam.CustomFactor(gtsam.noiseModel.Unit.Create(size), keys, error).linearize(self._values)


def _graph(factors: list[gtsam.NonlinearFactor]) -> gtsam.NonlinearFactorGraph:
    graph = gtsam.NonlinearFactorGraph()
    for factor in factors:
        graph.add(factor)
    return graph


def _sigmas(*each: float) -> gtsam.noiseModel.Diagonal:
    """Each standard deviation is for three axes."""
    return gtsam.noiseModel.Diagonal.Sigmas(np.repeat(each, 3))
