"""The temporal filter: it corrects flow and sigma with the acceleration seen across windows.

Acceleration is `flow - motion`: the velocity at a window's end, minus its mean velocity. One window cannot tell
acceleration from vibration, so the network underestimates it and raises sigma everywhere. The change of motion between
windows measures the true acceleration. The residual is the part of it that the network missed.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from radflow_ros.flow.fields import advected, magnitude, quantiles, resized, widely_blurred
from radflow_ros.flow.grid import Floats, extent
from radflow_ros.flow.pipeline import Fit
from radflow_ros.flow.tuning import TUNING

F = np.float32


class _History(NamedTuple):
    """Running means over earlier windows."""

    velocity: Floats  # in sensor sides per ns
    age_ns: float  # how long before end_ns that velocity held
    end_ns: int  # the end of the last window
    residual: Floats  # in sensor sides per window


class TemporalFilter:
    """Give it each of a stream's fits, in order. Its output is never used as a prior."""

    def __init__(self) -> None:
        self._history: _History | None = None

    def __call__(self, fit: Fit | None) -> Fit | None:
        history, self._history = self._history, None
        if fit is None:
            return None
        (motion, flow, *_), end_ns, span_ns = fit.fields, fit.window.end_ns, fit.window.span_ns
        velocity, seen = motion / F(span_ns), resized(flow, motion.shape[1:]) - motion
        history = history or _History(velocity, span_ns / 2, end_ns, 0 * seen)
        elapsed, mean_residual = abs(end_ns - history.end_ns) / span_ns, history.residual
        change = velocity - advected(history.velocity, motion * F(elapsed))
        apart = elapsed + history.age_ns / span_ns - 0.5  # in windows, from middle to middle
        if apart > TUNING.velocity_memory / 3:
            residual = change * F(span_ns / 2 / apart) - seen
            step = _correction(fit, seen, residual, mean_residual)
            flow, sigma = flow + resized(step, flow.shape[1:]), _sigma(fit, residual - step)
            fit = replace(fit, fields=fit.fields._replace(flow=flow, sigma=sigma))
            mean_residual = residual + F(math.exp(-elapsed / TUNING.residual_memory)) * (mean_residual - residual)
        kept = math.exp(-elapsed / TUNING.velocity_memory)
        self._history = _History(velocity - F(kept) * change, (0.5 + kept * apart) * span_ns, end_ns, mean_residual)
        return fit


def _correction(fit: Fit, seen: Floats, residual: Floats, mean_residual: Floats) -> Floats:
    """The smooth part of the residual, limited to what has persisted and what the network partly saw."""
    weight = np.sqrt(fit.validity.counts * fit.validity.valid, dtype=F) + F(1e-4)
    weight, sides = resized(weight[None], residual.shape[1:]), extent(fit.window.size)[:, None, None]
    common = resized(widely_blurred(weight * residual, 4) / widely_blurred(weight, 4), residual.shape[1:])
    weighted = common * (weight / weight.sum()) * np.square(sides)
    size = math.sqrt((weighted * common).sum()) + 1e-9  # in r_max
    persistent, seen_along = (float((weighted * each).sum()) / size for each in (mean_residual, seen))
    limit = TUNING.max_correction * (seen_along - TUNING.acceleration_noise * fit.validity.travel[0])
    step = min(size, persistent, limit)
    return common * F(TUNING.correction * max(step, 0) / size)


def _sigma(fit: Fit, residual: Floats) -> Floats:
    """The residual that is left after correction replaces most of the sigma that all cells share."""
    sigma, weight = fit.fields.sigma, fit.validity.counts * fit.validity.valid
    (typical,) = quantiles(resized(magnitude(residual, extent(fit.window.size))[None], weight.shape)[0], weight, (0.5,))
    (common,) = quantiles(sigma[0], weight, (0.3,))
    replaced = np.minimum(sigma, F(min(common, TUNING.max_common_sigma * fit.validity.travel[0])))
    local = TUNING.sigma_scale * (sigma - TUNING.common_sigma_removed * replaced)
    return np.hypot(local, F(TUNING.residual_scale * min(typical, TUNING.max_residual * common)))
