"""What an iteration of any network takes and returns. `flow/model/file.py` has the same for the exported graph."""

from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from radflow_ros.training.networks.lattice import FIELD


class Inputs(NamedTuple):
    voxel: Tensor
    prior: Tensor  # the last iteration's motion, of the shape of the network's `field`
    extent: Tensor
    moments: Tensor | None = None  # what the network's `warp` would give, where `flow/warp.py` already has


class Cycle(NamedTuple):
    """The paper's other three flows, in the units of `motion` and at the window's end. Together they undo it."""

    scaling: Tensor  # radial, one value a sector
    rotation: Tensor  # angular, likewise
    backward: Tensor  # what is left


class Estimate(NamedTuple):
    """Fields of (batch, channels, rows, columns) that cover the sensor evenly. Times are in windows.

    `flow` and `log_sigma` may be finer than the others.
    """

    motion: Tensor  # x and y, in the sensor's width and height: the straight path that lines the window's events up
    flow: Tensor  # likewise: the velocity at the window's end
    log_sigma: Tensor  # the flow's expected endpoint error, in r_max
    trust: Tensor  # the log odds that the flow's error is under half of the true speed
    drafts: tuple[Tensor, ...] = ()  # for training: the motion at each earlier level or iteration
    cycle: Cycle | None = None  # while training with four heads

    def rows(self, rows: list[int]) -> "Estimate":
        motion, flow, log_sigma, trust = (field[rows] for field in self[:4])
        cycle = self.cycle and Cycle(*(field[rows] for field in self.cycle))
        return Estimate(motion, flow, log_sigma, trust, tuple(draft[rows] for draft in self.drafts), cycle)


class Network(nn.Module):
    """`forward(Inputs) -> Estimate`. The heads that only training needs are under the attribute `cycle`."""

    INPUTS: ClassVar[tuple[str, ...]] = ("voxel",)  # those that it reads
    # Of the supervised error. Below 1, a network that starts at zero flow may never leave it.
    ERROR_POWER: ClassVar[float] = 1.0
    field: tuple[int, int] = FIELD  # the prior's rows and columns
