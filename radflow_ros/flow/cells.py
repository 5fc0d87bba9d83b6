"""Small steps on a field of cells. Most are kernels, since on so few cells NumPy's overhead would dominate."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow.grid import Floats
from radflow_ros.jit import kernel

F = np.float32


def resized(field: Floats, shape: tuple[int, ...]) -> Floats:
    """Each channel, bilinearly, to (rows, columns). It is the field itself if that has the shape."""
    return field if field.shape[1:] == shape else np.array([cv2.resize(part, shape[::-1]) for part in field])


@kernel
def weighted_quantile(values: Floats, weight: NDArray[np.int32], share: float) -> float:
    """Of values that are not negative. By bisection, from above, to a millionth of the largest."""
    flat, counts = values.reshape(-1), weight.reshape(-1)
    low, high, wanted = F(0), flat.max(), share * counts.sum()
    for _ in range(20):
        middle, below = (low + high) / F(2), np.int32(0)
        for i in range(len(flat)):
            below = np.int32(below + counts[i] * (flat[i] <= middle))
        low, high = (middle, high) if below < wanted else (low, middle)
    return float(high)


@kernel
def moved_along(field: Floats, way: Floats) -> Floats:
    """`way` is in the sensor's sides, and is that by which each cell was reached. The border is repeated."""
    channels, rows, columns = field.shape
    moved = np.empty_like(field)
    for row in range(rows):
        for column in range(columns):
            x = min(max(F(column) - way[0, row, column] * F(columns), F(0)), F(columns - 1))
            y = min(max(F(row) - way[1, row, column] * F(rows), F(0)), F(rows - 1))
            left, top = min(np.uint32(x), np.uint32(columns - 2)), min(np.uint32(y), np.uint32(rows - 2))
            right, bottom, across, down = left + np.uint32(1), top + np.uint32(1), x - F(left), y - F(top)
            for k in range(channels):
                upper = field[k, top, left] + across * (field[k, top, right] - field[k, top, left])
                lower = field[k, bottom, left] + across * (field[k, bottom, right] - field[k, bottom, left])
                moved[k, row, column] = upper + down * (lower - upper)
    return moved
