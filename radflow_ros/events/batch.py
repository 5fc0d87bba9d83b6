"""A batch of events, and the size of the sensor that it came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from radflow_ros.errors import RadflowError

Size = tuple[int, int]
"""(width, height) in pixels."""

MAX_SIDE = 4096
NS_PER_S = 1_000_000_000


def checked_size(size: Sequence[int]) -> Size:
    """Refuse a sensor size before anything is allocated for it."""
    width, height = (int(side) for side in size)
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise RadflowError(f"a sensor of {width}x{height} pixels is not supported: each side must be 1 to {MAX_SIDE}")
    return width, height


@dataclass(eq=False)
class Events:
    """Equally long, contiguous arrays. Pixel (0, 0) is top left. `Events.of` converts from other types."""

    t: NDArray[np.int64]  # ns, on the source's clock
    x: NDArray[np.int16]  # pixels, rightwards
    y: NDArray[np.int16]  # pixels, downwards
    p: NDArray[np.int8]  # 1 = ON (brighter), 0 = OFF

    @classmethod
    def of(cls, t: ArrayLike, x: ArrayLike, y: ArrayLike, p: ArrayLike) -> Events:
        """Copy from arrays of any type: `t` in integer ns, and ON where `p` > 0."""
        t, x, y, p = (np.asarray(column) for column in (t, x, y, p))
        if t.ndim != 1 or not t.shape == x.shape == y.shape == p.shape:
            raise RadflowError("t, x, y and p must be one-dimensional and equally long")
        if t.size and t.dtype.kind not in "iu":
            raise RadflowError(f"t must be integer nanoseconds, not {t.dtype}: scale and round it first")
        return cls(t.astype(np.int64), _coordinate(x), _coordinate(y), (p > 0).astype(np.int8))

    @classmethod
    def empty(cls) -> Events:
        return cls(np.empty(0, np.int64), np.empty(0, np.int16), np.empty(0, np.int16), np.empty(0, np.int8))

    @classmethod
    def joined(cls, batches: Sequence[Events]) -> Events:
        if not batches:
            return cls.empty()
        return cls(*(np.concatenate([getattr(batch, name) for batch in batches]) for name in "txyp"))

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice | NDArray[np.integer] | NDArray[np.bool_]) -> Events:
        return Events(self.t[rows], self.x[rows], self.y[rows], self.p[rows])


def _coordinate(values: NDArray[np.generic]) -> NDArray[np.int16]:
    """What int16 cannot hold becomes -1, outside every sensor, so that it is dropped and never wraps."""
    if values.dtype == np.int16:
        return values.astype(np.int16)
    wide = np.rint(values.astype(np.float64)) if values.dtype.kind == "f" else values.astype(np.int64)
    return np.where((wide >= 0) & (wide <= np.iinfo(np.int16).max), wide, -1).astype(np.int16)
