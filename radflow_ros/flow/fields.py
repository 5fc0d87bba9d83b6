"""A network's outputs, and small steps on such fields. A field is (channels, rows, columns) and covers the sensor."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events, Size
from radflow_ros.flow.grid import Floats


class Fields(NamedTuple):
    """`model/file.py` gives their meaning and units."""

    motion: Floats
    flow: Floats
    sigma: Floats
    confidence: Floats


def resized(field: NDArray, shape: tuple[int, ...]) -> Floats:
    """Bilinear resize to (rows, columns). A field that already has that shape is not copied."""
    return field if field.shape[1:] == shape else np.array([cv2.resize(part, shape[::-1]) for part in field])


def widely_blurred(field: Floats, sigma: float) -> Floats:
    """Pooled to 8×10 cells, then blurred by a Gaussian of `sigma` cells."""
    pooled = (cv2.resize(part, (10, 8), interpolation=cv2.INTER_AREA) for part in field)
    return np.array([cv2.GaussianBlur(part, (0, 0), sigma) for part in pooled])


def magnitude(field: Floats, extent: Floats) -> Floats:
    """The length in r_max of vectors whose x and y are in sensor widths and heights."""
    return np.asarray(cv2.magnitude(field[0] * extent[0], field[1] * extent[1]), np.float32)


def advected(field: Floats, motion: Floats) -> Floats:
    """The field, moved along with the scene. `motion` is the displacement that ends at each cell."""
    rows, columns = field.shape[1:]
    y, x = np.indices((rows, columns), np.float32)
    places = x - motion[0] * np.float32(columns), y - motion[1] * np.float32(rows)
    return np.array([cv2.remap(part, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for part in field])


def quantiles(values: NDArray, counts: NDArray[np.intp], levels: tuple[float, ...]) -> list[float]:
    """Quantiles of a field over events. `counts` is the number of events in each cell."""
    step = max(np.count_nonzero(counts) // 500, 1)  # A sample of the cells is enough, and much quicker.
    cells = np.flatnonzero(counts)[::step]
    return np.quantile(values.ravel()[cells].repeat(counts.ravel()[cells]), levels, method="inverted_cdf").tolist()


def event_counts(events: Events, size: Size, shape: tuple[int, ...]) -> NDArray[np.intp]:
    """The number of events in each cell of a field of (rows, columns)."""
    rows, columns = ((2 * np.arange(n) + 1) * cells // (2 * n) for n, cells in zip(size[::-1], shape, strict=True))
    cells = (rows * shape[1]).take(events.y) + columns.take(events.x)
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
