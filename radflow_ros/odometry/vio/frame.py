"""The tracks at one time, as the odometry keeps them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radflow_ros.odometry.camera import Array

Ids = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Frame(NamedTuple):
    t_ns: int  # on the IMU's clock
    ids: Ids = np.zeros(0, np.int64)  # (N,)
    points: Array = np.zeros((0, 2))  # (N, 2) undistorted and normalised

    def only(self, rows: Mask) -> Frame:
        return Frame(self.t_ns, self.ids[rows], self.points[rows])

    def travel_since(self, earlier: Frame) -> Array:
        """(N,) in normalised units. NaN for a track that is new."""
        _, here, there = np.intersect1d(self.ids, earlier.ids, return_indices=True)
        travel = np.full(len(self.ids), np.nan)
        travel[here] = np.hypot(*(self.points[here] - earlier.points[there]).T)
        return travel


def track_table(frames: Sequence[Frame]) -> tuple[Ids, Array, Mask]:
    """The tracks seen at least twice: their ids, points (frames, 2, tracks), and where seen (frames, tracks)."""
    every = np.concatenate([frame.ids for frame in frames])
    ids, columns = np.unique(every, return_inverse=True)
    rows = np.repeat(np.arange(len(frames)), [len(frame.ids) for frame in frames])
    points, seen = np.zeros((len(frames), 2, len(ids))), np.zeros((len(frames), len(ids)), bool)
    points[rows, :, columns], seen[rows, columns] = np.concatenate([frame.points for frame in frames]), True
    useful = seen.sum(axis=0) > 1
    return ids[useful], points.compress(useful, axis=2), seen.compress(useful, axis=1)
