"""The camera's own velocity, in its optical frame: x right, y down, z forward."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from radflow_ros.flow.result import FlowResult
from radflow_ros.motion.camera import Array, Camera
from radflow_ros.motion.headings import rotation_with_translation
from radflow_ros.motion.samples import FEWEST, Sampler, Samples, median, robust_fit, spread

UNKNOWN_VARIANCE = 1e6  # (m/s)². Never zero, which a filter would trust completely.
# Translation counts from where it explains the flow this many times better than rotation alone, and fully from there.
_EVIDENCE = (2.0, 3.5)
_SCALE_ERROR = 0.02  # The share of the flow by which all vectors may be wrong together.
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

    def estimate(self, result: FlowResult, distance: float | None = None) -> Twist | None:
        """None where there is too little flow. `distance` is to the scene along the optical axis, in metres."""
        samples = self._sampler(result)
        if len(samples) < FEWEST:
            return None
        covariance = UNKNOWN_VARIANCE * np.eye(6)
        angular, covariance[3:, 3:] = self._angular(samples)
        if distance is None or not 0 < distance < math.inf:
            return Twist(angular, None, covariance)
        linear, own, by_rotation = _linear(samples, angular, distance)
        covariance[:3, 3:] = by_rotation @ covariance[3:, 3:]
        covariance[3:, :3] = covariance[:3, 3:].T
        covariance[:3, :3] = own + covariance[:3, 3:] @ by_rotation.T
        return Twist(angular, linear, (covariance + covariance.T) / 2)

    def _angular(self, samples: Samples) -> tuple[Array, Array]:
        """Allowing for translation magnifies errors, so the value does so only on evidence. The covariance always."""
        alone, residuals, weights = robust_fit(samples.design[:, :, :3].copy(), samples.flow, samples.sigma)
        noise = _deviation(residuals)
        general, covariance, general_noise = rotation_with_translation(samples, alone, noise)
        share = min(max((noise / general_noise - _EVIDENCE[0]) / (_EVIDENCE[1] - _EVIDENCE[0]), 0), 1)
        angular = alone + share * (general - alone)
        cover = spread(samples.points[weights > 0]) / self._sampler.image_spread
        at_rest = angular * max(1 - cover / _ENOUGH_COVER, 0)
        floor = _SCALE_ERROR**2 * np.square(samples.flow).mean() + 1e-8
        for doubt in (general - angular, at_rest):
            covariance = covariance + np.outer(doubt, doubt)
        return angular, (covariance + covariance.T) / 2 + floor * np.eye(3)


def _linear(samples: Samples, angular: Array, distance: float) -> tuple[Array, Array, Array]:
    """Velocity over a surface that faces the camera; its covariance for a known rotation; its slope by rotation."""
    rotation, translation = samples.design[:, :, :3], samples.design[:, :, 3:] / distance
    sigma = samples.sigma * (1 + np.square(samples.points).sum(axis=1) / _RANGE_CONE**2)
    linear, residuals, weights = robust_fit(translation, samples.flow - rotation @ angular, sigma)
    weighted = (translation * weights[:, None, None]).reshape(-1, 3).T
    inverse = np.linalg.inv(weighted @ translation.reshape(-1, 3) + np.eye(3) / UNKNOWN_VARIANCE)
    own = inverse * _deviation(residuals) ** 2 * len(samples) / samples.independent
    return linear, own + _SCALE_ERROR**2 * (linear @ linear) * np.eye(3), -inverse @ weighted @ rotation.reshape(-1, 3)


def _deviation(residuals: Array) -> float:
    """Along one axis, from the lengths of two-dimensional errors."""
    return max(median(residuals) / math.sqrt(2 * math.log(2)), 0.05)
