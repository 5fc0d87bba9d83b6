"""The camera's own velocity, in its optical frame: x right, y down, z forward."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.camera import Array, Camera
from radflow_ros.odometry.least_squares import median, robust_fit
from radflow_ros.odometry.rest import RestDetector
from radflow_ros.odometry.samples import FEWEST, Sampler, Samples
from radflow_ros.odometry.twist.headings import rotation_with_translation
from radflow_ros.odometry.twist.surface import linear_velocity, rotation_over_plane

UNKNOWN_VARIANCE = 1e6  # (m/s)². Never zero, which a filter would trust completely.
# Evidence of translation. It begins to count at the first value of each pair, and counts fully from the second.
_BETTER = (1.7, 2.7)  # Allowing for it makes the residuals this many times smaller.
# Rotation alone leaves this share of the flow, times the samples' mean normalised radius: a narrow view needs more.
_UNEXPLAINED = (0.012, 0.022)
_PLANE = 1.4  # The view is a plane if that leaves residuals at most this many times those of unknown depths.
# Flow in only part of the image may be that of an object before a still camera. Between these shares, that doubt fades.
_OBJECT_COVER = (0.25, 0.6)
# The network smooths over depth edges, so some translation passes for rotation, and more so in a narrow view.
_LEAK = 0.35  # That error is this times the parallax, over the samples' mean normalised radius.
_COMMON_ERROR = 0.03  # The share of the flow by which all vectors may be wrong together.
_LEAST_DEVIATION = 0.005  # rad/s. Motion of less than a pixel fires no event.


@dataclass(frozen=True)
class Twist:
    angular: Array  # (3,) rad/s
    linear: Array | None  # (3,) m/s; None without a range
    covariance: Array  # (6, 6), linear first, as in geometry_msgs

    @property
    def angular_covariance(self) -> Array:
        return self.covariance[3:, 3:]


class TwistEstimator:
    """Give it the estimates of one `FlowEstimator`, in order. Some may be skipped."""

    def __init__(self, camera: Camera) -> None:
        self._sampler, self._rest = Sampler(camera), RestDetector(camera)

    def estimate(self, result: FlowResult, distance: float | None = None) -> Twist | None:
        """None until the camera is first seen to move. `distance` is to the scene along the optical axis, in metres."""
        distance = _checked(distance)
        samples = self._sampler(result)
        limit = self._rest.update(result, samples)
        if limit is not None:
            return _at_rest(limit, distance)
        return self._from_flow(samples, distance) if len(samples) >= FEWEST else None

    def idle(self, distance: float | None = None) -> Twist | None:
        """For a camera that is known to run, but has sent no event since the last estimate."""
        limit = self._rest.idle()
        return None if limit is None else _at_rest(limit, _checked(distance))

    def _from_flow(self, samples: Samples, distance: float | None) -> Twist:
        alone = robust_fit(samples.design[:, :, :3], samples.flow, samples.sigma)
        general = rotation_with_translation(samples, alone)
        # Allowing for translation magnifies the flow's errors. So the value does so only on evidence, while the
        # covariance always does.
        parallax, radius = median(alone.residuals * samples.sigma), np.hypot(*samples.points.T).mean()
        unexplained = parallax / samples.speed * radius
        better = alone.deviation / general.deviation
        share = min(np.interp(better, _BETTER, (0, 1)), np.interp(unexplained, _UNEXPLAINED, (0, 1)))
        angular = alone.parameters + share * (general.mean - alone.parameters)
        if distance:  # A rangefinder suggests flat ground, whose flow tells more than that of unknown depths.
            over_plane, deviation = rotation_over_plane(samples)
            if deviation < _PLANE * general.deviation:
                angular = over_plane

        # The sigma of the surest vectors is mostly a missed acceleration, which all vectors share.
        common = (_COMMON_ERROR * samples.speed) ** 2 + 1 / np.mean(samples.sigma**-2)
        common += (_LEAK * parallax / radius) ** 2 + _LEAST_DEVIATION**2
        foreign = np.interp(self._sampler.cover(samples.points[alone.weights > 0]), _OBJECT_COVER, (1, 0))
        doubts = np.array([general.mean - angular, foreign * angular])
        covariance = UNKNOWN_VARIANCE * np.eye(6)
        covariance[3:, 3:] = general.covariance + doubts.T @ doubts + common * np.eye(3)
        if not distance:
            return Twist(angular, None, (covariance + covariance.T) / 2)

        velocity, own, by_rotation = linear_velocity(samples, angular)
        own += _COMMON_ERROR**2 * (velocity @ velocity) * np.eye(3) + foreign**2 * np.outer(velocity, velocity)
        covariance[:3, 3:] = distance * by_rotation @ covariance[3:, 3:]
        covariance[3:, :3] = covariance[:3, 3:].T
        covariance[:3, :3] = distance**2 * own + distance * covariance[:3, 3:] @ by_rotation.T
        return Twist(angular, distance * velocity, (covariance + covariance.T) / 2)


def _checked(distance: float | None) -> float | None:
    return distance if distance and 0 < distance < math.inf else None


def _at_rest(limit: float, distance: float | None) -> Twist:
    """`limit` bounds the image's motion. Along and about the optical axis, the camera moves it about half as much."""
    angular = np.square(math.hypot(limit, _LEAST_DEVIATION) * np.array([1, 1, 2]))
    linear = angular * distance**2 if distance else np.full(3, UNKNOWN_VARIANCE)
    return Twist(np.zeros(3), np.zeros(3) if distance else None, np.diag([*linear, *angular]))
