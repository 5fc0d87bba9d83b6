"""Where flow is given: where events bear it out, and sigma covers its error. Slow flow is as valid as fast."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow.evidence import Alignment
from radflow_ros.flow.fields import Fields, event_counts, lengths, quantiles, resized
from radflow_ros.flow.grid import Floats, extent
from radflow_ros.flow.tuning import TUNING
from radflow_ros.flow.window import Window

Mask = NDArray[np.bool_]
Speeds = tuple[Floats | float, float]
"""The slowest, which may differ from cell to cell, and the fastest, in r_max a ns."""
ANY_SPEED: Speeds = (0.0, math.inf)


@dataclass(frozen=True)
class Validity:
    """Its arrays have the flow's rows and columns."""

    valid: Mask
    moving: Mask  # valid, and clearly not at rest
    counts: NDArray[np.intp]  # of recent events
    share: float  # of those, the ones that have flow
    travel: list[float]  # the median and the 90th percentile of the moving ones' motion, in r_max


def validity(window: Window, fields: Fields, evidence: Alignment, speeds: Speeds) -> Validity | None:
    """None if nothing clearly moves."""
    sides, shape, sigma = extent(window.size), fields.flow.shape[1:], fields.sigma[0]
    motion, counts = resized(fields.motion, shape), event_counts(window.recent, window.size, shape)
    speed, travel = lengths(fields.flow, sides), lengths(motion, sides)
    confidence, correlation, lead = (resized(each, shape)[0] for each in (fields.confidence, *evidence[1:]))

    wanted = (speed >= speeds[0] * window.span_ns) & (speed <= speeds[1] * window.span_ns)
    confident = wanted & (confidence > TUNING.confident) & (speed >= np.maximum(sigma, TUNING.slowed * travel))
    aligned = correlation > TUNING.aligned
    moving = confident & aligned & (lead > TUNING.lead)
    weight = counts * moving
    # An edge that creeps over the pixels fires them in turn, which looks like fast motion along it. But a real motion
    # of that length would have blurred the unwarped image.
    owed = TUNING.blurred * correlation * np.minimum(travel / TUNING.travel[0], 1)
    if (total := weight.sum()) < TUNING.fewest or (counts * (confident & aligned) * (lead - owed)).sum() < 0:
        return None
    typical, typical_sigma = (float((weight * each).sum() / total) for each in (travel, sigma))

    # The network is never confident of slow flow. Beside something fast, slow flow may be a blurred boundary.
    gentle = cv2.dilate(speed, _disc(TUNING.hole, shape)) - speed < TUNING.gentle * typical
    slow = wanted & gentle & (sigma < TUNING.slow_sigma * typical)
    near_events = cv2.dilate(np.sign(counts).astype(np.uint8), _disc(TUNING.reach, shape)) > 0
    borne_out = (correlation > TUNING.weakly_aligned) | (sigma < TUNING.extrapolated * typical_sigma)
    valid = near_events & ((confident & borne_out) | (slow & aligned))
    enclosed = cv2.morphologyEx(valid.astype(np.uint8), cv2.MORPH_CLOSE, _disc(TUNING.hole, shape)) > 0
    valid |= enclosed & slow & (speed < typical / 2)

    # Accelerating motion needs a shorter window.
    reach = np.maximum(travel, speed) + lengths(fields.flow - motion, sides) / 2
    share = float((counts * valid).sum() / counts.sum())
    return Validity(valid, moving, counts, share, quantiles(reach, weight, (0.5, 0.9)))


@cache
def _disc(radius: float, shape: tuple[int, int]) -> NDArray:
    """`radius` is in r_max on a sensor of 4:3."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius * shape[1] / 1.6) + 1,) * 2)
