"""Networks by name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from radflow_ros.errors import RadflowError
from radflow_ros.flow.grid import AnyGrid, CartesianGrid, Grid
from radflow_ros.training.networks.estimate import Network
from radflow_ros.training.networks.least_squares.network import LeastSquares
from radflow_ros.training.networks.least_squares.tables import SECTOR_STRIDES
from radflow_ros.training.networks.papers.pwc import IrrPwc, Pwc
from radflow_ros.training.networks.papers.radial_swin import RadialSwin
from radflow_ros.training.networks.papers.raft import Raft
from radflow_ros.training.networks.refiner.network import SIZES, Refiner

# Each with the grid that it reads unless told otherwise.
NETWORKS: dict[str, tuple[Callable[[Architecture], Network], AnyGrid]] = {
    **{name: (Refiner, size.grid) for name, size in SIZES.items()},
    "least-squares": (LeastSquares, Grid()),
    "radial-swin": (RadialSwin, Grid(rings=32, sectors=48)),
    "pwc": (Pwc, CartesianGrid()),
    "irr-pwc": (IrrPwc, CartesianGrid()),
    "raft": (Raft, CartesianGrid()),
}
DEFAULT = "small"
MAX_WIDTH, MAX_ITERATIONS, MAX_BINS, MAX_CELLS = 4, 64, 33, 2**20
MAX_SWIN_CELLS = 96 * 256  # Its attention grows with their square.


def own_name(name: str) -> str:
    return DEFAULT if name == "default" else name


@dataclass(frozen=True)
class Architecture:
    """All that is needed, besides the weights, to build a network again. config/default.yaml explains the fields."""

    name: str = DEFAULT
    width: float = 1.0
    grid: Grid | CartesianGrid | None = None
    heads: Literal[1, 4] = 1
    iterations: int = 12

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", own_name(self.name))
        if self.name not in NETWORKS:
            raise RadflowError(f"there is no network {self.name!r}: choose from {', '.join(NETWORKS)}")
        object.__setattr__(self, "grid", self.voxel_grid)  # What is stored must not depend on a later default.
        for key, holds, demand in self._demands():
            if not holds:
                raise RadflowError(f"network.{key} of {self.name} must {demand}")

    @property
    def voxel_grid(self) -> AnyGrid:
        return self.grid or NETWORKS[self.name][1]

    def build(self) -> Network:
        return NETWORKS[self.name][0](self)

    def _demands(self) -> list[tuple[str, bool, str]]:
        grid, own = self.voxel_grid, NETWORKS[self.name][1]
        bins, rows, columns = grid.shape
        most = MAX_SWIN_CELLS if self.name == "radial-swin" else MAX_CELLS
        demands = [
            ("width", 0 < self.width <= MAX_WIDTH, f"be above 0 and at most {MAX_WIDTH}"),
            ("iterations", 1 <= self.iterations <= MAX_ITERATIONS, f"be 1 to {MAX_ITERATIONS}"),
            ("grid.bins", 4 <= bins <= MAX_BINS, f"be 4 to {MAX_BINS}"),
            ("grid", min(rows, columns) >= 2 and rows * columns <= most, f"have 2×2 to {most:,} cells"),
        ]
        if isinstance(grid, Grid):
            demands += [("grid.r0", grid.r0 > 0, "be above 0"), ("grid.sectors", columns % 2 == 0, "be even")]
        if self.name in (*SIZES, "least-squares"):
            enough = isinstance(grid, CartesianGrid) or columns >= SECTOR_STRIDES[-1]
            return [*demands, ("grid.sectors", enough, f"be at least {SECTOR_STRIDES[-1]}")]
        if isinstance(own, Grid):
            fits = isinstance(grid, Grid) and (rows <= 8 or rows % 4 == columns % 4 == 0)
            return [*demands, ("grid", fits, "have rings and sectors that are multiples of 4")]
        fits = isinstance(grid, CartesianGrid) and min(rows, columns) >= 64
        return [*demands, ("grid", fits, "have at least 64 rows and 64 columns")]
