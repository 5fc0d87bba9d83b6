"""Convolutions on images of (rows, columns, channels), which have a border of zeros, and channels in blocks of WIDE.

Most of the network's work is in 3×3 filters on its two finest levels. There, Winograd's F(4×4, 3×3) needs a quarter of
the multiplications, and so the stacks take about half of the time that they do in ONNX Runtime.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow.grid import Floats
from radflow_ros.jit import kernel, shared_kernel
from radflow_ros.simd import LANES, WIDE, Vector, larger, load, load_wide, multiply_add, store

F = np.float32
Step = Callable[[], object]
RUN = 5  # pixels or tiles of a row that are worked on at once: their sums fill the registers
TILE, SPAN = 4, 6  # pixels a side that a tile writes, and that it reads
# From a filter's three taps to its values at 0, ±1, ±2 and infinity, scaled to suit `_to_points` and `_from_points`.
TO_POINTS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24


class Filters(NamedTuple):
    weights: Floats  # (outputs, inputs, side, side)
    bias: Floats


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    spare = np.zeros(int(np.prod(shape)) + WIDE, F)
    first = -spare.ctypes.data // spare.itemsize % WIDE
    return spare[first : first + len(spare) - WIDE].reshape(shape)


def inside(image: Floats) -> Floats:
    return image[1:-1, 1:-1]


def convolution(filters: Filters, image: Floats, stride: int = 1, relu: bool = True) -> tuple[Step, Floats]:
    """The step that filters the image, and the image that it writes."""
    (rows, columns, channels), side = inside(image).shape, filters.weights.shape[-1]
    weights, bias, target = _blocked(filters, channels, rows // stride, columns // stride)
    if (side, stride, relu) == (3, 1, True) and rows % TILE == columns % (TILE * RUN) == 0:
        at_points = np.einsum("pi,qj,bijcw->pqbcw", TO_POINTS, TO_POINTS, weights, optimize=True)
        scratch = aligned(SPAN**2, RUN, channels), aligned(SPAN**2, RUN, len(bias)), aligned(SPAN**2, LANES)
        return partial(_by_tiles, image, np.arange(channels), _placed(at_points), bias, *scratch, target), target
    down, across, channel = np.indices((side, side, channels)).reshape(3, -1)
    taps = ((down + (side == 1)) * (columns + 2) + across + (side == 1)) * channels + channel
    steps = stride * (columns + 2) * channels, stride * channels
    return partial(_directly, image, *steps, taps, _placed(weights), bias, relu, target), target


def from_planes(filters: Filters, planes: Floats) -> tuple[Step, Floats]:
    """Likewise, with 1×1 filters and a ReLU, of (channels, rows, columns) without a border."""
    channels, rows, columns = planes.shape
    weights, bias, target = _blocked(filters, channels, rows, columns)
    taps = np.arange(channels) * rows * columns
    return partial(_directly, planes, columns, 1, taps, _placed(weights), bias, True, target), target


def _blocked(filters: Filters, channels: int, rows: int, columns: int) -> tuple[Floats, Floats, Floats]:
    """Weights as (blocks, side, side, channels, WIDE), the bias, and an image for the result."""
    outputs, inputs, side, _ = filters.weights.shape
    if inputs > channels or columns % RUN:
        raise ValueError("a layer does not fit the one before it")
    spare = -outputs % WIDE
    weights = np.pad(filters.weights, ((0, spare), (0, channels - inputs), (0, 0), (0, 0)))
    weights = weights.reshape(-1, WIDE, channels, side, side).transpose(0, 3, 4, 2, 1)
    return weights, _placed(np.pad(filters.bias, (0, spare))), aligned(rows + 2, columns + 2, outputs + spare)


def _placed(values: Floats) -> Floats:
    placed = aligned(values.size)
    placed[:] = values.ravel()
    return placed


@shared_kernel
def _sums(
    source: Floats, first: int, step: int, taps: NDArray[np.intp], weights: Floats, block: int, start: Vector
) -> tuple[Vector, ...]:
    """One block of outputs at RUN places, `step` apart. Each sums the source at its `taps` times their weights."""
    a = b = c = d = e = start
    for k in range(len(taps)):
        weight, at = load_wide(weights, (block * len(taps) + k) * WIDE), first + taps[k]
        a = multiply_add(source[np.uint64(at)], weight, a)
        b = multiply_add(source[np.uint64(at + step)], weight, b)
        c = multiply_add(source[np.uint64(at + 2 * step)], weight, c)
        d = multiply_add(source[np.uint64(at + 3 * step)], weight, d)
        e = multiply_add(source[np.uint64(at + 4 * step)], weight, e)
    return a, b, c, d, e


@kernel
def _directly(
    image: Floats,
    row_step: int,
    step: int,
    taps: NDArray[np.intp],
    weights: Floats,
    bias: Floats,
    relu: bool,
    target: Floats,
) -> None:
    source, (rows, columns, channels) = image.reshape(-1), target.shape
    for row in range(rows - 2):
        for block in range(channels // WIDE):
            for column in range(0, columns - 2, RUN):
                start = load_wide(bias, block * WIDE)
                sums = _sums(source, row * row_step + column * step, step, taps, weights, block, start)
                at = ((row + 1) * columns + column + 1) * channels + block * WIDE
                for i in range(RUN):
                    store(target, at + i * channels, larger(sums[i], 0) if relu else sums[i])


@shared_kernel
def _to_points(source: Floats, first: int, step: int, target: Floats, at: int, target_step: int) -> None:
    """Of SPAN vectors along one axis."""
    a, b, c = load(source, first), load(source, first + step), load(source, first + 2 * step)
    d, e, f = load(source, first + 3 * step), load(source, first + 4 * step), load(source, first + 5 * step)
    even, odd, far_even, far_odd = multiply_add(c, -4, e), multiply_add(b, -4, d), e - c, d - b
    store(target, at, multiply_add(a - c, 4, far_even))
    store(target, at + target_step, even + odd)
    store(target, at + 2 * target_step, even - odd)
    store(target, at + 3 * target_step, multiply_add(far_odd, 2, far_even))
    store(target, at + 4 * target_step, multiply_add(far_odd, -2, far_even))
    store(target, at + 5 * target_step, multiply_add(far_odd, -4, f - d))


@shared_kernel
def _from_points(source: Floats, first: int, step: int) -> tuple[Vector, ...]:
    """TILE vectors along one axis."""
    a, b, c = load(source, first), load(source, first + step), load(source, first + 2 * step)
    d, e, f = load(source, first + 3 * step), load(source, first + 4 * step), load(source, first + 5 * step)
    even, odd, far_even, far_odd = b + c, b - c, d + e, d - e
    last = multiply_add(far_odd, 8, odd + f)
    return a + even + far_even, multiply_add(far_odd, 2, odd), multiply_add(far_even, 4, even), last


@kernel
def _by_tiles(
    image: Floats,
    taps: NDArray[np.intp],
    weights: Floats,
    bias: Floats,
    spectra: Floats,
    products: Floats,
    halfway: Floats,
    target: Floats,
) -> None:
    (rows, columns, inputs), outputs = image.shape, len(bias)
    source, blocks, zero = spectra.reshape(-1), outputs // WIDE, load_wide(target, 0)
    for top in range(0, rows - 2, TILE):
        for left in range(0, columns - 2, TILE * RUN):
            for tile in range(RUN):
                for channel in range(0, inputs, LANES):
                    corner, at = (top * columns + left + tile * TILE) * inputs + channel, tile * inputs + channel
                    for i in range(SPAN):
                        _to_points(image, corner + i * inputs, columns * inputs, halfway, i * LANES, SPAN * LANES)
                    for i in range(SPAN):
                        _to_points(halfway, i * SPAN * LANES, LANES, source, at + i * SPAN * RUN * inputs, RUN * inputs)
            for point in range(SPAN**2):
                for block in range(blocks):
                    sums = _sums(source, point * RUN * inputs, inputs, taps, weights, point * blocks + block, zero)
                    for tile in range(RUN):
                        store(products, (point * RUN + tile) * outputs + block * WIDE, sums[tile])
            for tile in range(RUN):
                for channel in range(0, outputs, LANES):
                    for i in range(SPAN):
                        column = _from_points(products, (i * RUN + tile) * outputs + channel, SPAN * RUN * outputs)
                        for k in range(TILE):
                            store(halfway, (k * SPAN + i) * LANES, column[k])
                    for i in range(TILE):
                        row = _from_points(halfway, i * SPAN * LANES, LANES)
                        at = ((top + 1 + i) * columns + left + 1 + tile * TILE) * outputs + channel
                        for k in range(TILE):
                            store(target, at + k * outputs, larger(row[k] + load(bias, channel), 0))
