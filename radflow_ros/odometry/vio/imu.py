"""IMU samples, and the recent ones as steps to integrate. Axes are the IMU's own; times are on its clock."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.io.codecs.standard_messages import stamp_of
from radflow_ros.odometry.camera import Array

GRAVITY = np.array([0, 0, -9.81])  # m/s², in the world's frame


class ImuSample(NamedTuple):
    t_ns: int
    gyro: Array  # rad/s
    accel: Array  # m/s², specific force: 9.81 upwards at rest


def sample_of(message: Any) -> ImuSample:
    """From a sensor_msgs/Imu, of rclpy or of rosbags."""
    turn, force = message.angular_velocity, message.linear_acceleration
    return ImuSample(stamp_of(message), np.array([turn.x, turn.y, turn.z]), np.array([force.x, force.y, force.z]))


class ImuStep(NamedTuple):
    """The mean reading over the time that ends at `t_ns`."""

    t_ns: int
    seconds: float
    gyro: Array
    accel: Array
    ends_at_sample: bool


class ImuBuffer:
    """Samples must come in rising order of time."""

    def __init__(self, first: ImuSample) -> None:
        self._samples, self._times = [first], [first.t_ns]

    @property
    def oldest_ns(self) -> int:
        return self._times[0]

    @property
    def newest(self) -> ImuSample:
        return self._samples[-1]

    @property
    def rate(self) -> float:
        """In Hz. It needs two samples."""
        return (len(self._times) - 1) * NS_PER_S / (self._times[-1] - self._times[0])

    def add(self, sample: ImuSample) -> None:
        self._samples.append(sample)
        self._times.append(sample.t_ns)

    def forget_before(self, t_ns: int) -> None:
        count = max(bisect_right(self._times, t_ns) - 1, 0)
        del self._samples[:count], self._times[:count]

    def steps(self, start_ns: int, end_ns: int) -> list[ImuStep]:
        """One for each pair of samples in that span, which the buffer must cover."""
        samples = self._samples[bisect_right(self._times, start_ns) - 1 : bisect_left(self._times, end_ns) + 1]
        steps = []
        for before, after in pairwise(samples):
            first, last = max(before.t_ns, start_ns), min(after.t_ns, end_ns)
            if last > first:
                share = (first + last - 2 * before.t_ns) / (2 * (after.t_ns - before.t_ns))
                gyro = before.gyro + share * (after.gyro - before.gyro)
                accel = before.accel + share * (after.accel - before.accel)
                steps.append(ImuStep(last, (last - first) / NS_PER_S, gyro, accel, last == after.t_ns))
        return steps


def readings(steps: list[ImuStep]) -> Array:
    """(steps, 2, 3): the gyro's, then the accelerometer's."""
    return np.array([(step.gyro, step.accel) for step in steps])


def noise_densities(steps: list[ImuStep]) -> Array:
    """Of the gyro and the accelerometer, per √Hz, vibration included. Second differences leave out the motion."""
    if len(steps) < 3:
        return np.zeros(2)
    variances = np.square(np.diff(readings(steps), 2, axis=0)).mean(axis=(0, 2))
    return np.sqrt(variances * max(step.seconds for step in steps))
