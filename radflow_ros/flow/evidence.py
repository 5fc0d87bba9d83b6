"""Checks of the network's flow against the events themselves.

The window's older and newer half are each warped into an image. Edges that follow the motion are in both images, while
noise is in only one. So the products of their gradients give a structure tensor that is free of noise.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow.fields import Fields, resized, widely_blurred
from radflow_ros.flow.grid import PITCH, Floats, r_max
from radflow_ros.flow.tuning import TUNING
from radflow_ros.flow.window import Window
from radflow_ros.kernels.jit import kernel

F, U = np.float32, np.uint32
MAX_EVENTS = 32_000  # More would cost time, and tell little more.
CELL = 4  # A cell's side, in pixels of the warped images. Those pixels are about PITCH wide.
ENERGY_FLOOR = 0.02  # About twenty events in nine cells. It damps the correlation of fewer, which may be chance.
SLICES = 64  # The event rate is measured in this many slices of a window.
MAX_SWING = 0.85  # The swing is the RMS variation of the event rate, over its mean.
_TREND = np.linalg.qr(np.vander(np.linspace(-1, 1, SLICES), 2))[0]  # Steady acceleration is not vibration.


class Alignment(NamedTuple):
    """How well a motion aligns the window's two halves, in square cells."""

    tensor: Floats  # the structure tensor: xx, xy and yy
    correlation: Floats  # of the two halves: near 1 where the motion is right, and near 0 for noise
    gain: Floats  # that correlation, minus the correlation at zero motion


def alignment(window: Window, motion: Floats) -> Alignment:
    events, pitch = window.events, max(round(PITCH * r_max(window.size)), 1)
    columns, rows = (-(-side // (pitch * CELL)) for side in window.size)
    images = np.zeros((4, CELL * rows + 2, CELL * columns + 2), F)
    step, size = max(len(events) / MAX_EVENTS, 1.0), np.array(window.size, F)
    _splat(events.t, events.x, events.y, events.p, step, window.end_ns, window.span_ns, motion, size, pitch, images)
    gradients = ([cv2.Sobel(image[1:-1, 1:-1], -1, dx, 1 - dx, scale=1 / 8) for dx in (1, 0)] for image in images)
    (ax, ay), (bx, by), (cx, cy), (dx, dy) = gradients
    products = ax * bx, ax * by + ay * bx, ay * by, ax * ax + ay * ay + bx * bx + by * by, cx * dx + cy * dy
    xx, xy, yy, energy, still = (cv2.resize(each, (columns, rows), interpolation=cv2.INTER_AREA) for each in products)
    warped, still, energy = (cv2.blur(each, (3, 3))[None] for each in (xx + yy, still, energy / 2 + ENERGY_FLOOR))
    return Alignment(np.array([xx, xy / 2, yy], F), *np.array([warped / energy, (warped - still) / energy], F))


def without_motion_along_lines(fields: Fields, evidence: Alignment, extent: Floats) -> tuple[Fields, Floats]:
    """The aperture problem: where a wide neighbourhood has only parallel lines, keep just the normal flow.

    Also returns the sigma that this leaves, as a multiple of the speed.
    """
    xx, xy, yy = widely_blurred(evidence.tensor, 2)
    trace, spread = xx + yy, np.hypot(xx - yy, 2 * xy) + F(1e-12)
    ratio = (trace - spread) / (np.abs(trace) + spread)
    removed = (np.interp(ratio, TUNING.line_ratios, (1, 0)) * (trace > spread / 2)).astype(F)  # Noise has no lines.
    if not removed.any():
        return fields, np.zeros(fields.flow.shape[1:], F)
    cos, sin, aspect = (xx - yy) / spread, 2 * xy / spread, extent[0] / extent[1]
    projection = removed / 2 * np.array([1 - cos, -sin / aspect, -sin * aspect, 1 + cos], F)

    def normal(field: Floats) -> Floats:
        return field - (resized(projection, field.shape[1:]).reshape(2, *field.shape) * field).sum(axis=1)

    sigma = F(TUNING.along_lines) * resized(removed[None], fields.flow.shape[1:])[0]
    return fields._replace(motion=normal(fields.motion), flow=normal(fields.flow)), sigma


def vibration(window: Window, travel: float) -> float:
    """Sigma as a multiple of the speed, for vibration that the time bins average away. `travel` is in r_max.

    The event rate follows the speed. ON and OFF events swing together then, but against each other under flicker.
    """
    events = window.events
    edges = events.t.searchsorted(window.start_ns + np.arange(SLICES + 1) * (window.span_ns + 1) // SLICES)
    counts, on = np.diff(edges), np.array([np.count_nonzero(events.p[a:b]) for a, b in pairwise(edges.tolist())])
    rates = np.array([on, counts - on]) / (counts.mean() / 2)
    on_spectrum, off_spectrum = np.fft.rfft(rates - rates @ _TREND @ _TREND.T)[:, 1:] * (2 / SLICES)
    squares = (on_spectrum * off_spectrum.conj()).real  # squared amplitudes, at 1, 2, … cycles per window
    cycles = np.arange(1, len(squares) + 1)
    pixels = travel * r_max(window.size) / (2 * math.pi * cycles)  # how far an amplitude of 1 moves the image
    swing = min(math.sqrt(squares[squares * pixels**2 > TUNING.vibration_px**2].sum() / 2), MAX_SWING)
    return swing / (1 - swing)  # Near 1 the image goes back and forth, much faster than it advances.


@kernel
def _splat(
    t: NDArray, x: NDArray, y: NDArray, p: NDArray, step: float, end_ns: int, span_ns: int,
    motion: Floats, size: Floats, pitch: int, images: Floats,
) -> None:  # fmt: skip
    """Adds each event's polarity to its half's warped image (0 or 1), and to its unwarped one (2 or 3)."""
    (_, rows, columns), width, height, scale = motion.shape, size[0], size[1], F(1 / pitch)
    to_row, to_column, per_ns = F(rows) / height, F(columns) / width, F(1 / span_ns)
    left, top = (F(images.shape[2] - 1) - width * scale) / F(2), (F(images.shape[1] - 1) - height * scale) / F(2)
    for number in range(int(len(t) / step)):
        i = U(number * step)
        age, x0, y0 = F(end_ns - t[i]) * per_ns, F(x[i]) + F(0.5), F(y[i]) + F(0.5)
        half, sign, u, v = np.int64(age < 0.5), F(2 * p[i] - 1), x0, y0
        for _ in range(2):  # Motion is stored at a path's end, which takes two fixed-point steps to find.
            row, column = U(min(max(v * to_row, F(0)), F(rows - 1))), U(min(max(u * to_column, F(0)), F(columns - 1)))
            u, v = x0 + age * width * motion[0, row, column], y0 + age * height * motion[1, row, column]
        if 0 <= u < width and 0 <= v < height:
            for image, across, down in ((U(half), u, v), (U(half + 2), x0, y0)):
                across, down = across * scale + left, down * scale + top
                column, row = U(across), U(down)
                onward, lower = across - F(column), sign * (down - F(row))
                for line, share in ((row, sign - lower), (U(row + 1), lower)):
                    images[image, line, column] += share - share * onward
                    images[image, line, U(column + 1)] += share * onward
