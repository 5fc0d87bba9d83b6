"""What the two stacks of convolutions see, as `training/networks/deblur_net.py` lays it out."""

from __future__ import annotations

import numpy as np

from radflow_ros.flow.cpu.equations import blur
from radflow_ros.flow.cpu.planes import CELLS, beside, get, mean_trace, put
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.lattice import CANDIDATES, FIELD, MEASURES, MOMENTS, PRODUCTS, QUIET, RIVALS, SCALES, SUPPORTS
from radflow_ros.jit import kernel
from radflow_ros.simd import LANES, sqrt, uniform
from radflow_ros.simd_math import log, softsign

F = np.float32
COUNT = len(PRODUCTS)
DESCRIBED = SCALES * (COUNT + 8) + 2  # channels that the first stack sees
LEADS, BACKDROP_LEADS, AGREEMENT = MEASURES[0], sum(MEASURES[:2]), sum(MEASURES[:2]) + 2  # among the measures
# Where each group starts among the channels that the U-Net sees after the features.
STEPS, CHANGES, MOTION, POSEDNESS, SPEED, SHARED, MERITS, APART, BACKDROP, STANDING, SEEN = np.cumsum(
    [0, 2 * CANDIDATES, 2 * CANDIDATES, 2, 2 * SUPPORTS, 1, 1, 4 * len(RIVALS), len(RIVALS), 4, 7]
).tolist()


@kernel
def ratios(measured: Floats, out: Floats) -> Floats:
    """Fills the first stack's input. Returns each scale's seven equations, over their trace."""
    equations = np.empty((7 * SCALES, *FIELD), F)
    for scale in range(SCALES):
        source, target = scale * COUNT, scale * (COUNT + 8)
        typical = mean_trace(measured, source)
        for cell in range(0, CELLS, LANES):
            energy = uniform(QUIET)
            for k in range(MOMENTS):
                energy = energy + get(measured, source + 7 + k, cell)
            trace = get(measured, source, cell) + get(measured, source + 2, cell) + 0.02 * (typical + energy)
            over_energy, over_trace = 3 / energy, 1 / trace
            for k in range(COUNT):
                put(out, target + k, cell, get(measured, source + k, cell) * over_energy)
            for k in range(7):
                equation = get(measured, source + k, cell) * over_trace
                put(equations, 7 * scale + k, cell, equation)
                put(out, target + COUNT + k, cell, 2 * softsign(equation))
            put(out, target + COUNT + 7, cell, log(energy) / 4 + 1)
    for k in range(2):
        for cell in range(0, CELLS, LANES):
            put(out, DESCRIBED - 2 + k, cell, get(measured, AGREEMENT + k, cell))
    return equations


@kernel
def sights(measured: Floats, solutions: Floats, padded: Floats, seen: Floats) -> None:
    """Fills `seen`, but for what the solver gives. `padded` is the prior, with a margin that holds the rivals."""
    for k in range(2 * len(RIVALS)):
        for cell in range(0, CELLS, LANES):
            put(seen, MERITS + k, cell, 8 * get(measured, LEADS + k, cell))
        blur(seen[MERITS + k], seen[MERITS + 2 * len(RIVALS) + k])
    standing = np.zeros((1, FIELD[0] + 2, FIELD[1] + 2), F)
    for cell in range(0, CELLS, LANES):
        x, y = beside(padded, 0, cell, 0, 0), beside(padded, 1, cell, 0, 0)
        for k in range(2 * CANDIDATES):
            put(seen, STEPS + k, cell, 2 * softsign(get(solutions, 2 * k, cell) - (y if k % 2 else x)))
            put(seen, CHANGES + k, cell, 2 * softsign(get(solutions, 2 * k + 1, cell) * 0.5))
        for k, (down, across) in enumerate(RIVALS):
            dx, dy = beside(padded, 0, cell, down, across) - x, beside(padded, 1, cell, down, across) - y
            apart = dx * dx + dy * dy
            put(seen, APART + k, cell, 2 * apart / (apart + 9))
        squared_speed = x * x + y * y + 0.05
        for k, part in enumerate((x, y)):
            put(seen, MOTION + k, cell, softsign(part * 0.25))
            put(seen, BACKDROP + k, cell, 8 * get(measured, BACKDROP_LEADS + k, cell))
            put(seen, BACKDROP + 2 + k, cell, 2 * get(measured, AGREEMENT + k, cell))
            put(seen, STANDING + 5 + k, cell, part / sqrt(squared_speed))
        dx, dy = get(solutions, 0, cell) - x, get(solutions, 2, cell) - y
        distance = (dx * dx + dy * dy) / squared_speed
        put(seen, SPEED, cell, log(squared_speed) / 4)
        put(seen, STANDING, cell, log(distance + 1e-4) / 3 + 1)
        put(seen, STANDING + 1, cell, 2 * distance / (distance + 0.1))
    for row in range(FIELD[0]):
        for i in range(FIELD[1]):
            standing[0, row + 1, i + 1] = seen[STANDING + 1, row, i] / F(2)
    for cell in range(0, CELLS, LANES):
        x = y = uniform(0)
        for k, weight in ((-1, 0.5), (0, 1.0), (1, 0.5)):
            x = x + weight * (beside(standing, 0, cell, k, 1) - beside(standing, 0, cell, k, -1))
            y = y + weight * (beside(standing, 0, cell, 1, k) - beside(standing, 0, cell, -1, k))
        put(seen, STANDING + 2, cell, x * get(seen, STANDING + 5, cell) + y * get(seen, STANDING + 6, cell))
        put(seen, STANDING + 3, cell, x)
        put(seen, STANDING + 4, cell, y)
