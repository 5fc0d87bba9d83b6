"""Rotation when the camera also translates through a scene of unknown depth.

Whatever the depth, translation moves a point along the line through the heading. So for each of many headings, the
flow across those lines gives a rotation and a misfit; together they say which rotations the flow leaves possible.
"""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.kernels.jit import kernel, shared_kernel
from radflow_ros.odometry.camera import Array
from radflow_ros.odometry.samples import Samples, median
from radflow_ros.odometry.twist.one_heading import empty_rows, fit_rotation, misfit_of, project

F = np.float32
_COARSE = 40  # headings over the half sphere, about 0.4 rad apart
_RINGS = 5  # of six headings about the best so far, each half as wide as the last
_APART = math.cos(0.5)  # A plane gives two headings that fit equally well, so a second, this far off, is refined too.


def _half_sphere(count: int) -> Array:
    z, turn = (np.arange(count) + 0.5) / count, np.arange(count) * math.pi * (3 - math.sqrt(5))
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z])


_HEADINGS = _half_sphere(_COARSE)


def rotation_with_translation(samples: Samples, guess: Array, noise: float) -> tuple[Array, Array, float]:
    """Mean and covariance of the possible rotations, and the deviation, in sigmas, that the best heading leaves.

    `guess` is the fit without translation, and `noise` the deviation that it leaves.
    """
    columns, reach = _columns(samples.points, samples.flow, samples.sigma, samples.design, guess)
    steps, normals, misfits, noise = _search(columns, _HEADINGS, noise, 1 / reach**2, samples.independent)
    mean, scatter, normal = _mixed(steps, normals, misfits)
    return guess + mean, cv2.invert(normal)[1] + scatter, noise  # NumPy's inverse is far slower.


@kernel
def _mixed(steps: Array, normals: Array, misfits: Array) -> tuple[Array, Array, Array]:
    """Over the headings, by their likelihood: the steps' mean and covariance, and the mean normal matrix."""
    weights, mean, scatter, normal = np.exp(misfits.min() - misfits), np.zeros(3), np.zeros((3, 3)), np.zeros((3, 3))
    weights /= weights.sum()
    for k in range(len(weights)):
        for a in range(3):
            mean[a] += weights[k] * steps[k, a]
    for k in range(len(weights)):
        for a in range(3):
            for b in range(3):
                scatter[a, b] += weights[k] * (steps[k, a] - mean[a]) * (steps[k, b] - mean[b])
                normal[a, b] += weights[k] * normals[k, a, b]
    return mean, scatter, normal


@kernel
def _columns(points: Array, flow: Array, sigma: Array, design: Array, guess: Array) -> tuple[NDArray[F], float]:
    """Rows: x, y, both parts of the flow that `guess` leaves, and 1 / sigma. And the flow's typical size.

    Translation is unlikely to give much more flow than that, which bounds what a narrow view cannot tell.
    """
    columns = np.empty((5, len(sigma) // 4 * 4), F)
    for i in range(columns.shape[1]):
        for k in range(2):
            turning = design[i, k, 0] * guess[0] + design[i, k, 1] * guess[1] + design[i, k, 2] * guess[2]
            columns[k, i], columns[2 + k, i] = points[i, k], flow[i, k] - turning
        columns[4, i] = 1 / sigma[i]
    return columns, math.sqrt((flow * flow).sum() / len(sigma)) + sigma.min()


@kernel
def _search(columns: NDArray[F], coarse: Array, noise: float, prior: float, independent: float) -> tuple:
    """The samples come in fours."""
    count, tries = columns.shape[1], _COARSE + 2 * 6 * _RINGS
    headings, steps, normals = np.empty((tries, 3)), np.zeros((tries, 3)), np.empty((tries, 3, 3))
    errors, misfits, rows = np.empty((tries, count), F), np.empty(tries), empty_rows(count)
    damping = prior * count / independent
    for k in range(_COARSE):
        _copy(coarse[k], headings[k])
        project(columns, headings[k], rows)
        fit_rotation(rows, noise, damping, steps[k], normals[k], errors[k])
        misfits[k] = misfit_of(errors[k], noise)
    least = 1e30
    for first in range(_COARSE, tries, 6 * _RINGS):
        best = _refine(columns, damping, int(misfits[:_COARSE].argmin()), first, headings, steps, normals, errors)
        least = min(least, _deviation(errors[best]))
        for k in range(_COARSE):
            if abs((headings[k] * headings[best]).sum()) > _APART:
                misfits[k] = 1e30
    for k in range(tries):
        misfits[k] = misfit_of(errors[k], least) * independent / count
        for a in range(3):
            for b in range(3):
                normals[k, a, b] = normals[k, a, b] * independent / count / least**2 + prior * (a == b)
    return steps, normals, misfits, least


@shared_kernel
def _refine(
    columns: NDArray[F],
    damping: float,
    best: int,
    first: int,
    headings: Array,
    steps: Array,
    normals: Array,
    errors: NDArray[F],
) -> int:
    """Fill the tables' rows from `first` with rings of headings that close in from row `best`. Returns the best row."""
    rows = empty_rows(columns.shape[1])
    for ring in range(_RINGS):
        centre, noise = best, _deviation(errors[best])
        lowest = misfit_of(errors[centre], noise)
        for place in range(6):
            k = first + 6 * ring + place
            _copy(_beside(headings[centre], 0.24 / 2**ring, (place + ring / 2) / 6), headings[k])
            _copy(steps[centre], steps[k])
            project(columns, headings[k], rows)
            fit_rotation(rows, noise, damping, steps[k], normals[k], errors[k])
            misfit = misfit_of(errors[k], noise)
            if misfit < lowest:
                best, lowest = k, misfit
    return best


@kernel
def _copy(source: Array, target: Array) -> None:
    target[0], target[1], target[2] = source[0], source[1], source[2]


@shared_kernel
def _deviation(errors: NDArray[F]) -> float:
    """The median of a normal error's square is 0.455 variances, and five unknowns were fitted."""
    return max(math.sqrt(median(errors.astype(np.float64)) / 0.455 * len(errors) / (len(errors) - 5)), 0.05)


@shared_kernel
def _beside(heading: Array, distance: float, turns: float) -> Array:
    x, y, z = heading[0], heading[1], heading[2]
    flat = max(math.hypot(x, y), 1e-9)
    east, north = distance * math.cos(2 * math.pi * turns) / flat, distance * math.sin(2 * math.pi * turns) / flat
    moved = np.array([x - east * y - north * x * z, y + east * x - north * y * z, z + north * flat * flat])
    return moved / math.sqrt(1 + distance * distance)
