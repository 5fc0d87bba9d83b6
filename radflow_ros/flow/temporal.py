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
    missed: Floats  # the acceleration that the network missed; only its direction is used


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
        elapsed = (end_ns - history.end_ns) / span_ns
        change = velocity - advected(history.velocity, motion * F(elapsed))
        apart = elapsed + history.age_ns / span_ns - 0.5  # in windows, from middle to middle
        kept, missed = F(math.exp(-abs(elapsed) / TUNING.memory)), history.missed
        if apart > TUNING.memory / 3:
            missed = change * F(span_ns / 2 / apart) - own
            if elapsed < TUNING.dense_history:
                flow = flow + resized(_correction(fit, missed, (own, history.missed)), flow.shape[1:])
            fit = replace(fit, fields=fit.fields._replace(flow=flow, sigma=_sigma(fit, missed)))
        age_ns, missed = (0.5 + float(kept) * apart) * span_ns, missed + kept * (history.missed - missed)
        self._history = _History(velocity - kept * change, age_ns, end_ns, missed)
        return fit


def _sigma(fit: Fit, missed: Floats) -> Floats:
    """What the network missed replaces most of the doubt that all cells share."""
    sigma, weight = fit.fields.sigma, fit.validity.counts * fit.validity.valid
    (typical,) = quantiles(resized(lengths(missed, extent(fit.window.size))[None], weight.shape)[0], weight, (0.5,))
    (shared,) = quantiles(sigma[0], weight, (0.3,))
    kept, dropped, added = TUNING.calibration
    return np.hypot(kept * (sigma - dropped * np.minimum(sigma, shared)), F(added * typical))


def _correction(fit: Fit, missed: Floats, witnesses: tuple[Floats, ...]) -> Floats:
    """The part of `missed` that a wide neighbourhood shares, if each witness points the same way."""
    weight = np.sqrt(fit.validity.counts * fit.validity.valid, dtype=F) + F(1e-4)
    weight, sides = resized(weight[None], missed.shape[1:]), extent(fit.window.size)[:, None, None]
    shared = resized(widely_blurred(weight * missed, 4) / widely_blurred(weight, 4), missed.shape[1:])

    def mean_product(other: Floats) -> float:
        return float((weight * shared * other * sides**2).sum() / weight.sum())

    size = math.sqrt(mean_product(shared)) / fit.validity.travel[0]
    least, most = TUNING.correction
    is_confirmed = size > least and min(map(mean_product, witnesses)) > 0
    return shared * F(TUNING.gain * min(size - least, most) / size if is_confirmed else 0)
