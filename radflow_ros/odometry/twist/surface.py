"""Linear velocity from a range. The range holds on the optical axis, and the flow shows how the surface slants away.

On a plane, the flow of a translation is `(1 + point · slant) * translation @ velocity`, with the velocity in ranges a
second.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from radflow_ros.odometry.camera import Array
from radflow_ros.odometry.least_squares import RobustFit, robust_fit
from radflow_ros.odometry.samples import Samples

_USUAL_SLANT = 0.5  # as a tangent. It settles the slant where the flow cannot, as when the camera heads for the plane.
_ITERATIONS = 4
_MOST_SCALE = 4.0  # between the plane's distance and the range
# Normalised radii about the optical axis:
_BEAM = 0.03  # the flow within this is that of the surface which the range measures;
_AROUND = 0.3  # and the flow within this shows how flat that surface is.


class Linear(NamedTuple):
    velocity: Array  # (3,) in ranges a second
    covariance: Array  # (3, 3) if the rotation were exact
    by_rotation: Array  # (3, 3): how the velocity changes with the rotation


def rotation_over_plane(samples: Samples) -> tuple[Array, float]:
    """The rotation if the whole view is one plane, and the deviation of the residuals, in sigmas."""
    fit, _, _ = _fit_plane(samples, samples.design, samples.flow)
    return fit.parameters[:3], fit.deviation


def linear_velocity(samples: Samples, angular: Array) -> Linear:
    rotation, translation = samples.design[:, :, :3], samples.design[:, :, 3:]
    flow = samples.flow - rotation @ angular
    fit, design, prior = _fit_plane(samples, translation, flow)
    velocity, slant = fit.parameters[:3], fit.parameters[3:]
    weighted = (design * fit.weights[:, None, None]).reshape(-1, 5).T
    inverse = np.linalg.inv(weighted @ design.reshape(-1, 5) + np.diag(prior + 1e-6))
    covariance = inverse[:3, :3] * fit.deviation**2 * len(samples) / samples.independent

    # The range may have hit something in front of the plane or behind it. The flow on the axis then sets the scale.
    expected = (1 + samples.points @ slant)[:, None] * (translation @ velocity)
    radii = np.square(samples.points).sum(axis=1)  # squared
    beam, around = np.exp(-radii / _BEAM**2) / samples.sigma**2, np.exp(-radii / _AROUND**2)
    scale = (beam @ (flow * expected).sum(axis=1) + 1) / (beam @ np.square(expected).sum(axis=1) + 1)
    scale = float(np.clip(scale, 1 / _MOST_SCALE, _MOST_SCALE))
    by_rotation = -max(scale, 1) * (inverse @ weighted @ rotation.reshape(-1, 3))[:3]
    # Where the surface is no plane, the scale is in doubt, and the direction half as much.
    misfit, total = (around @ np.square(each).sum(axis=1) for each in (flow - scale * expected, expected))
    shape = np.outer(velocity, velocity) + (velocity @ velocity) / 4 * np.eye(3)
    return Linear(scale * velocity, max(scale, 1) ** 2 * covariance + misfit / (total + 1e-12) * shape, by_rotation)


def _fit_plane(samples: Samples, design: Array, flow: Array) -> tuple[RobustFit, Array, Array]:
    """Gauss-Newton, for the columns of `design`, whose last three are the translation's, and the slant.

    Two motions explain any plane's flow. Starting without slant finds the likelier one. Also returns the last
    iteration's design and prior.
    """
    fit, slant, count = robust_fit(design, flow, samples.sigma), np.zeros(2), design.shape[2]
    others, translation = design[:, :, :-3], design[:, :, -3:]
    for _ in range(_ITERATIONS):
        by_slant = (translation @ fit.parameters[count - 3 : count])[:, :, None] * samples.points[:, None]
        linearised = np.dstack([others, (1 + samples.points @ slant)[:, None, None] * translation, by_slant])
        prior = np.array([0] * count + [fit.deviation**2 * len(samples) / samples.independent / _USUAL_SLANT**2] * 2)
        fit = robust_fit(linearised, flow + by_slant @ slant, samples.sigma, prior)
        slant = fit.parameters[count:]
    return fit, linearised, prior
