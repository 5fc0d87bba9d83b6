"""The network's constants and tables. Time is τ, from -1 at the window's start to 0 at its end."""

from __future__ import annotations

import numpy as np

from radflow_ros.flow.grid import PITCH, AnyGrid, Floats, Grid, bin_times, time_polynomials
from radflow_ros.training.networks.lattice import FIELD, LATTICE

FINE = (64, 80)  # rows and columns of the flow, after upsampling
SCALES = 3
SECTOR_STRIDES = (1, 2, 4, 8, 16, 32)

# The measured images: time moments 0 to 3, the newest bins' departure from the mean, and moment 0's slope.
MEAN, SLOPE, CURVE, NOISE, NEWEST, DX, DY = range(7)
MOMENTS = 5
# The products of them that are pooled at each scale. The first seven are the normal equations, the next five energies.
PRODUCTS = np.array(
    [
        *[(DX, DX), (DX, DY), (DY, DY), (DX, SLOPE), (DX, CURVE), (DY, SLOPE), (DY, CURVE)],
        *[(moment, moment) for moment in range(MOMENTS)],
        *[(MEAN, SLOPE), (MEAN, CURVE), (MEAN, NEWEST)],
    ]
)


# A cell's rivals are the motions of the cells this many rows and columns away. Least squares blends the two sides of a
# motion boundary; trying a rival on the cell's own events tells which side it is on.
RIVALS = ((0, 2), (0, -2), (2, 0), (-2, 0), (4, 4), (4, -4), (-4, 4), (-4, -4))
DISTINCT = 1.0  # lattice cells a window: a rival that is closer to the cell's own motion is not tried
PATCH = LATTICE[0] // FIELD[0]
FAINT = 0.2  # about the energy of one event in a patch
QUIET = 1e-4  # an energy below that of a single event
RIDGE = (2e-4, 2e-3, 2e-3, 1e-2, 1e-2, 1e-2)  # of the quadratic fits
# What an iteration measures, each of the FIELD's shape: each scale's products, two leads for each rival, and of the
# backdrop two leads and two agreements.
MEASURES = (SCALES * len(PRODUCTS), 2 * len(RIVALS), 4)

STRIDES = (1, 2, 4)  # cells; each gives a support that ends at motion boundaries
SUPPORTS = len(STRIDES) + 1  # The widest does not.
CANDIDATES = SUPPORTS + 1  # The first is the whole image's.
NEIGHBOURS = ((0, -1), (0, 1), (-1, 0), (1, 0))  # rows and columns away: those whose flow a cell's quarter may take
# The channels of the network's heads: mix, blend, nudge, bend, reach, growth, log sigma, trust, yields, heeds, detail.
HEADS = (CANDIDATES, CANDIDATES, 2, 2, 1, 1, 1, 1, 1, 1, 4 * (len(NEIGHBOURS) + 2))
# Where training starts, as logarithms. From equal shares it settles on blurred flow, and is slow to leave that.
SCALE_WEIGHTS = (0.0, -1.5, -3.0)
CANDIDATE_ODDS = (-1.5, -1.0, 0.0, 1.0, 0.0)
NOISE_EDGES = 0.7  # Pure noise has half of this ratio of edges to noise, and nearly all real motion several times it.


def time_basis(grid: AnyGrid) -> Floats:
    """(MOMENTS, bins): orthonormal polynomials in τ, then the weights of the newest bins."""
    newest = np.zeros(grid.bins)
    newest[-2:] = 2, 4
    return np.vstack([time_polynomials(grid, NEWEST), newest]).astype(np.float32)


def step_units(grid: AnyGrid) -> Floats:
    """(SCALES, 4): from the equations' right-hand sides to lattice cells.

    A path that is off by δ·τ + ε·τ·(τ + 1) leaves a multiple of -∇M₀·δ in M₁, and one of -∇M₀·ε in M₂.
    """
    (tau, share), basis = bin_times(grid), time_basis(grid)
    responses = [basis[SLOPE] * share @ tau, basis[CURVE] * share @ (tau * (tau + 1))] * 2
    return (-(2.0 ** np.arange(SCALES))[:, None] / responses).astype(np.float32)


def ring_tables(grid: Grid) -> tuple[Floats, Floats, Floats]:
    """How to turn counts into a density that the lattice can sample without missing the small cells near the centre.

    For each ring: the share that it trades with the next one out; the factor from counts to events per lattice cell;
    and for each of SECTOR_STRIDES, the share that a cell gives to either neighbour at that distance.
    """
    depth, width = grid.cell_sides()
    across_rings = np.clip(_missing_variance(depth) / 2, 0, 1 / 3)
    across_rings[-1] = 0
    missing, across_sectors = _missing_variance(width), []
    for stride in SECTOR_STRIDES:
        across_sectors.append(np.clip(missing / (2 * stride**2), 0, 1 / 4))
        missing = missing - 2 * stride**2 * across_sectors[-1]
    density = PITCH**2 / (depth * width)
    return across_rings.astype(np.float32), density.astype(np.float32), np.array(across_sectors, np.float32)


def _missing_variance(cell: np.ndarray) -> np.ndarray:
    """In cells². Spreading an event and reading it back already blur it by a third."""
    return np.maximum((PITCH / cell) ** 2 / 4 - 1 / 3, 0)
