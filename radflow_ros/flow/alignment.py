"""How well a motion lines the events up, whatever the network says.

The window's older and newer half are each warped into an image. Edges that follow the motion are in both images, while
noise is in only one. So the products of their gradients give a structure tensor that is free of noise.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow.grid import PITCH, Floats, r_max
from radflow_ros.flow.window import Window
from radflow_ros.kernels.jit import helper, kernel

F, U = np.float32, np.uint32
MAX_EVENTS = 32_000  # More would cost time, and tell little more.
BLOCK = 256  # events
CELL = 4  # A cell's side, in pixels of the warped images. Those pixels are about PITCH wide.
ENERGY_FLOOR = 0.02  # About twenty events in nine cells. It damps the correlation of fewer, which may be chance.


class Alignment(NamedTuple):
    """How well a motion aligns the window's two halves, in square cells."""

    tensor: Floats  # the structure tensor: xx, xy and yy
    correlation: Floats  # of the two halves: near 1 where the motion is right, and near 0 for noise
    gain: Floats  # that correlation, minus the correlation at zero motion


def alignment(window: Window, motion: Floats) -> Alignment:
    events, pitch = window.events, max(round(PITCH * r_max(window.size)), 1)
    columns, rows = (-(-side // (pitch * CELL)) for side in window.size)
    images = np.zeros((4, CELL * rows + 2, CELL * columns + 2), F)
    step, size = max(len(events) / MAX_EVENTS, 1.0), np.array(window.size, F)
    _splat(events.t, events.x, events.y, events.p, step, window.end_ns, window.span_ns, motion, size, pitch, images)
    products = np.zeros((5, rows, columns), F)
    _pool_gradient_products(images, products)
    warped, still, energy = (cv2.blur(each, (3, 3))[None] for each in (products[0] + products[2], *products[3:]))
    energy += F(ENERGY_FLOOR)
    return Alignment(products[:3], warped / energy, (warped - still) / energy)


@kernel
def _splat(
    t: NDArray, x: NDArray, y: NDArray, p: NDArray, step: float, end_ns: int, span_ns: int,
    motion: Floats, size: Floats, pitch: int, images: Floats,
) -> None:  # fmt: skip
    """Adds each event's polarity to its half's warped image (0 or 1), and to its unwarped one (2 or 3)."""
    (_, rows, columns), width, height, scale = motion.shape, size[0], size[1], F(1 / pitch)
    to_row, to_column, per_ns = F(rows) / height, F(columns) / width, F(1 / span_ns)
    left, top = (F(images.shape[2] - 1) - width * scale) / F(2), (F(images.shape[1] - 1) - height * scale) / F(2)
    total, corners = int(len(t) / step), np.empty(BLOCK, U)
    age, sign, x0, y0 = np.empty(BLOCK, F), np.empty(BLOCK, F), np.empty(BLOCK, F), np.empty(BLOCK, F)
    u, v, flat, stride = np.empty(BLOCK, F), np.empty(BLOCK, F), images.ravel(), U(images.shape[2])
    along_x, along_y = motion[0].ravel(), motion[1].ravel()
    for first in range(0, total, BLOCK):  # Separate loops over a block let the compiler vectorise the arithmetic.
        count = min(BLOCK, total - first)
        for i in range(count):
            k = U((first + i) * step)
            age[i], sign[i], x0[i], y0[i] = F(end_ns - t[k]) * per_ns, 2 * p[k] - 1, x[k] + F(0.5), y[k] + F(0.5)
            u[i], v[i] = x0[i], y0[i]
        for _ in range(2):  # Motion is stored at a path's end, which takes two fixed-point steps to find.
            for i in range(count):
                row = min(max(v[i] * to_row, F(0)), F(rows - 1))
                column = min(max(u[i] * to_column, F(0)), F(columns - 1))
                corners[i] = np.int32(row) * np.int32(columns) + np.int32(column)
            for i in range(count):
                u[i] = x0[i] + age[i] * width * along_x[corners[i]]
                v[i] = y0[i] + age[i] * height * along_y[corners[i]]
        for i in range(count):  # An event that leaves the image counts in neither.
            sign[i] = sign[i] if (u[i] >= 0) & (u[i] < width) & (v[i] >= 0) & (v[i] < height) else F(0)
        for image, across, down in ((0, u, v), (2, x0, y0)):
            for i in range(count):
                a, d = min(max(across[i], F(0)), width) * scale + left, min(max(down[i], F(0)), height) * scale + top
                plane = np.int32(image) + np.int32(age[i] < F(0.5))
                corners[i] = (plane * np.int32(images.shape[1]) + np.int32(d)) * np.int32(stride) + np.int32(a)
                across[i], down[i] = a - np.floor(a), sign[i] * (d - np.floor(d))
            for i in range(count):
                at, onward, lower, upper = np.uint64(corners[i]), across[i], down[i], sign[i] - down[i]
                flat[at] += upper - upper * onward
                flat[at + U(1)] += upper * onward
                flat[at + stride] += lower - lower * onward
                flat[at + stride + U(1)] += lower * onward


@kernel
def _pool_gradient_products(images: Floats, products: Floats) -> None:
    """Adds each cell's means: the warped halves' xx, xy and yy, the unwarped ones' trace, and the warped energy."""
    height, width = images.shape[1] - 2, images.shape[2] - 2
    gradients, sums = np.empty((4, 2, width), F), np.zeros((5, width), F)
    for row in range(height):
        # The margin holds stray weight, so the rows are mirrored at the border.
        above, below = abs(row - 1) + 1, height - abs(height - 2 - row)
        for k in range(4):
            _sobel(images[k, above], images[k, row + 1], images[k, below], gradients[k, 0], gradients[k, 1])
        for i in range(width):
            ax, ay, bx, by = gradients[0, 0, i], gradients[0, 1, i], gradients[1, 0, i], gradients[1, 1, i]
            sums[0, i] += ax * bx
            sums[1, i] += (ax * by + ay * bx) * F(0.5)
            sums[2, i] += ay * by
            sums[3, i] += gradients[2, 0, i] * gradients[3, 0, i] + gradients[2, 1, i] * gradients[3, 1, i]
            sums[4, i] += (ax * ax + ay * ay + bx * bx + by * by) * F(0.5)
        if row % CELL == CELL - 1:
            for k in range(5):
                for i in range(width):
                    products[k, row // CELL, i // CELL] += sums[k, i] * F(1 / (8 * CELL) ** 2)
                    sums[k, i] = 0


@helper
def _sobel(above: Floats, here: Floats, below: Floats, along_x: Floats, along_y: Floats) -> None:
    """Eight times the gradient of one row. The rows have a margin of one pixel."""
    for i in range(len(along_x)):
        along_x[i] = above[i + 2] - above[i] + F(2) * (here[i + 2] - here[i]) + below[i + 2] - below[i]
    for i in range(len(along_y)):
        along_y[i] = below[i] - above[i] + F(2) * (below[i + 1] - above[i + 1]) + below[i + 2] - above[i + 2]
    along_x[0] = along_x[-1] = 0
