"""Flow as an autopilot takes it from a downward sensor: radians since the previous message, with rotation left in."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.events.timestamp_filter import GAP_NS
from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.camera import Array, Camera
from radflow_ros.odometry.least_squares import median, robust_fit
from radflow_ros.odometry.rest import RestDetector
from radflow_ros.odometry.samples import CELLS, FEWEST, Sampler, Samples

HOVER_QUALITY = 50  # There is no flow, and the ground has a texture that would show any.
# The ground fills the view, so flow in only part of it may be an object's. Between these shares, that doubt fades.
_OBJECT_COVER = (0.4, 0.85)
_UNEVEN = 10.0  # Flow that level ground does not explain, as of falling snow, counts this many times as error.
# In rad/s:
_HOVER_LIMIT = 0.1  # The event rate must show that the image is slower than this.
_BEFORE_HOVER = 0.25  # An aircraft cannot stop at once, so events that cease from faster motion mean a fault.
_HALF_QUALITY_ERROR = 0.15
_WORST_ERROR = 0.5  # PX4 expects about this much at the lowest quality. Flow that may be worse gets quality 0.


@dataclass(frozen=True)
class IntegratedFlow:
    """For a camera that looks down with the top of its image forward. Axes are PX4's: forward, right, down."""

    t_ns: int  # the interval's end, on the events' clock
    span_ns: int
    x: float  # rad; negative when flying right. PX4's pixel_flow[0], and mavros's integrated_x
    y: float  # rad; positive when flying forward. PX4's pixel_flow[1], and minus mavros's integrated_y
    quality: int  # 0 (invalid) to 255


def forward_right_down(optical: Array) -> Array:
    """A vector in the optical frame, in PX4's axes."""
    return np.array([-optical[1], optical[0], optical[2]])


class FlowIntegrator:
    """Its intervals follow one another without gap or overlap, and PX4 adds them up: send every one."""

    def __init__(self, camera: Camera) -> None:
        self._sampler, self._rest = Sampler(camera), RestDetector(camera)
        self._end_ns: int | None = None
        self._rate: Array | None = None  # rad/s at `_end_ns`

    def update(self, result: FlowResult) -> IntegratedFlow | None:
        """The interval up to this estimate. None for the first, and the first after time jumped."""
        if result.restarted and result.t_ns <= (self._end_ns or 0):
            self._end_ns = None
        samples = self._sampler(result)
        limit = self._rest.update(result, samples)
        if limit is not None or len(samples) < FEWEST:
            return self._without_flow(result.t_ns, limit)
        return self._advance(result.t_ns, *self._measure(samples))

    def idle(self, t_ns: int) -> IntegratedFlow | None:
        """For a camera that is known to be running, but has sent no event up to `t_ns`."""
        return self._without_flow(t_ns, self._rest.idle())

    def _measure(self, samples: Samples) -> tuple[Array | None, int]:
        """The flow on the optical axis, where PX4 takes it to be, from a fit of level ground. And its quality."""
        (wx, wy, _, vx, vy, _), residuals, weights = robust_fit(samples.design, samples.flow, samples.sigma)
        rate, used = np.array([-wy - vx, wx - vy]), weights > 0
        measured = (np.maximum(residuals, 1) * samples.sigma)[used].mean() * math.sqrt(CELLS / used.sum())
        may_be_object = np.interp(self._sampler.cover(samples.points[used]), _OBJECT_COVER, (1, 0))
        foreign = may_be_object * max(math.hypot(*rate), samples.speed)
        if math.hypot(measured, foreign) > _WORST_ERROR:
            return None, 0
        # Uneven ground only lowers the quality, since an aircraft over bushes still needs its flow.
        uneven = min(_UNEVEN * median(residuals * samples.sigma), samples.speed)
        return rate, max(round(255 / (1 + math.hypot(measured, foreign, uneven) / _HALF_QUALITY_ERROR)), 1)

    def _without_flow(self, t_ns: int, limit: float | None) -> IntegratedFlow | None:
        if limit is not None and limit < _HOVER_LIMIT and self._rest.last_speed < _BEFORE_HOVER:
            return self._advance(t_ns, np.zeros(2), HOVER_QUALITY)
        return self._advance(t_ns, None, 0)

    def _advance(self, t_ns: int, rate: Array | None, quality: int) -> IntegratedFlow | None:
        start_ns, earlier = self._end_ns, self._rate
        if start_ns is not None and t_ns <= start_ns:
            return None
        self._end_ns, self._rate = t_ns, rate
        if start_ns is None or t_ns - start_ns > GAP_NS:
            return None
        mean = np.zeros(2) if rate is None else rate if earlier is None else (rate + earlier) / 2
        x, y = mean * (t_ns - start_ns) / NS_PER_S
        return IntegratedFlow(t_ns, t_ns - start_ns, float(x), float(y), quality)
