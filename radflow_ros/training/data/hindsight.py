"""Labels for a recording that has none: the flow at a window's end, as the windows around that time measure it.

Live, the estimator must extrapolate from the past, and that is much of its error. A recording also holds the future.
These labels are model-made, so they share any bias that the teacher has on every window alike.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from radflow_ros.flow.fields import advected, resized
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.pipeline import Fit
from radflow_ros.flow.result import FlowResult
from radflow_ros.training.data.windows import LABEL_SHAPE, TrainingWindow

F = np.float32
REACH = 1.0  # An estimate counts less the further its middle is from the label's time, and from this many windows not.
SPACING, WAIT = 0.25, 1.3  # in windows: between the estimates after a window, and from its end to the last of them


class Measurement(NamedTuple):
    """One window's mean velocity, which held at the window's middle."""

    end_ns: int
    span_ns: int
    field: Floats  # (3, *LABEL_SHAPE), where each point is at `end_ns`: x and y in sensor sides per ns; 1 where valid

    @classmethod
    def of(cls, fit: Fit) -> Measurement:
        parts = fit.fields.motion / F(fit.window.span_ns), fit.validity.valid[None].astype(F)
        return cls(fit.window.end_ns, fit.window.span_ns, np.vstack([resized(part, LABEL_SHAPE) for part in parts]))


class Labeller:
    """Keeps each window of a recording until the estimates after it are in."""

    def __init__(self) -> None:
        self._measured: list[Measurement] = []
        self._waiting: list[tuple[Measurement, TrainingWindow]] = []

    def due_ns(self) -> int | None:
        """When it wants the next estimate, if any window waits."""
        return self._measured[-1].end_ns + int(SPACING * self._measured[-1].span_ns) if self._waiting else None

    def add(self, result: FlowResult | None = None, window: TrainingWindow | None = None) -> list[TrainingWindow]:
        """Takes the next estimate, and its window if that is wanted. Returns the windows that are now finished.

        Where the flow is lost, or without an estimate, all are.
        """
        new = Measurement.of(result.fits[0]) if result and result.fits else None
        now_ns = new.end_ns if new and result and not result.restarted else math.inf
        waiting, self._waiting, finished = self._waiting, [], []
        for own, each in waiting:
            if now_ns > own.end_ns + WAIT * own.span_ns:
                finished.append(replace(each, truth=hindsight(own, self._measured)))
            else:
                self._waiting.append((own, each))
        oldest_ns = min([now_ns, *(own.end_ns for own, _ in self._waiting)])
        self._measured = [each for each in self._measured if each.end_ns + REACH * each.span_ns > oldest_ns]
        if new:
            self._measured.append(new)
            self._waiting += [(new, window)] if window else []
        return [*finished, window] if window and not new else finished


def hindsight(own: Measurement, around: Sequence[Measurement]) -> Floats | None:
    """A `TrainingWindow.truth` for the window of `own`, which is also one of `around`. None if no cell has one."""
    ages = np.array([(own.end_ns - each.end_ns + each.span_ns / 2) / own.span_ns for each in around], F)  # in windows
    near = [(age, each) for age, each in zip(ages, around, strict=True) if -REACH < age < 0.5 + REACH]
    fields = np.array([advected(each.field, own.field[:2] * F(own.end_ns - each.end_ns)) for _, each in near])
    ages = np.array([age for age, _ in near])[:, None, None, None]
    motions, valid = fields[:, :2] * F(own.span_ns), fields[:, 2:] > 0.99
    truth = np.vstack([_at_age_zero(motions, valid, ages - F(age)) for age in (0.5, 0)])
    is_between = (valid & (ages <= 0)).any(axis=0) & (own.field[2:] > 0.99)
    return np.where(is_between, truth, F(np.nan)) if is_between.any() else None


def _at_age_zero(motions: Floats, valid: np.ndarray, ages: Floats) -> Floats:
    """From a weighted straight line through each cell's motions."""
    weights = valid * np.maximum(1 - np.abs(ages) / F(REACH), 0) + F(1e-9)
    weights /= weights.sum(axis=0)
    mean = (weights * ages).sum(axis=0)
    variance = (weights * (ages - mean) ** 2).sum(axis=0) + F(1e-4)
    return np.asarray((weights * (1 - mean * (ages - mean) / variance) * motions).sum(axis=0))
