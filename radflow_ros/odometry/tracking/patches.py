"""A track's memory of what it looks like, and alignment to it. Lengths are in pixels of the sharp image.

Events show only the gradient along the motion, so a corner looks different each time the motion turns. A track
therefore fits both components of the gradient to all that it has seen, and predicts its look from those.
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

_KEPT = 0.98  # of the memory, at each alignment
_TRUST_IN_FLOW = 0.05  # Against the patch. It holds a track where only a straight edge is left to see.
_CORNER = 0.18  # The least ratio of a new patch's weakest to its strongest direction.

MEMORY = np.dtype(
    [
        ("warp", np.complex128),  # the patch's growth and turn since the track began
        ("motions", np.float64, 3),  # sums of the motion's xx, xy and yy, in the patch's frame
        ("looks", np.float32, (2, SIDE * SIDE)),  # sums of the patch times the motion's x and y
    ],
    align=True,
)


@kernel
def begin(image: Image, points: NDArray, motions: NDArray, memories: NDArray) -> NDArray[np.bool_]:
    """Fill empty memories, and say which points are corners. `motions` is how far each moved within the image."""
    corner = np.empty(len(points), np.bool_)
    patch, slopes = np.empty(SIDE * SIDE, F), np.zeros((2, SIDE * SIDE), F)
    for i in range(len(points)):
        memories[i].warp = 1
        read_patch(image, complex(points[i, 0], points[i, 1]), memories[i].warp, _OFFSETS, patch)
        xx, xy, yy = _slopes(patch, slopes)
        mean, gap = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
        corner[i] = mean - gap > _CORNER * (mean + gap)
        _remember(memories[i].motions, memories[i].looks, complex(motions[i, 0], motions[i, 1]), patch)
    return corner


@kernel
def align(image: Image, points: NDArray, motions: NDArray, memories: NDArray, least: float) -> NDArray[np.float64]:
    """Each patch's correlation with its memory. Where that reaches `least`, the point moves and the memory learns."""
    likeness = np.zeros(len(points))
    patch, look, slopes = np.empty(SIDE * SIDE, F), np.empty(SIDE * SIDE, F), np.zeros((2, SIDE * SIDE), F)
    for i in range(len(points)):
        memory, start = memories[i], complex(points[i, 0], points[i, 1])
        motion = complex(motions[i, 0], motions[i, 1]) / memory.warp
        _expect(memory.motions, memory.looks, motion, look)
        xx, xy, yy = _slopes(look, slopes)
        prior, energy, moved = _TRUST_IN_FLOW * (xx + yy) / 2 + 1e-12, _dot(look, look), 0j
        xx, yy = xx + prior, yy + prior
        own_x, own_y = _dot(look, slopes[0]), _dot(look, slopes[1])
        for _ in range(6):
            read_patch(image, start + memory.warp * moved, memory.warp, _OFFSETS, patch)
            gain = math.sqrt(energy / (_dot(patch, patch) + 1e-12))
            likeness[i] = gain * _dot(patch, look) / (energy + 1e-12)
            gain /= max(likeness[i], 0.7)
            pull_x = own_x - gain * _dot(patch, slopes[0]) - prior * moved.real
            pull_y = own_y - gain * _dot(patch, slopes[1]) - prior * moved.imag
            step = complex(yy * pull_x - xy * pull_y, xx * pull_y - xy * pull_x) / (xx * yy - xy * xy)
            moved += step
            if abs(step) < 0.05:
                break
        if likeness[i] >= least:
            at = start + memory.warp * moved
            points[i, 0], points[i, 1] = at.real, at.imag
            _remember(memory.motions, memory.looks, motion, patch)
    return likeness


@shared_kernel
def _dot(first: Image, second: Image) -> float:
    products = quad(0, 0, 0, 0)
    for i in range(SIDE, SIDE * SIDE - SIDE, 4):  # The first and last rows have no weight.
        products = products + load_quad(_WEIGHTS, i) * load_quad(first, i) * load_quad(second, i)
    return float(np.float64(total(products)))


@shared_kernel
def _slopes(patch: Image, slopes: Image) -> tuple[float, float, float]:
    """Fill in the gradient, which is right wherever the weights are not zero, and return its second moments."""
    for i in range(SIDE, SIDE * SIDE - SIDE):
        slopes[0, i] = (patch[i + 1] - patch[i - 1]) * F(0.6 / _PITCH)
        slopes[1, i] = (patch[i + SIDE] - patch[i - SIDE]) * F(0.6 / _PITCH)
    return _dot(slopes[0], slopes[0]), _dot(slopes[0], slopes[1]), _dot(slopes[1], slopes[1])


@shared_kernel
def _expect(motions: NDArray, looks: Image, motion: complex, look: Image) -> None:
    ridge = 0.02 * (motions[0] + motions[2])
    xx, xy, yy = motions[0] + ridge, motions[1], motions[2] + ridge
    scale = 1 / (xx * yy - xy * xy + 1e-12)
    across, down = F(scale * (yy * motion.real - xy * motion.imag)), F(scale * (xx * motion.imag - xy * motion.real))
    for i in range(SIDE * SIDE):
        look[i] = across * looks[0, i] + down * looks[1, i]


@shared_kernel
def _remember(motions: NDArray, looks: Image, motion: complex, patch: Image) -> None:
    motions[0] = _KEPT * motions[0] + motion.real * motion.real
    motions[1] = _KEPT * motions[1] + motion.real * motion.imag
    motions[2] = _KEPT * motions[2] + motion.imag * motion.imag
    for i in range(SIDE * SIDE):
        looks[0, i] = F(_KEPT) * looks[0, i] + F(motion.real) * patch[i]
        looks[1, i] = F(_KEPT) * looks[1, i] + F(motion.imag) * patch[i]
