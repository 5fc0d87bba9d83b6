"""A track's template, and Lucas-Kanade alignment to it. Lengths are in pixels of the sharp image.

Events show only the gradient along the motion, so a corner patches different each time the motion turns. A template
therefore holds both components of the gradient, fitted to all its patches so far, and predicts the patch from them.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from radflow_ros.kernels.jit import kernel, shared_kernel
from radflow_ros.kernels.vectors import load_quad, quad, total
from radflow_ros.odometry.tracking.sharp_image import Image, read_patch

F = np.float32

SIDE = 13  # samples
_PITCH = 1.5
_RADIUS = _PITCH * (SIDE // 2)
_OFFSETS = ((np.indices((SIDE, SIDE))[::-1].reshape(2, -1) - SIDE // 2) * _PITCH).astype(F)
_WEIGHTS = np.exp(-np.square(_OFFSETS).sum(axis=0) / F(2 * 6**2)) * (np.abs(_OFFSETS).max(axis=0) < _RADIUS)

_KEPT = 0.98  # The weight that a template's earlier patches keep at each match.
_FLOW_WEIGHT = 0.05  # of the flow's prediction, against the patch's. It keeps a track from sliding along an edge.
_CORNER = 0.18  # The least ratio of the eigenvalues of a new patch's structure tensor.

TEMPLATE = np.dtype(
    [
        ("warp", np.complex128),  # the patch's scale and rotation since the track began
        ("shear", np.complex128),  # An offset z in the template lies at warp · z + shear · conj(z) in the image.
        ("motions", np.float64, 3),  # sums of the motion's xx, xy and yy, in the patch's frame
        ("patches", np.float32, (2, SIDE * SIDE)),  # sums of the patch times the motion's x and y
    ],
    align=True,
)


def deform(templates: NDArray, rows: NDArray[np.int64], warp_step: NDArray, shear_step: NDArray) -> None:
    """Carry those templates along with the flow's gradient. Without the shear, tracks on a road fall behind."""
    warp, shear = templates["warp"][rows], templates["shear"][rows]
    templates["warp"][rows] = np.exp(warp_step) * (warp + shear_step * shear.conj())
    templates["shear"][rows] = np.exp(warp_step) * (shear + shear_step * warp.conj())


@kernel
def begin(image: Image, points: NDArray, motions: NDArray, templates: NDArray) -> NDArray[np.bool_]:
    """Fill empty templates, and say which points are corners. `motions` is how far each moved within the image."""
    corner = np.empty(len(points), np.bool_)
    patch, gradient = np.empty(SIDE * SIDE, F), np.zeros((2, SIDE * SIDE), F)
    for i in range(len(points)):
        templates[i].warp = 1
        read_patch(image, complex(points[i, 0], points[i, 1]), templates[i].warp, templates[i].shear, _OFFSETS, patch)
        xx, xy, yy = _gradient(patch, gradient)
        mean, gap = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
        corner[i] = mean - gap > _CORNER * (mean + gap)
        _learn(templates[i].motions, templates[i].patches, complex(motions[i, 0], motions[i, 1]), patch)
    return corner


@kernel
def align(image: Image, points: NDArray, motions: NDArray, templates: NDArray, least: float) -> NDArray[np.float64]:
    """Each patch's correlation with its template. Where that reaches `least`, it updates the point and the template."""
    correlation = np.zeros(len(points))
    patch, predicted, gradient = np.empty(SIDE * SIDE, F), np.empty(SIDE * SIDE, F), np.zeros((2, SIDE * SIDE), F)
    for i in range(len(points)):
        template, start = templates[i], complex(points[i, 0], points[i, 1])
        warp, shear, motion = template.warp, template.shear, complex(motions[i, 0], motions[i, 1])
        motion = (warp.conjugate() * motion - shear * motion.conjugate()) / (abs(warp) ** 2 - abs(shear) ** 2)
        _predict(template.motions, template.patches, motion, predicted)
        xx, xy, yy = _gradient(predicted, gradient)
        prior, energy, moved = _FLOW_WEIGHT * (xx + yy) / 2 + 1e-12, _dot(predicted, predicted), 0j
        xx, yy = xx + prior, yy + prior
        own_x, own_y = _dot(predicted, gradient[0]), _dot(predicted, gradient[1])
        for _ in range(6):
            read_patch(image, start + warp * moved + shear * moved.conjugate(), warp, shear, _OFFSETS, patch)
            gain = math.sqrt(energy / (_dot(patch, patch) + 1e-12))
            correlation[i] = gain * _dot(patch, predicted) / (energy + 1e-12)
            gain /= max(correlation[i], 0.7)
            pull_x = own_x - gain * _dot(patch, gradient[0]) - prior * moved.real
            pull_y = own_y - gain * _dot(patch, gradient[1]) - prior * moved.imag
            step = complex(yy * pull_x - xy * pull_y, xx * pull_y - xy * pull_x) / (xx * yy - xy * xy)
            moved += step
            if abs(step) < 0.05:
                break
        if correlation[i] >= least:
            at = start + warp * moved + shear * moved.conjugate()
            points[i, 0], points[i, 1] = at.real, at.imag
            _learn(template.motions, template.patches, motion, patch)
    return correlation


@shared_kernel
def _dot(first: Image, second: Image) -> float:
    products = quad(0, 0, 0, 0)
    for i in range(SIDE, SIDE * SIDE - SIDE, 4):  # The first and last rows have no weight.
        products = products + load_quad(_WEIGHTS, i) * load_quad(first, i) * load_quad(second, i)
    return float(np.float64(total(products)))


@shared_kernel
def _gradient(patch: Image, gradient: Image) -> tuple[float, float, float]:
    """Fill in the gradient, which is right wherever the weights are not zero, and return its second moments."""
    for i in range(SIDE, SIDE * SIDE - SIDE):
        gradient[0, i] = (patch[i + 1] - patch[i - 1]) * F(0.6 / _PITCH)
        gradient[1, i] = (patch[i + SIDE] - patch[i - SIDE]) * F(0.6 / _PITCH)
    return _dot(gradient[0], gradient[0]), _dot(gradient[0], gradient[1]), _dot(gradient[1], gradient[1])


@shared_kernel
def _predict(motions: NDArray, patches: Image, motion: complex, predicted: Image) -> None:
    ridge = 0.02 * (motions[0] + motions[2])
    xx, xy, yy = motions[0] + ridge, motions[1], motions[2] + ridge
    scale = 1 / (xx * yy - xy * xy + 1e-12)
    across, down = F(scale * (yy * motion.real - xy * motion.imag)), F(scale * (xx * motion.imag - xy * motion.real))
    for i in range(SIDE * SIDE):
        predicted[i] = across * patches[0, i] + down * patches[1, i]


@shared_kernel
def _learn(motions: NDArray, patches: Image, motion: complex, patch: Image) -> None:
    motions[0] = _KEPT * motions[0] + motion.real * motion.real
    motions[1] = _KEPT * motions[1] + motion.real * motion.imag
    motions[2] = _KEPT * motions[2] + motion.imag * motion.imag
    for i in range(SIDE * SIDE):
        patches[0, i] = F(_KEPT) * patches[0, i] + F(motion.real) * patch[i]
        patches[1, i] = F(_KEPT) * patches[1, i] + F(motion.imag) * patch[i]
