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
from radflow_ros.motion.samples import Samples, median
from radflow_ros.simd import LANES, load, load_quad, quad, total, uniform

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
    errors, misfits, rows = np.empty((tries, count), F), np.empty(tries), _rows(count)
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
    rows = _rows(columns.shape[1])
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
def _rows(count: int) -> NDArray[F]:
    """For `_project`, with zeros to fill the last vector."""
    return np.zeros((8, count + -count % LANES), F)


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
        xx = xy = xz = yy = yz = zz = px = py = pz = uniform(0)
        for i in range(0, len(flow), LANES):
            a, b, c, seen = load(first, i), load(second, i), load(third, i), load(flow, i)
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
        wx, wy, wz = _solved(normal, prior * noise**2, total(px), total(py), total(pz))
    step[0], step[1], step[2] = wx, wy, wz
    # Depths share one sign. That rules out the mirror solution which every plane has.
    along, ahead = errors, 0
    for i in range(len(errors)):
        along[i] = rows[7, i] - rows[4, i] * wx - rows[5, i] * wy - rows[6, i] * wz
        ahead += along[i] > 0
    sign = F(1) if 2 * ahead >= len(along) else F(-1)
    for i in range(len(errors)):
        error, behind = flow[i] - first[i] * wx - second[i] * wy - third[i] * wz, min(sign * along[i] + F(0.5), F(0))
        errors[i] = error * error + behind * behind


@shared_kernel
def _solved(normal: Array, damping: float, x: float, y: float, z: float) -> tuple[F, F, F]:
    """By cofactors: it runs 300 times an estimate, and `solve` spends most of its time on making arrays."""
    damping += 1e-9 * (normal[0, 0] + normal[1, 1] + normal[2, 2]) + 1e-12
    xx, yy, zz = normal[0, 0] + damping, normal[1, 1] + damping, normal[2, 2] + damping
    xy, xz, yz = normal[0, 1], normal[0, 2], normal[1, 2]
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    scale = 1 / (xx * a + xy * b + xz * c)
    return F(scale * (a * x + b * y + c * z)), F(scale * (b * x + d * y + e * z)), F(scale * (c * x + e * y + f * z))


@shared_kernel
def _misfit(errors: NDArray[F], noise: float) -> float:
    """Negative log likelihood, in which an outlier costs only so much."""
    softness, cost = F(1 / (_OUTLIER * noise) ** 2), quad(0, 0, 0, 0)
    for i in range(0, len(errors), 4):
        cost = cost + load_quad(errors, i) / (1 + softness * load_quad(errors, i))
    return float(total(cost)) / (2 * noise**2)
