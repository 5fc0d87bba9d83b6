"""Constants and tables that the network's parts share. Time is τ, from -1 at the window's start to 0 at its end."""

from __future__ import annotations

import numpy as np

from radflow_ros.flow.grid import PITCH, AnyGrid, Floats, Grid, bin_times, time_polynomials

SCALES = 3  # levels of the image pyramid
SECTOR_STRIDES = (1, 2, 4, 8, 16, 32)  # The blur across sectors is a cascade of three-tap filters with these strides.
ENERGY_FLOOR = 1e-4  # less than the energy of a single event
RIDGE = (2e-4, 2e-3, 2e-3, 1e-2, 1e-2, 1e-2)  # regularises each term of the quadratic fields

# The images computed from the warped bins: four polynomial moments in time, how the last bins differ from the mean,
# and the mean's spatial gradient.
MEAN, LINEAR, QUADRATIC, CUBIC, LAST_BINS, DX, DY = range(7)
TIME_MOMENTS = 5  # all but the gradient
# The pairs of those images whose products are pooled at each scale.
PRODUCTS = np.array(
    [
        *[(DX, DX), (DX, DY), (DY, DY), (DX, LINEAR), (DX, QUADRATIC), (DY, LINEAR), (DY, QUADRATIC)],
        *[(moment, moment) for moment in range(TIME_MOMENTS)],  # energies
        *[(MEAN, LINEAR), (MEAN, QUADRATIC), (MEAN, LAST_BINS)],
    ]
)
EQUATIONS = 7  # This many of the first products are the normal equations, in the order that `solver.py` takes.


def time_basis(grid: AnyGrid) -> Floats:
    """(TIME_MOMENTS, bins): orthonormal polynomials in τ, and then a row that picks the last two bins."""
    last_bins = np.zeros(grid.bins)
    last_bins[-2:] = 2, 4
    return np.vstack([time_polynomials(grid, CUBIC + 1), last_bins]).astype(np.float32)


def step_units(grid: AnyGrid) -> Floats:
    """(SCALES, 4): the factors that convert the equations' right-hand sides to lattice cells.

    If the warp is off by δ·τ + ε·τ·(τ + 1), LINEAR is proportional to -∇MEAN·δ, and QUADRATIC to -∇MEAN·ε.
    """
    (tau, share), basis = bin_times(grid), time_basis(grid)
    responses = [basis[LINEAR] * share @ tau, basis[QUADRATIC] * share @ (tau * (tau + 1))] * 2
    return (-(2.0 ** np.arange(SCALES))[:, None] / responses).astype(np.float32)


def ring_tables(grid: Grid) -> tuple[Floats, Floats, Floats]:
    """The anti-aliasing blur for cells that are smaller than the lattice's, as those near the centre are.

    For each ring: the diffusion rate to the next ring out; the factor from counts to events for each square of PITCH;
    and the diffusion rate between sectors, at each of SECTOR_STRIDES.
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
    """The blur still to be added, in cells². Voxelising and bilinear sampling already add a variance of 1/3."""
    return np.maximum((PITCH / cell) ** 2 / 4 - 1 / 3, 0)
