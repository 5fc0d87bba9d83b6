"""Where flow is given: where the events support it, and sigma covers its error. Slow flow is as valid as fast."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow.alignment import Alignment
from radflow_ros.flow.fields import Fields, event_counts, magnitude, quantiles, resized
from radflow_ros.flow.grid import Floats, extent
from radflow_ros.flow.tuning import TUNING
from radflow_ros.flow.window import Window

Mask = NDArray[np.bool_]
Speeds = tuple[Floats | float, float]
"""The lowest and highest speed, in r_max per ns. The lowest may differ from cell to cell."""
ANY_SPEED: Speeds = (0.0, math.inf)


@dataclass(frozen=True)
class Validity:
    """Its arrays have the flow's rows and columns."""

    valid: Mask
    moving: Mask  # valid, and clearly not at rest
    counts: NDArray[np.intp]  # of recent events
    fraction: float  # of the recent events, those that have flow
    travel: list[float]  # median and 90th percentile of the moving events' displacement over the window, in r_max


def validity(window: Window, fields: Fields, evidence: Alignment, speeds: Speeds) -> Validity | None:
    """None if nothing clearly moves."""
    sides, shape, sigma = extent(window.size), fields.flow.shape[1:], fields.sigma[0]
    motion, counts = resized(fields.motion, shape), event_counts(window.recent, window.size, shape)
    speed, travel = magnitude(fields.flow, sides), magnitude(motion, sides)
    confidence, correlation, gain = (resized(each, shape)[0] for each in (fields.confidence, *evidence[1:]))

    wanted = (speed >= speeds[0] * window.span_ns) & (speed <= speeds[1] * window.span_ns)
    still_going = speed >= np.maximum(sigma, TUNING.min_end_speed * travel)
    confident = wanted & still_going & (confidence > TUNING.min_confidence)
    aligned = correlation > TUNING.min_correlation
    moving = confident & aligned & (gain > TUNING.min_gain)
    weight = counts * moving
    # A slow, slanted edge fires its pixels one after another, which looks like fast motion along the edge. Real motion
    # that fast would blur the unwarped image, so warping must gain correlation in step with the travel.
    expected_gain = TUNING.gain_at_full_travel * correlation * np.minimum(travel / TUNING.travel[0], 1)
    is_alias = (counts * (confident & aligned) * (gain - expected_gain)).sum() < 0
    if (total := weight.sum()) < TUNING.min_events or is_alias:
        return None
    typical, typical_sigma = (float((weight * each).sum() / total) for each in (travel, sigma))

    # The network is never confident of slow flow. Beside something fast, slow flow may be a blurred boundary.
    no_fast_neighbour = cv2.dilate(speed, _disc(TUNING.hole_radius, shape)) - speed < TUNING.slow_neighbours * typical
    slow = wanted & no_fast_neighbour & (sigma < TUNING.slow_sigma * typical)
    near_events = cv2.dilate(np.sign(counts).astype(np.uint8), _disc(TUNING.event_radius, shape)) > 0
    supported = (correlation > TUNING.confident_correlation) | (sigma < TUNING.confident_sigma * typical_sigma)
    valid = near_events & ((confident & supported) | (slow & aligned))
    enclosed = cv2.morphologyEx(valid.astype(np.uint8), cv2.MORPH_CLOSE, _disc(TUNING.hole_radius, shape)) > 0
    valid |= enclosed & slow & (speed < typical / 2)

    # Accelerating motion needs a shorter window.
    worst_travel = np.maximum(travel, speed) + magnitude(fields.flow - motion, sides) / 2
    fraction = float((counts * valid).sum() / counts.sum())
    return Validity(valid, moving, counts, fraction, quantiles(worst_travel, weight, (0.5, 0.9)))


@cache
def _disc(radius: float, shape: tuple[int, int]) -> NDArray:
    """A structuring element for a field of this shape. `radius` is in r_max, for a sensor of 4:3."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius * shape[1] / 1.6) + 1,) * 2)
