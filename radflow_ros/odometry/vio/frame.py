"""The tracks at one time, as the odometry keeps them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radflow_ros.odometry.camera import Array
from radflow_ros.odometry.vio.tuning import TUNING

Ids = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Frame(NamedTuple):
    t_ns: int  # on the IMU's clock
    ids: Ids = np.zeros(0, np.int64)  # (N,)
    points: Array = np.zeros((0, 2))  # (N, 2) undistorted and normalised
    weights: Array = np.zeros(0)  # (N,) above 0, and at most 1

    @classmethod
    def of(cls, t_ns: int, ids: Ids, points: Array) -> Frame:
        """Leaves out points that are not finite, and weighs the rest down where they crowd."""
        finite = np.isfinite(points.sum(axis=1))
        ids, points = ids[finite], points[finite]
        if not len(ids):
            return cls(t_ns)
        cells = np.floor(points * TUNING.cells / math.sqrt(area(points) + 1e-9)) @ [1, 1j]
        _, own, counts = np.unique(cells, return_inverse=True, return_counts=True)
        return cls(t_ns, ids, points, np.minimum(TUNING.tracks_per_cell / counts[own], 1.0))

    def only(self, rows: Mask) -> Frame:
        return Frame(self.t_ns, self.ids[rows], self.points[rows], self.weights[rows])

    def travel_since(self, earlier: Frame) -> Array:
        """(N,) in normalised units. NaN for a track that is new."""
        _, here, there = np.intersect1d(self.ids, earlier.ids, return_indices=True)
        travel = np.full(len(self.ids), np.nan)
        travel[here] = np.hypot(*(self.points[here] - earlier.points[there]).T)
        return travel


def area(points: Array) -> float:
    """Of a rectangle over which evenly spread points would scatter as much."""
    return 12 * float(points.std(axis=0).prod())


def track_table(frames: Sequence[Frame]) -> tuple[Ids, Array, Array]:
    """The tracks seen at least twice: their ids, points (frames, 2, tracks), and weights (0 where unseen)."""
    every = np.concatenate([frame.ids for frame in frames])
    ids, columns = np.unique(every, return_inverse=True)
    rows = np.repeat(np.arange(len(frames)), [len(frame.ids) for frame in frames])
    points, weights = np.zeros((len(frames), 2, len(ids))), np.zeros((len(frames), len(ids)))
    points[rows, :, columns] = np.concatenate([frame.points for frame in frames])
    weights[rows, columns] = np.concatenate([frame.weights for frame in frames])
    useful = np.count_nonzero(weights, axis=0) > 1
    return ids[useful], points.compress(useful, axis=2), weights.compress(useful, axis=1)
