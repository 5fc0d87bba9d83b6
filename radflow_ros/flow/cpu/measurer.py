"""The default network's measuring half, as compiled kernels for a CPU.

`training/networks/measure.py` states the same for the graph, and a test holds the two equal.
"""

from __future__ import annotations

import numpy as np

from radflow_ros.flow.cpu.backdrop import Backdrop
from radflow_ros.flow.cpu.deblur import Deblurrer
from radflow_ros.flow.cpu.equations import pooled_products
from radflow_ros.flow.cpu.rivals import Rivals
from radflow_ros.flow.grid import Floats, Grid
from radflow_ros.flow.lattice import TO_CELLS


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
        products = pooled_products(self._deblurrer.moments(self._density, motion, self._extent))
        motion = motion * TO_CELLS
        backdrop, agreement = self._backdrop(products[0], motion)
        leads = self._rivals.leads(motion, backdrop)
        return np.concatenate([*products, *leads[:, :-1], leads[:, -1], agreement])
