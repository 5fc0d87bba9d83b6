"""A network's outputs, and small steps on such fields. A field is (channels, rows, columns) and covers the sensor."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events, Size
from radflow_ros.flow.grid import Floats
from radflow_ros.kernels.jit import kernel


class Fields(NamedTuple):
    """`model/file.py` gives their meaning and units."""

    motion: Floats
    flow: Floats
    sigma: Floats
    confidence: Floats


def resized(field: NDArray, shape: tuple[int, ...]) -> Floats:
    """Bilinear resize to (rows, columns). A field that already has that shape is not copied."""
    if field.shape[1:] == shape:
        return field
    result = np.empty((len(field), *shape), field.dtype)
    for part, target in zip(field, result, strict=True):
        cv2.resize(part, shape[::-1], target)
    return result


def widely_blurred(field: Floats, sigma: float) -> Floats:
    """Pooled to 8×10 cells, then blurred by a Gaussian of `sigma` cells."""
    return _wide_blur(field.shape[1], 8, sigma) @ field @ _wide_blur(field.shape[2], 10, sigma).T


@cache
def _wide_blur(cells: int, pooled: int, sigma: float) -> Floats:
    """The pooling and the blur along one axis, as a matrix."""
    means = cv2.resize(np.eye(cells, dtype=np.float32), (cells, pooled), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.GaussianBlur(means, (1, 0), sigma), np.float32)


def magnitude(field: Floats, extent: Floats) -> Floats:
    """The length in r_max of vectors whose x and y are in sensor widths and heights."""
    x, y = field[0] * extent[0], field[1] * extent[1]
    return np.sqrt(x * x + y * y)


def advected(field: Floats, motion: Floats) -> Floats:
    """The field, moved along with the scene. `motion` is the displacement that ends at each cell."""
    rows, columns = field.shape[1:]
    y, x = np.arange(rows, dtype=np.float32)[:, None], np.arange(columns, dtype=np.float32)
    places = x - motion[0] * np.float32(columns), y - motion[1] * np.float32(rows)
    return np.array([cv2.remap(part, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for part in field])


def quantiles(values: NDArray, counts: NDArray[np.intp], levels: tuple[float, ...]) -> list[float]:
    """Quantiles of a field over events. `counts` is the number of events in each cell."""
    cells = np.flatnonzero(counts > 0)
    cells = cells[:: max(len(cells) // 500, 1)]  # A sample of the cells is enough, and much quicker.
    cells = cells[values.ravel()[cells].argsort()]
    ranks = counts.ravel()[cells].cumsum()
    return [values.item(cells[ranks.searchsorted(math.ceil(level * ranks[-1]))]) for level in levels]


def event_counts(events: Events, size: Size, shape: tuple[int, ...]) -> NDArray[np.intp]:
    """The number of events in each cell of a field of (rows, columns)."""
    counts = np.zeros(shape, np.intp)
    _count(events.x, events.y, _cell_of_pixel(size[0], shape[1]), _cell_of_pixel(size[1], shape[0]), counts)
    return counts


@cache
def _cell_of_pixel(pixels: int, cells: int) -> NDArray[np.uint32]:
    return ((2 * np.arange(pixels) + 1) * cells // (2 * pixels)).astype(np.uint32)


@kernel
def _count(x: NDArray, y: NDArray, columns: NDArray, rows: NDArray, counts: NDArray) -> None:
    for i in range(len(x)):
        counts[rows[np.uint16(y[i])], columns[np.uint16(x[i])]] += 1
