"""Telling that the camera is at rest. It then fires no events, and so there are no tracks to hold it still."""

from __future__ import annotations

import math

import numpy as np

from radflow_ros.odometry.vio.frame import Frame, area
from radflow_ros.odometry.vio.imu import ImuStep, noise_densities, readings
from radflow_ros.odometry.vio.tuning import TUNING


class RestDetector:
    """Rest begins when the IMU's readings are steady and the image is still, and lasts until either changes."""

    def __init__(self) -> None:
        self._mean = np.zeros((2, 3))  # of the readings since they last changed
        self._steady_seconds = 0.0
        self.at_rest = False

    def update(self, steps: list[ImuStep], before: Frame, after: Frame, is_plausible: bool) -> bool:
        """For the time between two keyframes. A steady speed looks like rest, so `is_plausible` must rule it out."""
        seconds, mean = sum(step.seconds for step in steps), readings(steps).mean(axis=0)
        tolerance = np.array([TUNING.rest_gyro, TUNING.rest_accel]) + 4 * noise_densities(steps) / math.sqrt(seconds)
        if (np.linalg.norm(mean - self._mean, axis=1) > tolerance).any():
            self._steady_seconds = 0.0
        self._steady_seconds += seconds
        self._mean += (mean - self._mean) * seconds / self._steady_seconds
        travel, limit = after.travel_since(before), TUNING.rest_flow * seconds
        moving = after.points[travel > limit]
        is_still = len(moving) <= int((travel <= limit).sum())
        # The only tracks of a still camera may be on something that passes by. Its own motion would fill the view.
        is_still = is_still or (self.at_rest and area(moving) < TUNING.wide_view)
        self.at_rest = is_plausible and is_still and self._steady_seconds > TUNING.rest_seconds
        return self.at_rest
