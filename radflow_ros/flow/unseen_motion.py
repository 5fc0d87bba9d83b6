"""Motion that the events do not show: along parallel lines, and vibration within a window. Sigma must cover it."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from radflow_ros.flow.alignment import Alignment
from radflow_ros.flow.fields import Fields, resized, widely_blurred
from radflow_ros.flow.grid import Floats, r_max
from radflow_ros.flow.tuning import TUNING
from radflow_ros.flow.window import Window

F = np.float32
SLICES = 64  # The event rate is measured in this many slices of a window.
MAX_SWING = 0.85  # The swing is the RMS variation of the event rate, over its mean.
_TREND = np.linalg.qr(np.vander(np.linspace(-1, 1, SLICES), 2))[0]  # Steady acceleration is not vibration.
_SPECTRUM = np.fft.rfft(np.eye(SLICES) - _TREND @ _TREND.T)[:, 1:] * (2 / SLICES)  # of each slice, without the trend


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
    on = np.array([np.count_nonzero(events.p[first:end]) for first, end in pairwise(edges.tolist())])
    on_spectrum, off_spectrum = np.array([on, np.diff(edges) - on]) @ _SPECTRUM * (2 * SLICES / (edges[-1] - edges[0]))
    squares = (on_spectrum * off_spectrum.conj()).real  # squared amplitudes, at 1, 2, … cycles per window
    cycles = np.arange(1, len(squares) + 1)
    pixels = travel * r_max(window.size) / (2 * math.pi * cycles)  # how far an amplitude of 1 moves the image
    swing = min(math.sqrt(squares[squares * pixels**2 > TUNING.vibration_px**2].sum() / 2), MAX_SWING)
    return swing / (1 - swing)  # Near 1 the image goes back and forth, much faster than it advances.
