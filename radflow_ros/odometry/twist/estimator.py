"""The camera's own velocity, in its optical frame: x right, y down, z forward."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.flow.grid import r_max
from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.camera import Array, Camera
from radflow_ros.odometry.samples import FEWEST, Sampler, Samples, median, robust_fit, spread
from radflow_ros.odometry.twist.headings import rotation_with_translation
from radflow_ros.odometry.twist.refinement import RotationRefiner

UNKNOWN_VARIANCE = 1e6  # (m/s)². Never zero, which a filter would trust completely.
# Translation begins to count, and counts fully, where all three of these hold:
_GAIN = (1.7, 2.7)  # it explains the flow this many times better than rotation alone;
_LEFT = (0.002, 0.0033)  # rotation leaves this much unexplained, in r_max a window, in the third that it fits best;
_CHANGE = (0.08, 0.16)  # and allowing for it changes the rotation by this share of the flow, more than its own error.
_PLAIN_GAIN = 6.0
_COMMON_ERROR = 0.03  # The share of the flow by which all vectors may be wrong together.
_ENOUGH_COVER = 0.4  # Flow from less of the image than this may be an object passing a camera at rest.
_RANGE_CONE = 0.35  # normalised radius within which the range is taken to hold


@dataclass(frozen=True)
class Twist:
    angular: Array  # (3,) rad/s
    linear: Array | None  # (3,) m/s; None without a range
    covariance: Array  # (6, 6), linear first, as in geometry_msgs

    @property
    def angular_covariance(self) -> Array:
        return self.covariance[3:, 3:]


class TwistEstimator:
    """Each estimate stands alone, so any may be skipped."""

    def __init__(self, camera: Camera) -> None:
        self._sampler = Sampler(camera)
        self._refine = RotationRefiner(camera)
        self._radius = r_max(camera.size) / camera.fx  # normalised

    def estimate(self, result: FlowResult, distance: float | None = None) -> Twist | None:
        """None where there is too little flow. `distance` is to the scene along the optical axis, in metres."""
        samples = self._sampler(result)
        if len(samples) < FEWEST:
            return None
        covariance = UNKNOWN_VARIANCE * np.eye(6)
        distance = distance if distance and 0 < distance < math.inf else None
        angular, covariance[3:, 3:] = self._angular(result, samples, facing_ground=distance is not None)
        if distance is None:
            return Twist(angular, None, covariance)
        linear, own, by_rotation = _linear(samples, angular, distance)
        covariance[:3, 3:] = by_rotation @ covariance[3:, 3:]
        covariance[3:, :3] = covariance[:3, 3:].T
        covariance[:3, :3] = own + covariance[:3, 3:] @ by_rotation.T
        return Twist(angular, linear, (covariance + covariance.T) / 2)

    def _angular(self, result: FlowResult, samples: Samples, facing_ground: bool) -> tuple[Array, Array]:
        """Allowing for translation magnifies errors, so the value does so only on evidence. The covariance always."""
        alone, residuals, weights = robust_fit(samples.design[:, :, :3].copy(), samples.flow, samples.sigma)
        noise = _deviation(residuals)
        general, covariance, general_noise = rotation_with_translation(samples, alone, noise)
        speed = median(np.hypot(*samples.flow.T)) + 1e-9
        left = np.sort(residuals * samples.sigma)[len(samples) // 3] * result.window_ns / NS_PER_S / self._radius
        share = min(_ramp(noise / general_noise, *_GAIN), _ramp(left, *_LEFT))
        # The error of `general` follows the flow's speed, unless translation explains the flow far better.
        unit = speed * min(_PLAIN_GAIN * general_noise / noise, 1)
        if share < 1 or math.dist(general, alone) < 1.5 * _CHANGE[1] * unit:
            alone = self._refine(result, alone)
            share = min(share, _ramp(math.dist(general, alone) / unit, *_CHANGE))
        angular = alone + share * (general - alone)
        # A range suggests level ground. If that fits, it settles which of a plane's headings is true.
        if facing_ground:
            motion, residuals, _ = robust_fit(samples.design, samples.flow, samples.sigma)
            angular = motion[:3] if _deviation(residuals) < _GAIN[0] * general_noise else angular
        cover = spread(samples.points[weights > 0]) / self._sampler.image_spread
        at_rest = angular * max(1 - cover / _ENOUGH_COVER, 0)
        sureness = 1 / samples.sigma
        # The surest vectors' error is mostly a missed acceleration, which they all share.
        floor = (_COMMON_ERROR * speed) ** 2 + len(samples) / (sureness @ sureness)
        doubts = np.array([general - angular, at_rest])
        covariance = covariance + doubts.T @ doubts
        return angular, (covariance + covariance.T) / 2 + floor * np.eye(3)


def _linear(samples: Samples, angular: Array, distance: float) -> tuple[Array, Array, Array]:
    """Velocity over a surface that faces the camera; its covariance for a known rotation; its slope by rotation."""
    rotation, translation = samples.design[:, :, :3], samples.design[:, :, 3:] / distance
    sigma = samples.sigma * (1 + np.square(samples.points).sum(axis=1) / _RANGE_CONE**2)
    linear, residuals, weights = robust_fit(translation, samples.flow - rotation @ angular, sigma)
    weighted = (translation * weights[:, None, None]).reshape(-1, 3).T
    inverse = np.linalg.inv(weighted @ translation.reshape(-1, 3) + np.eye(3) / UNKNOWN_VARIANCE)
    own = inverse * _deviation(residuals) ** 2 * len(samples) / samples.independent
    return linear, own + _COMMON_ERROR**2 * (linear @ linear) * np.eye(3), -inverse @ weighted @ rotation.reshape(-1, 3)


def _ramp(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0), 1)


def _deviation(residuals: Array) -> float:
    """Along one axis, from the lengths of two-dimensional errors."""
    return max(median(residuals) / math.sqrt(2 * math.log(2)), 0.05)
