"""Time moments to the pooled products that the network reads, on the CPU. Images are zero beyond their borders."""

from __future__ import annotations

import numpy as np

from radflow_ros.flow.grid import Floats
from radflow_ros.flow.lattice import DX, DY, MEAN, MOMENTS, PRODUCTS, SCALES
from radflow_ros.jit import kernel, shared_kernel

F = np.float32


@kernel
def pool_products(moments: Floats, pooled: Floats) -> None:
    """Fills the first planes of `pooled` with each scale's PRODUCTS."""
    product = np.empty(moments[0].size, F)
    for scale in range(SCALES):
        _, rows, columns = moments.shape
        images = np.empty((MOMENTS + 2, rows, columns), F)
        for m in range(MOMENTS):
            blur(moments[m], images[m])
        _filter(images[MEAN], (F(0), F(1), F(0)), (F(-0.5), F(0), F(0.5)), images[DX])
        _filter(images[MEAN], (F(-0.5), F(0), F(0.5)), (F(0), F(1), F(0)), images[DY])
        for i in range(len(PRODUCTS)):
            first, second = images[PRODUCTS[i, 0]].reshape(-1), images[PRODUCTS[i, 1]].reshape(-1)
            flat = product[: rows * columns]
            for j in range(len(flat)):
                flat[j] = first[j] * second[j]
            shrink(flat.reshape(rows, columns), pooled[scale * len(PRODUCTS) + i])
        moments = np.empty((MOMENTS, rows // 2, columns // 2), F)
        for m in range(MOMENTS if scale + 1 < SCALES else 0):
            shrink(images[m], moments[m])


@shared_kernel
def blur(image: Floats, out: Floats) -> None:
    _filter(image, (F(0.25), F(0.5), F(0.25)), (F(0.25), F(0.5), F(0.25)), out)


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
def shrink(image: Floats, out: Floats) -> None:
    """Halve it until it fits, with weights of 1, 3, 3, 1. Down comes first, since whole rows add up quickest."""
    while len(image) > len(out):
        rows, columns = image.shape
        half = np.empty((rows // 2, columns), F)
        for row in range(rows // 2):
            up, low = F(row > 0) / F(8), F(2 * row + 2 < rows) / F(8)
            above, below = image[max(2 * row - 1, 0)], image[min(2 * row + 2, rows - 1)]
            first, second, target = image[2 * row], image[2 * row + 1], half[row]
            for i in range(columns):
                target[i] = up * above[i] + F(3 / 8) * (first[i] + second[i]) + low * below[i]
        image = half
    line, columns = image.reshape(-1), image.shape[1]
    while len(line) > out.size:  # All rows as one, and then their ends again.
        narrow, columns = np.empty(len(line) // 2, F), columns // 2
        inner, rest = narrow[1:-1], line[1:]
        for i in range(len(inner)):
            inner[i] = (rest[2 * i] + rest[2 * i + 3]) * F(1 / 8) + (rest[2 * i + 1] + rest[2 * i + 2]) * F(3 / 8)
        for start in range(0, len(narrow), columns):
            a, z = 2 * start, 2 * (start + columns) - 1
            narrow[start] = (line[a] + line[a + 1]) * F(3 / 8) + line[a + 2] * F(1 / 8)
            narrow[start + columns - 1] = (line[z] + line[z - 1]) * F(3 / 8) + line[z - 2] * F(1 / 8)
        line = narrow
    flat = out.reshape(-1)
    for i in range(len(flat)):  # Several times faster than numba's assignment to a slice.
        flat[i] = line[i]
