"""The plot of a trajectory: from above, and each axis over time."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

Array = NDArray[np.float64]
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_GAP_SECONDS = 0.5  # No line is drawn across a longer step.


def plot_trajectory(path: Path, title: str, seconds: Array, positions: Array, truth: Array | None = None) -> None:
    """`positions` and `truth` are (N, 3), in metres and in one frame, whose z is up."""
    figure = Figure(figsize=(11, 5), layout="constrained")
    figure.suptitle(title, parse_math=False)
    grid = figure.add_gridspec(3, 2)
    above = figure.add_subplot(grid[:, 0], xlabel="x (m)", ylabel="y (m)")
    over_time = [figure.add_subplot(grid[row, 1], ylabel=f"{axis} (m)") for row, axis in enumerate("xyz")]
    gaps = np.flatnonzero(np.abs(np.diff(seconds)) > _GAP_SECONDS) + 1
    elapsed = np.insert(seconds - seconds[0], gaps, np.nan)
    for points, label, colour, width in ((truth, "truth", "0.7", 3.5), (positions, "estimate", "C0", 1.2)):
        if points is not None:
            broken = np.insert(points, gaps, np.nan, axis=0).T
            above.plot(*broken[:2], color=colour, linewidth=width, label=label)
            for axes, values in zip(over_time, broken, strict=True):
                axes.plot(elapsed, values, color=colour, linewidth=width)
    above.plot(*positions[0, :2], "o", color="C1", label="start")
    above.set_aspect("equal", adjustable="datalim")
    above.legend(loc="best")
    over_time[-1].set_xlabel("seconds since the first pose")
    figure.savefig(path, dpi=110)
