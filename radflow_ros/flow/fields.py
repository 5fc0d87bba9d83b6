"""A network's outputs, and small steps on such fields. A field is (channels, rows, columns) and covers the sensor."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events, Size
from radflow_ros.flow.grid import Floats


class Fields(NamedTuple):
    """`model_file.py` gives their meaning and units."""

    motion: Floats
    flow: Floats
    sigma: Floats
    confidence: Floats


def resized(field: NDArray, shape: tuple[int, ...]) -> Floats:
    """Bilinearly, to (rows, columns). It is the field itself if that has the shape."""
    return field if field.shape[1:] == shape else np.array([cv2.resize(part, shape[::-1]) for part in field])


def widely_blurred(field: Floats, sigma: float) -> Floats:
    """On 8×10 cells, with a Gaussian of `sigma` of them."""
    pooled = (cv2.resize(part, (10, 8), interpolation=cv2.INTER_AREA) for part in field)
    return np.array([cv2.GaussianBlur(part, (0, 0), sigma) for part in pooled])


def lengths(field: Floats, extent: Floats) -> Floats:
    """In r_max, of vectors in the sensor's sides."""
    return np.asarray(cv2.magnitude(field[0] * extent[0], field[1] * extent[1]), np.float32)


def advected(field: Floats, motion: Floats) -> Floats:
    """The field, moved along with the scene. `motion` is that by which each cell was reached."""
    rows, columns = field.shape[1:]
    y, x = np.indices((rows, columns), np.float32)
    places = x - motion[0] * np.float32(columns), y - motion[1] * np.float32(rows)
    return np.array([cv2.remap(part, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for part in field])


def quantiles(values: NDArray, weights: NDArray, shares: tuple[float, ...]) -> list[float]:
    step = max(np.count_nonzero(weights) // 500, 1)  # A sample is enough, and sorting takes long.
    cells = np.flatnonzero(weights)[::step]
    values, weights = values.ravel()[cells], weights.ravel()[cells]
    order = values.argsort()
    below = weights[order].cumsum()
    return values[order[below.searchsorted(np.multiply(shares, below[-1]))]].tolist()


def event_counts(events: Events, size: Size, shape: tuple[int, ...]) -> NDArray[np.intp]:
    """In each cell of a field of (rows, columns)."""
    rows, columns = ((2 * np.arange(n) + 1) * cells // (2 * n) for n, cells in zip(size[::-1], shape, strict=True))
    cells = (rows * shape[1]).take(events.y) + columns.take(events.x)
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
