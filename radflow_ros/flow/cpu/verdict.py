"""From the heads to a round's outputs, as `training/networks/deblur_net.py` does. Motion is in lattice cells."""

from __future__ import annotations

import cv2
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
)
from radflow_ros.jit import kernel, shared_kernel
from radflow_ros.simd import LANES, larger, smaller, uniform
from radflow_ros.simd_math import exp, sigmoid

F = np.float32
MIX, BLEND, NUDGE, BEND, REACH, GROWTH, LOG_SIGMA, TRUST, YIELDS, HEEDS, DETAIL, _ = np.cumsum([0, *HEADS]).tolist()
COUNT = len(RIVALS)
UNTRIED = 2 * DISTINCT**2 / (DISTINCT**2 + 9)  # A rival whose feature APART is no larger was not tried.


def verdict(
    measured: Floats, solutions: Floats, padded: Floats, seen: Floats, heads: Floats, contest: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Motion, flow, sigma and confidence."""
    motion, flow, to_whole = _choose(solutions, padded, seen, heads, contest)
    fine = np.array([cv2.resize(part, FINE[::-1]) for part in (*flow, heads[LOG_SIGMA])])
    _add_detail(flow, to_whole, heads, fine)
    energies = measured[0] + measured[2], measured[7 + CURVE] + measured[7 + NOISE]
    edges, noise = (cv2.blur(part, (7, 7), borderType=cv2.BORDER_CONSTANT) for part in energies)
    trust = np.minimum(heads[TRUST], 8 * np.log((edges + QUIET / 100) / (NOISE_EDGES * noise + QUIET / 100)))
    return motion, fine[:2], PITCH * np.exp(fine[2:]), 0.5 + 0.5 * np.tanh(trust[None] / 2)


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
    """Motion, flow, and the way from the motion to the whole image's."""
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
    motion, flow, to_whole = np.empty((2, *FIELD), F), np.empty((2, *FIELD), F), np.empty((2, *FIELD), F)
    for cell in range(0, CELLS, LANES):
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
def _add_detail(flow: Floats, to_whole: Floats, heads: Floats, fine: Floats) -> None:
    padded, detail = pad(flow, np.empty((2, FIELD[0] + 2, FIELD[1] + 2), F)), np.empty((3, *FIELD), F)
    for quarter in range(4):
        for cell in range(0, CELLS, LANES):
            share = 2 * sigmoid(2 * get(heads, DETAIL + 4 * len(NEIGHBOURS) + quarter, cell)) - 1
            x, y = share * get(to_whole, 0, cell), share * get(to_whole, 1, cell)
            for k, (down, across) in enumerate(NEIGHBOURS):
                share = 2 * sigmoid(2 * get(heads, DETAIL + 4 * k + quarter, cell)) - 1
                x = x + share * (beside(padded, 0, cell, down, across) - get(flow, 0, cell))
                y = y + share * (beside(padded, 1, cell, down, across) - get(flow, 1, cell))
            put(detail, 0, cell, x)
            put(detail, 1, cell, y)
            put(detail, 2, cell, get(heads, DETAIL + 4 * (len(NEIGHBOURS) + 1) + quarter, cell))
        for k in range(3):
            for row in range(FIELD[0]):
                for i in range(FIELD[1]):
                    fine[k, 2 * row + quarter // 2, 2 * i + quarter % 2] += detail[k, row, i]
