"""Rotation when the camera also translates through a scene of unknown depth.

Whatever the depth, translation moves a point along the line through the heading. So for each of many headings, the
flow across those lines gives a rotation and a misfit; together they say which rotations the flow leaves possible.
"""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.jit import kernel, shared_kernel
from radflow_ros.motion.camera import Array
from radflow_ros.motion.samples import Samples, median, solve
from radflow_ros.simd import load_quad, quad, total

F = np.float32
_COARSE = 40  # headings over the half sphere, about 0.4 rad apart
_RINGS = 5  # of six headings about the best so far, each half as wide as the last
_APART = math.cos(0.5)  # A plane gives two headings that fit equally well, so a second, this far off, is refined too.
_OUTLIER = 2.5  # in deviations


def _half_sphere(count: int) -> Array:
    z, turn = (np.arange(count) + 0.5) / count, np.arange(count) * math.pi * (3 - math.sqrt(5))
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z])


_HEADINGS = _half_sphere(_COARSE)


def rotation_with_translation(samples: Samples, guess: Array, noise: float) -> tuple[Array, Array, float]:
    """Mean and covariance of the possible rotations, and the deviation, in sigmas, that the best heading leaves.

    `guess` is the fit without translation, and `noise` the deviation that it leaves.
    """
    left = samples.flow - samples.design[:, :, :3] @ guess
    columns = np.array([*samples.points.T, *left.T, 1 / samples.sigma], F)[:, : len(samples) // 4 * 4].copy()
    # Translation is unlikely to give much more flow than there is. That bounds what a narrow view cannot tell.
    reach = math.sqrt(np.square(samples.flow).sum() / len(samples)) + float(samples.sigma.min())
    steps, normals, misfits, noise = _search(columns, _HEADINGS, noise, 1 / reach**2, samples.independent)
    weights = np.exp(misfits.min() - misfits)
    weights /= weights.sum()
    mean = weights @ steps
    _, within = cv2.invert((weights @ normals.reshape(-1, 9)).reshape(3, 3))  # NumPy's is far slower.
    return guess + mean, within + (weights * (steps - mean).T) @ (steps - mean), noise


@kernel
def _search(columns: NDArray[F], coarse: Array, noise: float, prior: float, independent: float) -> tuple:
    """The samples come in fours."""
    count, tries = columns.shape[1], _COARSE + 2 * 6 * _RINGS
    headings, steps, normals = np.empty((tries, 3)), np.zeros((tries, 3)), np.empty((tries, 3, 3))
    errors, misfits, rows = np.empty((tries, count), F), np.empty(tries), np.empty((8, count), F)
    damping = prior * count / independent
    for k in range(_COARSE):
        _copy(coarse[k], headings[k])
        _project(columns, headings[k], rows)
        _fit(rows, noise, damping, steps[k], normals[k], errors[k])
        misfits[k] = _misfit(errors[k], noise)
    least = 1e30
    for first in range(_COARSE, tries, 6 * _RINGS):
        best = _refine(columns, damping, int(misfits[:_COARSE].argmin()), first, headings, steps, normals, errors)
        least = min(least, _deviation(errors[best]))
        for k in range(_COARSE):
            if abs((headings[k] * headings[best]).sum()) > _APART:
                misfits[k] = 1e30
    for k in range(tries):
        misfits[k] = _misfit(errors[k], least) * independent / count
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
    rows = np.empty((8, columns.shape[1]), F)
    for ring in range(_RINGS):
        centre, noise = best, _deviation(errors[best])
        lowest = _misfit(errors[centre], noise)
        for place in range(6):
            k = first + 6 * ring + place
            _copy(_beside(headings[centre], 0.24 / 2**ring, (place + ring / 2) / 6), headings[k])
            _copy(steps[centre], steps[k])
            _project(columns, headings[k], rows)
            _fit(rows, noise, damping, steps[k], normals[k], errors[k])
            misfit = _misfit(errors[k], noise)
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


@shared_kernel
def _project(columns: NDArray[F], heading: Array, rows: NDArray[F]) -> None:
    """Rotation's three columns and the flow, in sigmas: across each line through the heading, then along it."""
    hx, hy, hz = F(heading[0]), F(heading[1]), F(heading[2])
    xs, ys, us, vs, inverse_sigma = columns[0], columns[1], columns[2], columns[3], columns[4]
    for part in range(2):
        first, second, third, flow = rows[4 * part], rows[4 * part + 1], rows[4 * part + 2], rows[4 * part + 3]
        for i in range(len(xs)):
            x, y = xs[i], ys[i]
            dx, dy = x * hz - hx, y * hz - hy
            scale = inverse_sigma[i] / np.sqrt(dx * dx + dy * dy + F(1e-9))
            a, b = (dx * scale, dy * scale) if part else (-dy * scale, dx * scale)
            first[i], second[i] = a * x * y + b * (F(1) + y * y), -a * (F(1) + x * x) - b * x * y
            third[i], flow[i] = a * y - b * x, a * us[i] + b * vs[i]


@shared_kernel
def _fit(rows: NDArray[F], noise: float, prior: float, step: Array, normal: Array, errors: NDArray[F]) -> None:
    """Improve `step`, the change of rotation. Fill in its normal matrix and each sample's squared error."""
    first, second, third, flow = rows[0], rows[1], rows[2], rows[3]
    wx, wy, wz = F(step[0]), F(step[1]), F(step[2])
    for width in (3.0, 1.0, 0.6):
        softness = F(1 / (width * _OUTLIER * noise) ** 2)
        xx = xy = xz = yy = yz = zz = px = py = pz = quad(0, 0, 0, 0)
        for i in range(0, len(flow), 4):
            a, b, c, seen = load_quad(first, i), load_quad(second, i), load_quad(third, i), load_quad(flow, i)
            error = seen - a * wx - b * wy - c * wz
            weight = F(1) / (F(1) + softness * error * error)
            wa, wb, wc = weight * weight * a, weight * weight * b, weight * weight * c
            xx, xy, xz, yy, yz, zz = xx + wa * a, xy + wa * b, xz + wa * c, yy + wb * b, yz + wb * c, zz + wc * c
            px, py, pz = px + wa * seen, py + wb * seen, pz + wc * seen
        normal[0, 0], normal[1, 1], normal[2, 2] = total(xx), total(yy), total(zz)
        normal[0, 1], normal[0, 2], normal[1, 2] = normal[1, 0], normal[2, 0], normal[2, 1] = (
            total(xy),
            total(xz),
            total(yz),
        )
        damped = normal.copy()
        for axis in range(3):
            damped[axis, axis] += prior * noise**2
        answer = solve(damped, np.array([np.float64(total(px)), np.float64(total(py)), np.float64(total(pz))]))
        wx, wy, wz = F(answer[0]), F(answer[1]), F(answer[2])
    step[0], step[1], step[2] = wx, wy, wz
    # Depths share one sign. That rules out the mirror solution which every plane has.
    along = rows[7] - rows[4] * wx - rows[5] * wy - rows[6] * wz
    sign = F(1) if 2 * (along > 0).sum() >= len(along) else F(-1)
    for i in range(len(flow)):
        error, behind = flow[i] - first[i] * wx - second[i] * wy - third[i] * wz, min(sign * along[i] + F(0.5), F(0))
        errors[i] = error * error + behind * behind


@shared_kernel
def _misfit(errors: NDArray[F], noise: float) -> float:
    """Negative log likelihood, in which an outlier costs only so much."""
    softness, cost = F(1 / (_OUTLIER * noise) ** 2), quad(0, 0, 0, 0)
    for i in range(0, len(errors), 4):
        cost = cost + load_quad(errors, i) / (1 + softness * load_quad(errors, i))
    return float(total(cost)) / (2 * noise**2)
