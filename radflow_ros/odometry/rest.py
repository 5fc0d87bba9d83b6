"""Whether the camera is at rest. It then sends next to no events, but so does one that moves before a blank wall.

The event rate is the scene's texture times the speed. While there is flow, that gives the texture. Once there is none,
the texture and the event rate give a limit to the speed.
"""

from __future__ import annotations

import math

import numpy as np

from radflow_ros.events.batch import NS_PER_S, Events
from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.camera import Camera
from radflow_ros.odometry.samples import CELLS, FEWEST, Samples

_GRID = (
    7  # cells along each side. Rates are those of the median cell, which an object in part of the view leaves alone.
)
_SPAN_NS = 30_000_000  # Events are counted over this time.
_MOST_EVENTS = 4000  # A sample of this many is enough.
_MEMORY = 0.03  # rad. The texture is averaged over this much of the latest motion.
_UNKNOWN_SPEED = 1.0  # rad/s, for a camera of which nothing is known
_FOREIGN_FLOW = 4.0  # After a rest, flow that is this many times faster than the limit belongs to a passing object.
_NOISE_RATE = 1.0  # events a pixel and second. More than this,
_ONE_POLARITY = 0.85  # with this share of one polarity, mean that the light has changed.


class RestDetector:
    """Give it each estimate, in order. Speeds are those of the image, in rad/s."""

    def __init__(self, camera: Camera) -> None:
        self._size = camera.size
        self._t_ns: int | None = None
        self.last_speed = 0.0  # of the camera's last flow
        self._sums = np.zeros(3)  # over the latest motion: a cell's events, seconds and radians
        self._noise = math.inf  # a cell's lowest event rate since the last flow

    def update(self, result: FlowResult, samples: Samples) -> float | None:
        """A limit to the camera's speed, given the estimate and its samples.

        There is none if the flow is the camera's own, or if the camera has not yet been seen to move.
        """
        step_ns, self._t_ns = 0 if self._t_ns is None else result.t_ns - self._t_ns, result.t_ns
        if step_ns <= 0:
            self._sums, self._noise = np.zeros(3), math.inf
        span_ns, events = min(result.window_ns, _SPAN_NS), result.window_events
        events = events[int(events.t.searchsorted(result.t_ns - span_ns, "right")) :]
        count, span = self._median_count(events), span_ns / NS_PER_S
        rate = (count + 1) / span  # A count of 0 only shows that the rate is low.
        was_resting = math.isfinite(self._noise)
        if len(samples) >= FEWEST and not (was_resting and samples.speed > _FOREIGN_FLOW * self._limit(rate)):
            speed, seconds = samples.speed, min(step_ns or _SPAN_NS, _SPAN_NS) / NS_PER_S
            is_textured = len(samples) > CELLS / 2  # Otherwise the median cell has only noise.
            self._sums *= math.exp(-speed * seconds / _MEMORY)
            self._sums += seconds * np.array([count / span * is_textured, 1, speed])
            self.last_speed, self._noise = speed, math.inf
            return None
        is_busy = count / span > _NOISE_RATE * math.prod(self._size) / _GRID**2
        if is_busy and not 1 - _ONE_POLARITY < events.p.mean() < _ONE_POLARITY:
            self._sums[0] = 0  # The texture may now be too dark to see.
        return self._without_flow(rate)

    def idle(self) -> float | None:
        """The limit for a camera that is known to run, but has sent no event since the last estimate."""
        return self._without_flow(NS_PER_S / _SPAN_NS)

    def _without_flow(self, rate: float) -> float | None:
        if not self._sums.any():
            return None
        self._noise = min(self._noise, rate)
        return self._limit(rate)

    def _limit(self, rate: float) -> float:
        events, seconds, radians = self._sums
        texture = (events - self._noise * seconds) / radians  # events a radian
        unknown = math.hypot(self.last_speed, _UNKNOWN_SPEED)
        return min(rate / texture, unknown) if texture > 0 else unknown

    def _median_count(self, events: Events) -> float:
        step, (width, height) = 1 + len(events) // _MOST_EVENTS, self._size
        column, row = events.x[::step].astype(int) * _GRID // width, events.y[::step].astype(int) * _GRID // height
        return step * float(np.sort(np.bincount(row * _GRID + column, minlength=_GRID**2))[_GRID**2 // 2])
