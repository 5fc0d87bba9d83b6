"""The temporal filter: what earlier windows tell of the acceleration.

From one window, the network cannot tell speeding up from vibration. So it understates the acceleration, which here is
flow less motion, and adds the same doubt everywhere. How the motion has really changed shows by how much it missed.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from radflow_ros.flow.fields import advected, lengths, quantiles, resized, widely_blurred
from radflow_ros.flow.grid import Floats, extent
from radflow_ros.flow.pipeline import Fit
from radflow_ros.flow.tuning import TUNING

F = np.float32


class _History(NamedTuple):
    """Running means over earlier windows."""

    velocity: Floats  # in the sensor's sides a ns
    age_ns: float  # from the time at which that held
    end_ns: int  # to the end of the last window
    missed: Floats  # the acceleration that the network missed, in the sensor's sides a window


class TemporalFilter:
    """Give it each of a stream's fits, in order. What it returns never feeds back."""

    def __init__(self) -> None:
        self._history: _History | None = None

    def __call__(self, fit: Fit | None) -> Fit | None:
        history, self._history = self._history, None
        if fit is None:
            return None
        (motion, flow, *_), end_ns, span_ns = fit.fields, fit.window.end_ns, fit.window.span_ns
        velocity, own = motion / F(span_ns), resized(flow, motion.shape[1:]) - motion
        history = history or _History(velocity, span_ns / 2, end_ns, 0 * own)
        elapsed, lasting = abs(end_ns - history.end_ns) / span_ns, history.missed
        change = velocity - advected(history.velocity, motion * F(elapsed))
        apart = elapsed + history.age_ns / span_ns - 0.5  # in windows, from middle to middle
        if apart > TUNING.memory / 3:
            missed = change * F(span_ns / 2 / apart) - own
            step = _correction(fit, own, missed, lasting)
            flow, sigma = flow + resized(step, flow.shape[1:]), _sigma(fit, missed - step)
            fit = replace(fit, fields=fit.fields._replace(flow=flow, sigma=sigma))
            lasting = missed + F(math.exp(-elapsed / TUNING.lasting)) * (lasting - missed)
        kept = math.exp(-elapsed / TUNING.memory)
        self._history = _History(velocity - F(kept) * change, (0.5 + kept * apart) * span_ns, end_ns, lasting)
        return fit


def _correction(fit: Fit, own: Floats, missed: Floats, lasting: Floats) -> Floats:
    """The part of `missed` that a wide neighbourhood shares, that has lasted, and that the network began to see."""
    weight = np.sqrt(fit.validity.counts * fit.validity.valid, dtype=F) + F(1e-4)
    weight, sides = resized(weight[None], missed.shape[1:]), extent(fit.window.size)[:, None, None]
    shared = resized(widely_blurred(weight * missed, 4) / widely_blurred(weight, 4), missed.shape[1:])
    weighted = shared * (weight / weight.sum()) * np.square(sides)
    size = math.sqrt((weighted * shared).sum()) + 1e-9  # in r_max
    lasted, foreseen = (float((weighted * each).sum()) / size for each in (lasting, own))
    step = min(size, lasted, TUNING.most_gain * (foreseen - TUNING.dead_band * fit.validity.travel[0]))
    return shared * F(TUNING.gain * max(step, 0) / size)


def _sigma(fit: Fit, missed: Floats) -> Floats:
    """What is still missed replaces most of the doubt that all cells share."""
    sigma, weight = fit.fields.sigma, fit.validity.counts * fit.validity.valid
    (typical,) = quantiles(resized(lengths(missed, extent(fit.window.size))[None], weight.shape)[0], weight, (0.5,))
    (shared,) = quantiles(sigma[0], weight, (0.3,))
    replaced = np.minimum(sigma, F(min(shared, TUNING.most_shared * fit.validity.travel[0])))
    local = TUNING.kept_sigma * (sigma - TUNING.dropped_sigma * replaced)
    return np.hypot(local, F(TUNING.added_sigma * min(typical, TUNING.most_missed * shared)))
