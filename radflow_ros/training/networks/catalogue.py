"""The networks by name, and the settings that each accepts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from radflow_ros.errors import RadflowError
from radflow_ros.flow.grid import AnyGrid, CartesianGrid, Grid
from radflow_ros.training.networks.interface import Network
from radflow_ros.training.networks.least_squares.network import LeastSquares
from radflow_ros.training.networks.least_squares.tables import SECTOR_STRIDES
from radflow_ros.training.networks.papers.pwc import IrrPwc, Pwc
from radflow_ros.training.networks.papers.radial_swin import RadialSwin, swin_stride
from radflow_ros.training.networks.papers.raft import Raft
from radflow_ros.training.networks.refiner.network import VARIANTS, Refiner

# Each network's name, and its default grid.
NETWORKS: dict[str, AnyGrid] = {
    **{name: variant.grid for name, variant in VARIANTS.items()},
    "least-squares": Grid(),
    "radial-swin": Grid(rings=128, sectors=192),
    "pwc": CartesianGrid(),
    "irr-pwc": CartesianGrid(),
    "raft": CartesianGrid(),
}
DEFAULT = "small"
MAX_WIDTH, MAX_ITERATIONS, MAX_BINS, MAX_CELLS = 4, 64, 33, 2**20
MAX_RADIUS = 8
MAX_SWIN_SECTORS = 24 * 64  # The cost of its attention grows with the square of this.


def canonical_name(name: str) -> str:
    return DEFAULT if name == "default" else name


@dataclass(frozen=True)
class Architecture:
    """What it takes to rebuild a network, besides its weights. config/default.yaml explains the fields."""

    name: str = DEFAULT
    width: float = 1.0
    grid: Grid | CartesianGrid | None = None
    heads: Literal[1, 4] = 1
    iterations: int = 12
    warm_start: bool = True
    radius: int = 4
    stride: Literal[4, 8, 16] = 16

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", canonical_name(self.name))
        if self.name not in NETWORKS:
            raise RadflowError(f"there is no network {self.name!r}: choose from {', '.join(NETWORKS)}")
        object.__setattr__(self, "grid", self.voxel_grid)  # A checkpoint stores the grid, in case the default changes.
        for key, is_met, requirement in self._requirements():
            if not is_met:
                raise RadflowError(f"network.{key} of {self.name} must {requirement}")

    @property
    def voxel_grid(self) -> AnyGrid:
        return self.grid or NETWORKS[self.name]

    def build(self) -> Network:
        grid, width, cycle_heads = self.voxel_grid, self.width, self.heads == 4
        match self.name:
            case "least-squares":
                return LeastSquares(grid, width, cycle_heads)
            case "radial-swin":
                assert isinstance(grid, Grid)
                return RadialSwin(grid, width, self.iterations, cycle_heads, self.stride, self.warm_start)
            case "pwc":
                return Pwc(grid, width, self.radius, self.warm_start)
            case "irr-pwc":
                return IrrPwc(grid, width, self.radius, self.warm_start)
            case "raft":
                return Raft(grid, width, self.iterations, self.radius, self.warm_start)
        return Refiner(VARIANTS[self.name], grid, width, cycle_heads)

    def _requirements(self) -> list[tuple[str, bool, str]]:
        """For each: the recipe's key, whether it is met, and its wording."""
        grid = self.voxel_grid
        bins, rows, columns = grid.shape
        most = MAX_SWIN_SECTORS * swin_stride(grid.shape, self.stride) ** 2 if self.name == "radial-swin" else MAX_CELLS
        common = [
            ("width", 0 < self.width <= MAX_WIDTH, f"be above 0 and at most {MAX_WIDTH}"),
            ("iterations", 1 <= self.iterations <= MAX_ITERATIONS, f"be 1 to {MAX_ITERATIONS}"),
            ("radius", 1 <= self.radius <= MAX_RADIUS, f"be 1 to {MAX_RADIUS}"),
            ("grid.bins", 4 <= bins <= MAX_BINS, f"be 4 to {MAX_BINS}"),
            ("grid", min(rows, columns) >= 2 and rows * columns <= most, f"have 2×2 to {most:,} cells"),
        ]
        if isinstance(grid, Grid):
            common += [("grid.r0", grid.r0 > 0, "be above 0"), ("grid.sectors", columns % 2 == 0, "be even")]
        if self.name in (*VARIANTS, "least-squares"):
            is_met = isinstance(grid, CartesianGrid) or columns >= SECTOR_STRIDES[-1]
            return [*common, ("grid.sectors", is_met, f"be at least {SECTOR_STRIDES[-1]}")]
        if self.name == "radial-swin":
            stride = swin_stride(grid.shape, self.stride)
            is_met = isinstance(grid, Grid) and rows % stride == columns % stride == 0
            return [*common, ("grid", is_met, f"have rings and sectors that are multiples of {stride}")]
        is_met = isinstance(grid, CartesianGrid) and min(rows, columns) >= 64
        return [*common, ("grid", is_met, "have at least 64 rows and 64 columns")]
