"""The rotation that fits the flow best if the camera moves towards one given heading, and how well it fits."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from radflow_ros.kernels.jit import kernel, shared_kernel
from radflow_ros.kernels.vectors import LANES, load, load_quad, quad, total, uniform
from radflow_ros.odometry.camera import Array

F = np.float32
_OUTLIER = 2.5  # in deviations


@kernel
def empty_rows(count: int) -> NDArray[F]:
    """For `project`, with zeros to fill the last vector."""
    return np.zeros((8, count + -count % LANES), F)


@shared_kernel
def project(columns: NDArray[F], heading: Array, rows: NDArray[F]) -> None:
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
def fit_rotation(rows: NDArray[F], noise: float, prior: float, step: Array, normal: Array, errors: NDArray[F]) -> None:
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
def misfit_of(errors: NDArray[F], noise: float) -> float:
    """Negative log likelihood, in which an outlier costs only so much."""
    softness, cost = F(1 / (_OUTLIER * noise) ** 2), quad(0, 0, 0, 0)
    for i in range(0, len(errors), 4):
        cost = cost + load_quad(errors, i) / (1 + softness * load_quad(errors, i))
    return float(total(cost)) / (2 * noise**2)
