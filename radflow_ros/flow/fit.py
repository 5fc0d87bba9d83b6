"""Fitting the flow in one window of the buffer."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events, Size
from radflow_ros.events.buffer import RingBuffer
from radflow_ros.events.hot_pixels import HotPixelFilter
from radflow_ros.flow.cells import weighted_quantile
from radflow_ros.flow.cpu.measurer import Measurer
from radflow_ros.flow.grid import Floats, Grid, extent
from radflow_ros.flow.model_file import MEASURED
from radflow_ros.flow.runtime import Fields, Model
from radflow_ros.flow.voxel import Voxeliser
from radflow_ros.jit import kernel

F = np.float32
NEWEST = 0.3  # The part of a window whose events show where something still moves.
LATEST, SILENT = 0.16, 0.4  # Motion has stopped if this last part of a window has this share of its event rate.
CONFIDENT = 0.5
DRIFT = 0.01  # r_max a window. Noisy pixels can look like flow this slow, so an unsure flow must exceed it.
SLOWED = 0.65  # Flow this far below the window's mean is mostly the past: a shorter window must confirm it.
MIN_EVENTS = 20  # in the newest part, for there to be any flow
SETTLED = 0.12  # Rounds stop when the typical step is this small a share of the motion.


@dataclass(frozen=True)
class Fit:
    end_ns: int
    span_ns: int
    count: int  # of the window's events, before thinning
    events: Events  # after thinning, without hot pixels
    newest: Events  # those in the window's newest part
    fields: Fields | None = None  # None where nothing was seen to move
    trusted: float = 0.0  # the share of the newest events whose flow the network is confident of
    travel: tuple[float, float] = (0.0, 0.0)  # the median and the 90th percentile of their motion, in r_max
    weight: NDArray[np.int32] | None = None  # how many of those each cell of the motion has
    activity: NDArray[np.int32] | None = None  # and how many of all the newest events


class Fitter:
    def __init__(self, size: Size, model: Model, buffer: RingBuffer, max_events: int) -> None:
        self.size, self.buffer, self.max_events = size, buffer, max_events
        self.stage_seconds: dict[str, float] = defaultdict(float)
        self._model, self._extent = model, extent(size)
        self._without_hot_pixels = HotPixelFilter(size)
        self._voxeliser = Voxeliser(model.grid, size)
        self._measurer = Measurer(model.grid) if model.measures and isinstance(model.grid, Grid) else None
        self._clock = 0.0
        self._slowest: Floats | float = 0.0
        self._fastest = math.inf

    @contextmanager
    def only_between(self, slowest: Floats | float, fastest: float = math.inf) -> Iterator[None]:
        """Meanwhile, fits are confident only of such speeds, in r_max a ns. `slowest` may differ from cell to cell."""
        self._slowest, self._fastest = slowest, fastest
        try:
            yield
        finally:
            self._slowest, self._fastest = 0.0, math.inf

    def fit(self, end_ns: int, span_ns: int, prior: Floats | None, least_rounds: int, most_rounds: int) -> Fit:
        self._clock, start_ns = time.perf_counter(), end_ns - span_ns
        events = self._without_hot_pixels(self.buffer.window(start_ns, end_ns, self.max_events))
        newest = events[int(events.t.searchsorted(end_ns - int(NEWEST * span_ns))) :]
        window = end_ns, span_ns, self.buffer.count(start_ns, end_ns), events, newest
        self.lap("buffer")
        if not MIN_EVENTS <= len(newest) < len(events) or _fell_silent(events, end_ns, span_ns) or not most_rounds:
            return Fit(*window)
        inputs = {"voxel": self._voxeliser.evened(events, start_ns, end_ns), "extent": self._extent}
        if self._measurer:
            self._measurer.load(inputs["voxel"], self._extent)
        prior = np.zeros((2, *self._model.field_shape), np.float32) if prior is None else prior
        activity = event_counts(newest, self.size, prior.shape[1:])
        self.lap("voxel")
        for done in range(1, most_rounds + 1):
            if self._measurer:
                inputs[MEASURED] = self._measurer(prior)[: self._model.measures]
                self.lap("measure")
            fields = self._model.run(prior=prior, **inputs)
            if not all(math.isfinite(field.sum()) for field in fields):
                raise RadflowError("the model gave values that are not numbers: train or export it again")
            least = np.maximum(least_speed(fields.coarse_sigma[0]), np.float32(self._slowest * span_ns))
            limits = least, min(self._fastest * span_ns, 1e9)
            weight, reach, step, travel = _vouched(
                prior, fields.motion, fields.coarse_flow, self._extent, *limits, activity, fields.confidence[0]
            )
            prior = fields.motion
            self.lap("network")
            settled = done >= least_rounds and step <= SETTLED * travel
            if settled or not self._model.takes_prior:
                break
        if (vouched := int(weight.sum())) < MIN_EVENTS:
            return Fit(*window)
        median, high = (weighted_quantile(reach, weight, share) for share in (0.5, 0.9))
        return Fit(*window, fields, vouched / len(newest), (median, high), weight, activity)

    def lengths(self, field: Floats) -> Floats:
        """In r_max, of vectors in the sensor's sides."""
        x, y = field[0] * self._extent[0], field[1] * self._extent[1]
        return np.sqrt(x * x + y * y)

    def lap(self, stage: str) -> None:
        before, self._clock = self._clock, time.perf_counter()
        self.stage_seconds[stage] += self._clock - before


def least_speed(sigma: Floats) -> Floats:
    """Of a flow that is reported. Both are in r_max a window."""
    return sigma + np.minimum(2 * sigma, np.float32(DRIFT))


@kernel
def _vouched(
    prior: Floats,
    motion: Floats,
    flow: Floats,
    extent: Floats,
    least: Floats,
    most: float,
    activity: NDArray[np.int32],
    confidence: Floats,
) -> tuple[NDArray[np.int32], Floats, float, float]:
    """Clears the confidence where the speed is out of bounds. Lengths are in r_max.

    Returns each cell's confident events, how far it reaches, and those events' summed step from the prior and motion.
    """
    weight, reach, steps, travels = np.empty_like(activity), np.empty_like(confidence), F(0), F(0)
    for row in range(len(reach)):
        for i in range(reach.shape[1]):
            x, y = motion[0, row, i] * extent[0], motion[1, row, i] * extent[1]
            u, v = flow[0, row, i] * extent[0], flow[1, row, i] * extent[1]
            dx, dy = x - prior[0, row, i] * extent[0], y - prior[1, row, i] * extent[1]
            travel, speed = np.sqrt(x * x + y * y), np.sqrt(u * u + v * v)
            confidence[row, i] *= (speed >= max(least[row, i], F(SLOWED) * travel)) & (speed <= F(most))
            weight[row, i] = events = activity[row, i] * (confidence[row, i] > F(CONFIDENT))
            reach[row, i] = max(travel, speed) + np.sqrt((u - x) ** 2 + (v - y) ** 2) / F(2)  # Bends need less time.
            steps, travels = steps + F(events) * np.sqrt(dx * dx + dy * dy), travels + F(events) * travel
    return weight, reach, float(steps), float(travels)


def _fell_silent(events: Events, end_ns: int, span_ns: int) -> bool:
    """Motion has stopped, though most of the window still shows it."""
    latest = len(events) - events.t.searchsorted(end_ns - int(LATEST * span_ns))
    return bool(latest < SILENT * LATEST * len(events))


def event_counts(events: Events, size: Size, shape: tuple[int, ...]) -> NDArray[np.int32]:
    """In each cell of a field of (rows, columns)."""
    counts = np.zeros(shape, np.int32)
    _count(events.x, events.y, shape[1] / size[0], shape[0] / size[1], counts)
    return counts


@kernel
def _count(x: NDArray[np.int16], y: NDArray[np.int16], across: float, down: float, counts: NDArray[np.int32]) -> None:
    cells, flat = np.empty(len(x), np.uint32), counts.reshape(-1)
    for i in range(len(x)):  # By itself, this loop runs on vectors.
        row, column = np.int32((F(y[i]) + F(0.5)) * F(down)), np.int32((F(x[i]) + F(0.5)) * F(across))
        cells[i] = np.int32(row * np.int32(counts.shape[1])) + column
    for cell in cells:
        flat[cell] += 1
