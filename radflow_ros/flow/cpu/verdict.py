"""From the heads to a round's outputs, as `training/networks/deblur_net.py` does. Motion is in lattice cells."""

from __future__ import annotations

import numpy as np

from radflow_ros.flow.cpu.features import APART, BACKDROP, MERITS
from radflow_ros.flow.cpu.planes import CELLS, beside, get, pad, put
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.lattice import (
    CANDIDATE_ODDS,
    CANDIDATES,
    CURVE,
    DISTINCT,
    FIELD,
    FINE,
    HEADS,
    NEIGHBOURS,
    NOISE,
    NOISE_EDGES,
    PITCH,
    QUIET,
    RIVALS,
    TO_CELLS,
)
from radflow_ros.jit import kernel, shared_kernel
from radflow_ros.simd import LANES, larger, smaller, uniform
from radflow_ros.simd_math import exp, log, sigmoid

F = np.float32
MIX, BLEND, NUDGE, BEND, REACH, GROWTH, LOG_SIGMA, TRUST, YIELDS, HEEDS, DETAIL, _ = np.cumsum([0, *HEADS]).tolist()
COUNT = len(RIVALS)
NEARBY = 3
UNTRIED = 2 * DISTINCT**2 / (DISTINCT**2 + 9)  # A rival whose feature APART is no larger was not tried.


def verdict(
    measured: Floats, solutions: Floats, padded: Floats, seen: Floats, heads: Floats, contest: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The model file's OUTPUTS, in its units."""
    motion, flow, to_whole = _choose(solutions, padded, seen, heads, contest)
    fine = _upsampled(flow, to_whole, heads)
    return motion / TO_CELLS, fine[:2], fine[2:], _confidence(measured, heads)


@shared_kernel
def _softmax(odds: Floats) -> None:
    for cell in range(0, CELLS, LANES):
        highest, whole = get(odds, 0, cell), uniform(0)
        for k in range(1, len(odds)):
            highest = larger(highest, get(odds, k, cell))
        for k in range(len(odds)):
            put(odds, k, cell, exp(get(odds, k, cell) - highest))
            whole = whole + get(odds, k, cell)
        for k in range(len(odds)):
            put(odds, k, cell, get(odds, k, cell) / whole)


@kernel
def _choose(
    solutions: Floats, padded: Floats, seen: Floats, heads: Floats, contest: Floats
) -> tuple[Floats, Floats, Floats]:
    """Motion, flow with log sigma, and the way from the motion to the whole image's."""
    mix, shares = np.empty((CANDIDATES, *FIELD), F), np.empty((1 + COUNT, *FIELD), F)
    for cell in range(0, CELLS, LANES):
        for k in range(CANDIDATES):
            put(mix, k, cell, 3 * get(heads, MIX + k, cell) + CANDIDATE_ODDS[k])
        put(shares, 0, cell, 2 * get(contest, 0, cell) + 2.5)
        for k in range(COUNT):
            odds = (
                2 * get(contest, 1 + k, cell)
                - 20
                + smaller(larger(1e12 * (get(seen, APART + k, cell) - UNTRIED), 0), 20)
            )
            for n in range(4):
                odds = odds + (2 * get(contest, 1 + COUNT + n, cell) + 1.2) * get(seen, MERITS + n * COUNT + k, cell)
            put(shares, 1 + k, cell, odds)
    _softmax(mix)
    _softmax(shares)
    motion, flow, to_whole = np.empty((2, *FIELD), F), np.empty((3, *FIELD), F), np.empty((2, *FIELD), F)
    for cell in range(0, CELLS, LANES):
        put(flow, 2, cell, get(heads, LOG_SIGMA, cell))
        reach, merit = 2 * sigmoid(get(heads, REACH, cell)), get(seen, BACKDROP, cell) + get(seen, BACKDROP + 1, cell)
        yields = sigmoid(3 * get(heads, YIELDS, cell) - 2 + (get(heads, HEEDS, cell) + 0.5) * merit)
        for axis in range(2):
            prior = beside(padded, axis, cell, 0, 0)
            own, change = prior + get(heads, NUDGE + axis, cell), get(heads, BEND + axis, cell)
            for k in range(CANDIDATES):
                own = own + reach * get(mix, k, cell) * (get(solutions, 4 * k + 2 * axis, cell) - prior)
                change = change + 0.3 * get(heads, BLEND + k, cell) * get(solutions, 4 * k + 2 * axis + 1, cell)
            own = own * get(shares, 0, cell)
            for k, (down, across) in enumerate(RIVALS):
                own = own + get(shares, 1 + k, cell) * beside(padded, axis, cell, down, across)
            apart = get(solutions, 2 * axis, cell) - own
            own = own + yields * apart
            put(motion, axis, cell, own)
            put(flow, axis, cell, own * (1 + get(heads, GROWTH, cell)) + change)
            put(to_whole, axis, cell, apart * (1 - yields))
    return motion, flow, to_whole


@kernel
def _upsampled(flow: Floats, to_whole: Floats, heads: Floats) -> Floats:
    """Flow in sensor sides, and sigma."""
    padded = pad(flow, np.empty((3, FIELD[0] + 2, FIELD[1] + 2), F))
    part, fine = np.empty((3, *FIELD), F), np.empty((3, *FINE), F)
    for quarter in range(4):
        lower, right = divmod(quarter, 2)
        for cell in range(0, CELLS, LANES):
            for k in range(3):
                sides = beside(padded, k, cell, 2 * lower - 1, 0) + beside(padded, k, cell, 0, 2 * right - 1)
                corner = beside(padded, k, cell, 2 * lower - 1, 2 * right - 1)
                put(part, k, cell, 9 / 16 * get(flow, k, cell) + 3 / 16 * sides + 1 / 16 * corner)
            share = 2 * sigmoid(2 * get(heads, DETAIL + 4 * len(NEIGHBOURS) + quarter, cell)) - 1
            x, y = share * get(to_whole, 0, cell), share * get(to_whole, 1, cell)
            for k, (down, across) in enumerate(NEIGHBOURS):
                share = 2 * sigmoid(2 * get(heads, DETAIL + 4 * k + quarter, cell)) - 1
                x = x + share * (beside(padded, 0, cell, down, across) - get(flow, 0, cell))
                y = y + share * (beside(padded, 1, cell, down, across) - get(flow, 1, cell))
            doubt = get(heads, DETAIL + 4 * (len(NEIGHBOURS) + 1) + quarter, cell)
            put(part, 0, cell, (get(part, 0, cell) + x) / TO_CELLS[0, 0, 0])
            put(part, 1, cell, (get(part, 1, cell) + y) / TO_CELLS[1, 0, 0])
            put(part, 2, cell, PITCH * exp(get(part, 2, cell) + doubt))
        for k in range(3):
            for row in range(FIELD[0]):
                for i in range(FIELD[1]):
                    fine[k, np.uint32(2 * row + lower), np.uint32(2 * i + right)] = part[k, row, i]
    return fine


@kernel
def _confidence(measured: Floats, heads: Floats) -> Floats:
    """The network's, as far as the edges within NEARBY cells stand out from the noise."""
    energies, side = np.zeros((2, FIELD[0] + 2 * NEARBY, FIELD[1] + 2 * NEARBY), F), 2 * NEARBY + 1
    for row in range(FIELD[0]):
        for i in range(FIELD[1]):
            energies[0, row + NEARBY, i + NEARBY] = measured[0, row, i] + measured[2, row, i]
            energies[1, row + NEARBY, i + NEARBY] = measured[7 + CURVE, row, i] + measured[7 + NOISE, row, i]
    confidence = np.empty((1, *FIELD), F)
    for cell in range(0, CELLS, LANES):
        edges = noise = uniform(0)
        for down in range(-NEARBY, NEARBY + 1):
            for across in range(-NEARBY, NEARBY + 1):
                edges = edges + beside(energies, 0, cell, down, across)
                noise = noise + beside(energies, 1, cell, down, across)
        odds = 8 * log((edges + side**2 * QUIET / 100) / (NOISE_EDGES * noise + side**2 * QUIET / 100))
        put(confidence, 0, cell, sigmoid(smaller(get(heads, TRUST, cell), odds)))
    return confidence
