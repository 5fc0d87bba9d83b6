"""The IMU's part: GTSAM's preintegration, and dead reckoning from a keyframe."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import gtsam
import numpy as np

from radflow_ros.odometry.camera import Array
from radflow_ros.odometry.vio.imu import GRAVITY, ImuStep, noise_densities
from radflow_ros.odometry.vio.tuning import TUNING

# The rows of a state's covariance. The first three are along the world's axes.
ROTATION, POSITION, VELOCITY, ACCEL_BIAS, GYRO_BIAS = (slice(i, i + 3) for i in range(0, 15, 3))
_IDENTITY = np.eye(3)


class State(NamedTuple):
    """The IMU's pose and velocity in the world's frame, and its biases."""

    t_ns: int
    pose: gtsam.Pose3
    velocity: Array
    bias: gtsam.imuBias.ConstantBias


@dataclass(frozen=True)
class Estimate:
    """As in nav_msgs/Odometry: the IMU's pose in a world whose z is up, and its twist in its own frame."""

    t_ns: int
    position: Array
    orientation: Array  # x, y, z, w
    linear: Array  # m/s
    angular: Array  # rad/s
    pose_covariance: Array  # (6, 6): position, then rotation about the world's axes
    twist_covariance: Array  # (6, 6): linear, then angular


class Preintegration:
    """The motion since the state `start`."""

    def __init__(self, start: State, steps: list[ImuStep]) -> None:
        self.start, self.t_ns = start, start.t_ns
        self._noise = np.maximum([TUNING.gyro_noise, TUNING.accel_noise], noise_densities(steps)) ** 2
        parameters = gtsam.PreintegrationCombinedParams(GRAVITY)
        parameters.setGyroscopeCovariance(_IDENTITY * self._noise[0])
        parameters.setAccelerometerCovariance(_IDENTITY * self._noise[1])
        parameters.setBiasOmegaCovariance(_IDENTITY * TUNING.gyro_walk**2)
        parameters.setBiasAccCovariance(_IDENTITY * TUNING.accel_walk**2)
        parameters.setIntegrationCovariance(_IDENTITY * 1e-8)
        self.measurements = gtsam.PreintegratedCombinedMeasurements(parameters, start.bias)
        self._origin = gtsam.NavState(start.pose, start.velocity)
        for step in steps:
            self.add(step)

    def add(self, step: ImuStep) -> None:
        # GTSAM takes the force in the axes of the step's start, but the reading is from its middle.
        accel = step.accel + step.seconds / 2 * (skew(step.gyro) @ step.accel)
        self.measurements.integrateMeasurement(accel, step.gyro, step.seconds)
        self.t_ns = step.t_ns

    def predict(self) -> State:
        end = self.measurements.predict(self._origin, self.start.bias)
        return State(self.t_ns, end.pose(), end.velocity(), self.start.bias)

    def estimate(self, covariance: Array, gyro: Array, gyro_rate: float) -> Estimate:
        """`covariance` is that of `start`. `gyro` is the newest reading, of `gyro_rate` a second."""
        end = self.predict()
        rotation = end.pose.rotation()
        to_body = rotation.matrix().T
        covariance = self._propagated(covariance, end, to_body.T)
        twist = np.zeros((6, 15))
        twist[:3, ROTATION], twist[:3, VELOCITY] = to_body @ skew(end.velocity), to_body
        twist[3:, GYRO_BIAS] = -_IDENTITY
        twist_covariance = twist @ covariance @ twist.T
        twist_covariance[3:, 3:] += _IDENTITY * (self._noise[0] * gyro_rate)
        return Estimate(
            end.t_ns,
            end.pose.translation(),
            quaternion(rotation),
            to_body @ end.velocity,
            gyro - end.bias.gyroscope(),
            covariance[_POSITION_FIRST],
            twist_covariance,
        )

    def _propagated(self, covariance: Array, end: State, rotation: Array) -> Array:
        """To first order, which is enough for the fraction of a second since a keyframe."""
        seconds = self.measurements.deltaTij()
        tilt = -skew(end.velocity - self.start.velocity - GRAVITY * seconds)
        transition = np.eye(15)
        transition[VELOCITY, ROTATION], transition[POSITION, ROTATION] = tilt, tilt * (seconds / 2)
        transition[POSITION, VELOCITY] = _IDENTITY * seconds
        transition[ROTATION, GYRO_BIAS] = transition[VELOCITY, ACCEL_BIAS] = rotation * -seconds
        transition[POSITION, ACCEL_BIAS] = rotation * (-(seconds**2) / 2)
        gyro, accel = self._noise * seconds
        noise = np.repeat([gyro, accel * seconds**2 / 3, accel, 0, 0], 3)
        return transition @ covariance @ transition.T + np.diag(noise)


_POSITION_FIRST = np.ix_([3, 4, 5, 0, 1, 2], [3, 4, 5, 0, 1, 2])


def quaternion(rotation: gtsam.Rot3) -> Array:
    """x, y, z, w."""
    parts: Any = rotation.toQuaternion()  # GTSAM's stubs leave this class out.
    return np.array(parts.coeffs())


def skew(vector: Array) -> Array:
    """The matrix of a cross product with it."""
    x, y, z = vector.tolist()
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
