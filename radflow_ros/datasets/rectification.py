"""Flow is estimated on raw pixels, as it is when deployed. This carries it over to a rectified image."""

from __future__ import annotations

import numpy as np

from radflow_ros.datasets.displacement import pixel_grid, sampled
from radflow_ros.flow.grid import Floats

_NEWTON_STEPS = 8


class Rectification:
    def __init__(self, rectify_map: Floats) -> None:
        """`rectify_map[y, x]` is the rectified (x, y) of a raw pixel. Both images have the same size."""
        self.map = np.ascontiguousarray(rectify_map, np.float32)
        self.size = (self.map.shape[1], self.map.shape[0])
        self._along_y, self._along_x = (np.asarray(np.gradient(self.map, axis=axis)) for axis in (0, 1))
        self.raw = self._inverse()  # the raw (x, y) of each rectified pixel, clamped to the sensor

    def flow(self, raw_flow: Floats) -> Floats:
        """Velocity (height, width, 2) of raw pixels, as that of rectified ones."""
        rectified = self._along_x * raw_flow[..., :1] + self._along_y * raw_flow[..., 1:]
        return sampled(np.asarray(rectified, np.float32), self.raw)

    def _inverse(self) -> Floats:
        wanted = pixel_grid(self.size)
        raw, corner = wanted, np.subtract(self.size, 1)
        for _ in range(_NEWTON_STEPS):
            (a, c), (b, d) = (sampled(slope, raw).transpose(2, 0, 1) for slope in (self._along_x, self._along_y))
            u, v = (wanted - sampled(self.map, raw)).transpose(2, 0, 1)
            determinant = a * d - b * c
            step = np.dstack([d * u - b * v, a * v - c * u]) / np.where(determinant, determinant, np.inf)[..., None]
            raw = np.clip(raw + step, 0, corner).astype(np.float32)
        return raw
