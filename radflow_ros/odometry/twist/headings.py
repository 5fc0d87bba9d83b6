"""Rotation when the camera also translates through a scene of unknown depth.

Whatever its depth, translation moves a point along its line through the focus of expansion. So for a given heading,
the flow across those lines is due to rotation alone. Many headings are tried, and weighted by how well they fit.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radflow_ros.kernels.jit import kernel
from radflow_ros.odometry.camera import Array
from radflow_ros.odometry.least_squares import LEAST_DEVIATION, RobustFit, solve_in_place
from radflow_ros.odometry.samples import Samples

F = np.float32
_OUTLIER = 4.0  # in deviations
_APART = math.cos(0.5)  # A plane gives two headings that fit equally well, so one at least this far off is refined too.
_MIDDLE_WEIGHT = 0.6  # A sample's weight is this plus its normalised radius.
_DISTANCES = (0.2, 0.08, 0.03)  # rad, from the best heading so far to the next ones tried


def _sphere(count: int, lowest_z: float) -> Array:
    """Evenly spread unit vectors: a Fibonacci lattice."""
    z = lowest_z + (1 - lowest_z) * (np.arange(count) + 0.5) / count
    turn = np.arange(count) * math.pi * (3 - math.sqrt(5))
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z])


_COARSE = _sphere(40, 0)  # about 0.4 rad apart. Opposite headings have the same lines, so half the sphere will do.
_AROUND = np.vstack([np.zeros(3), _sphere(10, -1)])


class Rotation(NamedTuple):
    mean: Array  # (3,) rad/s
    covariance: Array
    deviation: float  # of the residuals at the best heading, in sigmas


def rotation_with_translation(samples: Samples, guess: RobustFit) -> Rotation:
    """`guess` is the fit without translation."""
    leftover = samples.flow - samples.design[:, :, :3] @ guess.parameters
    # The edge of the view tells rotation from translation best, and the many samples in the middle share their errors.
    emphasis = _MIDDLE_WEIGHT + np.hypot(*samples.points.T)
    columns = np.array([*samples.points.T, *leftover.T, emphasis / emphasis.mean() / samples.sigma], F)
    share, deviation = samples.independent / len(samples), guess.deviation
    # Where a narrow view cannot tell them apart, rotation and translation are equally likely causes of the flow.
    prior_mean = -guess.parameters / 2
    prior_weight = 1 / (np.square(samples.flow).sum() / len(samples) + samples.sigma.min() ** 2)
    tried: list[tuple[Array, Array, NDArray[F]]] = []  # each attempt's steps, normal matrices and errors

    def attempt(headings: Array, starts: Array) -> Array:
        """Improves `starts` in place, and returns each heading's cost."""
        normals, errors = _fit(columns, headings, starts, deviation, prior_mean, prior_weight * deviation**2 / share)
        tried.append((starts, normals, errors))
        return _costs(errors, deviation)

    # Search coarsely, then close in on the two best headings.
    headings, steps = _COARSE, np.zeros((len(_COARSE), 3))
    costs = attempt(headings, steps)
    first = costs.argmin()
    best = np.array([first, np.where(np.abs(headings @ headings[first]) < _APART, costs, np.inf).argmin()])
    for distance in _DISTANCES:
        deviation = _deviation(tried[-1][2][best])
        headings = (headings[best, None] + distance * _AROUND).reshape(-1, 3)
        steps = steps[best].repeat(len(_AROUND), axis=0)
        best = attempt(headings, steps).reshape(2, -1).argmin(axis=1) + np.array([0, len(_AROUND)])

    # Average the rotations of all headings by their likelihood. Their scatter adds to the covariance.
    deviation = _deviation(tried[-1][2][best])
    steps, normals, errors = (np.concatenate(column) for column in zip(*tried, strict=True))
    costs = _costs(errors, deviation) * share
    weights = np.exp(costs.min() - costs)
    weights /= weights.sum()
    mean = weights @ steps
    scatter = (steps - mean).T * weights @ (steps - mean)
    information = (weights @ normals.reshape(-1, 9)).reshape(3, 3) * share / deviation**2 + prior_weight * np.eye(3)
    return Rotation(guess.parameters + mean, np.linalg.inv(information) + scatter, deviation)


def _costs(errors: NDArray[F], deviation: float) -> Array:
    """Each heading's negative log likelihood. An outlier's cost is bounded."""
    return (errors / (1 + errors * F(1 / (_OUTLIER * deviation) ** 2))).sum(axis=1).astype(float) / (2 * deviation**2)


def _deviation(errors: NDArray[F]) -> float:
    """Of the best row. The median of a normal error's square is 0.455 variances, and five unknowns were fitted."""
    count = errors.shape[1]
    return max(math.sqrt(np.sort(errors)[:, count // 2].min() / 0.455 * count / (count - 5)), LEAST_DEVIATION)


@kernel
def _fit(
    columns: NDArray[F], headings: Array, steps: Array, deviation: float, prior_mean: Array, prior_weight: float
) -> tuple[Array, NDArray[F]]:
    """For each heading, improves its row of `steps`: the rotation that explains the flow across the lines.

    `columns` are x, y, u, v and 1 / sigma. Returns the normal matrices, and each sample's squared error in sigmas.
    """
    count = columns.shape[1]
    normals, errors = np.empty((len(headings), 3, 3)), np.empty((len(headings), count), F)
    across, along, system = np.empty((4, count), F), np.empty((4, count), F), np.empty((3, 3))
    for k in range(len(headings)):
        step, normal = steps[k], normals[k]
        _project(columns, headings[k], 0.0, 1.0, across)
        _project(columns, headings[k], 1.0, 0.0, along)
        for width in (3.0, 1.0, 0.6):  # The threshold for outliers narrows as the fit improves.
            _reweight(across, F(1 / (width * _OUTLIER * deviation) ** 2), step, normal)
            for a in range(3):
                for b in range(3):
                    system[a, b] = normal[a, b] + prior_weight * (a == b)
                step[a] += prior_weight * prior_mean[a]
            solve_in_place(system, step)
        _squared_errors(across, along, step, errors[k])
    return normals, errors


@kernel
def _project(columns: NDArray[F], heading: Array, cos: float, sin: float, rows: NDArray[F]) -> None:
    """Fills `rows` with the flow of a unit rotation about each axis, and the measured flow, in sigmas.

    Each is the component in one direction: that of the sample's line, turned by the angle of `cos` and `sin`.
    """
    hx, hy, hz = F(heading[0]), F(heading[1]), F(heading[2])
    xs, ys, us, vs, inverse_sigma = columns[0], columns[1], columns[2], columns[3], columns[4]
    about_x, about_y, about_z, flow = rows[0], rows[1], rows[2], rows[3]
    for i in range(len(xs)):
        x, y = xs[i], ys[i]
        dx, dy = x * hz - hx, y * hz - hy
        scale = inverse_sigma[i] / np.sqrt(dx * dx + dy * dy + F(1e-9))
        a, b = (F(cos) * dx - F(sin) * dy) * scale, (F(sin) * dx + F(cos) * dy) * scale
        about_x[i], about_y[i] = a * x * y + b * (F(1) + y * y), -a * (F(1) + x * x) - b * x * y
        about_z[i], flow[i] = a * y - b * x, a * us[i] + b * vs[i]


@kernel
def _reweight(rows: NDArray[F], softness: F, step: Array, normal: Array) -> None:
    """The normal equations with Geman-McClure weights at `step`, which their right side replaces."""
    about_x, about_y, about_z, flow = rows[0], rows[1], rows[2], rows[3]
    wx, wy, wz = F(step[0]), F(step[1]), F(step[2])
    xx = xy = xz = yy = yz = zz = px = py = pz = F(0)
    for i in range(len(flow)):
        a, b, c = about_x[i], about_y[i], about_z[i]
        error = flow[i] - a * wx - b * wy - c * wz
        root = F(1) / (F(1) + softness * error * error)
        wa, wb, wc = root * root * a, root * root * b, root * root * c
        xx, xy, xz, yy, yz, zz = xx + wa * a, xy + wa * b, xz + wa * c, yy + wb * b, yz + wb * c, zz + wc * c
        px, py, pz = px + wa * flow[i], py + wb * flow[i], pz + wc * flow[i]
    normal[0, 0], normal[0, 1], normal[0, 2], step[0] = xx, xy, xz, px
    normal[1, 0], normal[1, 1], normal[1, 2], step[1] = xy, yy, yz, py
    normal[2, 0], normal[2, 1], normal[2, 2], step[2] = xz, yz, zz, pz


@kernel
def _squared_errors(across: NDArray[F], along: NDArray[F], step: Array, errors: NDArray[F]) -> None:
    """All points lie in front of the camera, so all move the same way along their lines. Moving against the majority
    counts as error too, which rules out the mirror solution that every plane has."""
    wx, wy, wz, onward = F(step[0]), F(step[1]), F(step[2]), 0
    for i in range(len(errors)):
        errors[i] = along[3, i] - along[0, i] * wx - along[1, i] * wy - along[2, i] * wz
        onward += errors[i] > 0
    sign = F(1) if 2 * onward >= len(errors) else F(-1)
    for i in range(len(errors)):
        error = across[3, i] - across[0, i] * wx - across[1, i] * wy - across[2, i] * wz
        against = min(sign * errors[i] + F(0.5), F(0))
        errors[i] = error * error + against * against
