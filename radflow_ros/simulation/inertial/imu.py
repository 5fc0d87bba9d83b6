"""An IMU fixed to the simulated camera: its true poses, and what it measures."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.odometry.vio.imu import GRAVITY, ImuSample
from radflow_ros.simulation.rigid import Path, rotation_matrix
from radflow_ros.simulation.scene import Array

# Turns right, down and ahead into forward, left and up, which are the axes of the world and roughly those of the IMU.
_UPRIGHT = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], float)


def _transform(rotation_vector: Array, position: Array) -> Array:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation_matrix(rotation_vector), position
    return matrix


T_CAM_IMU = _transform(np.array([0.02, -0.03, 0.01]), np.array([0.03, -0.01, -0.02])) @ _UPRIGHT.T


@dataclass(frozen=True)
class ImuModel:
    """A consumer MEMS part, as event cameras have. Each pair is for the gyro (rad/s) and the accelerometer (m/s²)."""

    rate: float = 200.0  # Hz
    noise: tuple[float, float] = (3e-4, 4e-3)  # per √Hz
    bias: tuple[float, float] = (0.01, 0.1)  # standard deviation at the start
    bias_walk: tuple[float, float] = (4e-5, 1e-3)  # per √s
    gain_error: float = 0.002  # standard deviation on each axis


def imu_pose(path: Path, time: float) -> Array:
    """(4, 4), from the IMU's frame to a world whose z is up."""
    return _UPRIGHT @ _transform(*path(time)) @ T_CAM_IMU


def imu_samples(path: Path, seconds: float, model: ImuModel, seed: int = 0) -> list[ImuSample]:
    rng = np.random.default_rng(seed)
    times = np.arange(math.floor(seconds * model.rate) + 1) / model.rate
    values = np.array([_exact_reading(path, time) for time in times])
    values *= 1 + model.gain_error * rng.standard_normal(6)
    values += np.repeat(model.bias, 3) * rng.standard_normal(6)
    values += np.repeat(model.bias_walk, 3) / math.sqrt(model.rate) * rng.standard_normal(values.shape).cumsum(axis=0)
    values += np.repeat(model.noise, 3) * math.sqrt(model.rate) * rng.standard_normal(values.shape)
    return [ImuSample(round(time * NS_PER_S), row[:3], row[3:]) for time, row in zip(times, values, strict=True)]


def _exact_reading(path: Path, time: float) -> Array:
    step = 1e-3
    before, now, after = (imu_pose(path, time + offset) for offset in (-step, 0, step))
    gyro = cv2.Rodrigues(before[:3, :3].T @ after[:3, :3])[0].ravel() / (2 * step)
    acceleration = (before - 2 * now + after)[:3, 3] / step**2
    return np.concatenate([gyro, now[:3, :3].T @ (acceleration - GRAVITY)])
