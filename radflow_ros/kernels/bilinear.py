"""Bilinear reads of an image, a vector at a time."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from radflow_ros.kernels.jit import shared_kernel
from radflow_ros.kernels.vectors import Vector, load, multiply_add, pairs

F = np.float32
Floats = NDArray[np.float32]


@shared_kernel
def locate(
    x: Floats, y: Floats, scale: F, rows: int, columns: int, cells: NDArray[np.uint32], down: Floats, across: Floats
) -> None:
    """Fills `cells`, `down` and `across` for `bilinear`. Positions are clamped to the image."""
    last = np.uint32((rows - 1) * columns - 2)
    for i in range(len(x)):
        u, v = min(max(x[i] * scale, F(0)), F(columns - 1.001)), min(max(y[i] * scale, F(0)), F(rows - 1.001))
        left, top = np.floor(u), np.floor(v)
        across[i], down[i] = u - left, v - top
        cells[i] = min(np.uint32(np.int32(top * F(columns) + left)), last)  # In range even for NaN.


@shared_kernel
def bilinear(images: Floats, index: int, cells: NDArray[np.uint32], down: Floats, across: Floats, i: int) -> Vector:
    """One vector of samples of `images[index]`, at the positions from `i` on that `locate` filled in."""
    _, rows, columns = images.shape
    upper, upper_next = pairs(images, index * rows * columns, cells, i)
    lower, lower_next = pairs(images, (index * rows + 1) * columns, cells, i)
    above = multiply_add(load(across, i), upper_next - upper, upper)
    below = multiply_add(load(across, i), lower_next - lower, lower)
    return multiply_add(load(down, i), below - above, above)
