"""Time moments to the pooled products that the network reads, on the CPU. Images are zero beyond their borders."""

from __future__ import annotations

import numpy as np

from radflow_ros.flow.grid import Floats
from radflow_ros.flow.lattice import DX, DY, FIELD, MEAN, MOMENTS, PRODUCTS, SCALES
from radflow_ros.jit import kernel, shared_kernel

F = np.float32


@kernel
def pooled_products(moments: Floats) -> Floats:
    """(SCALES, len(PRODUCTS), *FIELD)."""
    pooled = np.empty((SCALES, len(PRODUCTS), *FIELD), F)
    for scale in range(SCALES):
        _, rows, columns = moments.shape
        images = np.empty((MOMENTS + 2, rows, columns), F)
        for m in range(MOMENTS):
            _filter(moments[m], (F(0.25), F(0.5), F(0.25)), (F(0.25), F(0.5), F(0.25)), images[m])
        _filter(images[MEAN], (F(0), F(1), F(0)), (F(-0.5), F(0), F(0.5)), images[DX])
        _filter(images[MEAN], (F(-0.5), F(0), F(0.5)), (F(0), F(1), F(0)), images[DY])
        for i in range(len(PRODUCTS)):
            first, second = images[PRODUCTS[i, 0]].reshape(-1), images[PRODUCTS[i, 1]].reshape(-1)
            product = (first * second).reshape(rows, columns)
            while len(product) > FIELD[0]:
                product = _halved(product)
            _copy(product, pooled[scale, i])
        moments = np.empty((MOMENTS, rows // 2, columns // 2), F)
        for m in range(MOMENTS):
            _copy(_halved(images[m]), moments[m])
    return pooled


@kernel
def _copy(image: Floats, out: Floats) -> None:
    """Several times faster than numba's assignment to a slice."""
    source, target = image.reshape(-1), out.reshape(-1)
    for i in range(len(source)):
        target[i] = source[i]


@shared_kernel
def _filter(image: Floats, down: tuple[F, F, F], across: tuple[F, F, F], out: Floats) -> None:
    rows, columns = image.shape
    line = np.zeros(columns + 2, F)
    for row in range(rows):
        up, low = down[0] * F(row > 0), down[2] * F(row < rows - 1)
        above, here, below, target = image[max(row - 1, 0)], image[row], image[min(row + 1, rows - 1)], out[row]
        for i in range(columns):
            line[i + 1] = up * above[i] + down[1] * here[i] + low * below[i]
        for i in range(columns):
            target[i] = across[0] * line[i] + across[1] * line[i + 1] + across[2] * line[i + 2]


@shared_kernel
def _halved(image: Floats) -> Floats:
    """Weights of 1, 3, 3, 1 along each axis."""
    rows, columns = image.shape
    half = np.empty((rows // 2, columns // 2), F)
    line = np.zeros(columns + 2, F)
    for row in range(rows // 2):
        up, low = F(row > 0), F(2 * row + 2 < rows)
        above, below = image[max(2 * row - 1, 0)], image[min(2 * row + 2, rows - 1)]
        first, second, target = image[2 * row], image[2 * row + 1], half[row]
        for i in range(columns):
            line[i + 1] = up * above[i] + F(3) * (first[i] + second[i]) + low * below[i]
        for i in range(columns // 2):
            target[i] = (line[2 * i] + F(3) * (line[2 * i + 1] + line[2 * i + 2]) + line[2 * i + 3]) * F(1 / 64)
    return half
