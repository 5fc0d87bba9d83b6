"""The default network's measuring half, as compiled kernels for a CPU.

`training/networks/measure.py` states the same for the graph, and a test holds the two equal.
"""

from __future__ import annotations

import numpy as np

from radflow_ros.flow.deblur import Deblurrer
from radflow_ros.flow.equations import pooled_products
from radflow_ros.flow.grid import Floats, Grid
from radflow_ros.flow.lattice import FIELD
from radflow_ros.flow.rivals import Rivals


class Measurer:
    def __init__(self, grid: Grid) -> None:
        self._deblurrer, self._rivals = Deblurrer(grid), Rivals(grid)

    def load(self, voxel: Floats, extent: Floats) -> Measurer:
        """Once for each window."""
        self._density, self._extent = self._deblurrer.density(voxel), extent
        self._rivals.load(self._density, extent)
        return self

    def __call__(self, motion: Floats) -> Floats:
        """(MEASURES, *FIELD), for one round. `motion` is (2, *FIELD), in sensor sides a window."""
        products = pooled_products(self._deblurrer.moments(self._density, motion, self._extent))
        return np.concatenate([products.reshape(-1, *FIELD), self._rivals.leads(motion)])
