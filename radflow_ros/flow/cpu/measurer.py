"""The default network's measuring half, as compiled kernels for a CPU.

`training/networks/measure.py` states the same for the graph, and a test holds the two equal.
"""

from __future__ import annotations

import numpy as np

from radflow_ros.flow.cpu.backdrop import Backdrop
from radflow_ros.flow.cpu.deblur import Deblurrer
from radflow_ros.flow.cpu.equations import pool_products
from radflow_ros.flow.cpu.features import AGREEMENT, LEADS
from radflow_ros.flow.cpu.rivals import Rivals
from radflow_ros.flow.grid import Floats, Grid
from radflow_ros.flow.lattice import FIELD, MEASURES, TO_CELLS


class Measurer:
    def __init__(self, grid: Grid) -> None:
        self._deblurrer, self._rivals, self._backdrop = Deblurrer(grid), Rivals(grid), Backdrop(grid)

    def load(self, voxel: Floats, extent: Floats) -> Measurer:
        """Once for each window."""
        self._density, self._extent = self._deblurrer.density(voxel), extent
        self._rivals.load(self._density, extent)
        return self

    def __call__(self, motion: Floats) -> Floats:
        """(sum(MEASURES), *FIELD), for one round. `motion` is (2, *FIELD), in sensor sides a window."""
        measured = np.empty((sum(MEASURES), *FIELD), np.float32)
        pool_products(self._deblurrer.moments(self._density, motion, self._extent), measured)
        motion = motion * TO_CELLS
        backdrop, measured[AGREEMENT:] = self._backdrop(measured, motion)
        self._rivals.leads(motion, backdrop, measured[LEADS:AGREEMENT])
        return measured
