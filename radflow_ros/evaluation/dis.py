"""The baseline that needs no training: OpenCV's DIS between the two halves of a window."""

from __future__ import annotations

import cv2
import numpy as np

from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.flow.grid import Floats

BLUR = 1.2  # pixels
SATURATED = 0.5  # percent of the pixels
SMALLEST_SIDE = 64  # Smaller images are padded: DIS's pyramid cannot take them.


def dis_flow(events: Events, size: Size, end_ns: int, window_ns: int) -> Floats:
    """(height, width, 2) in px/s, from those of the time-ordered `events` that lie in the window."""
    start, middle, end = events.t.searchsorted([end_ns - window_ns, end_ns - window_ns // 2, end_ns + 1])
    halves = np.array([_signed_image(half, size) for half in (events[start:middle], events[middle:end])])
    gain = 127 / max(np.percentile(np.abs(halves), 100 - SATURATED), 1e-6)
    padding = [(0, max(SMALLEST_SIDE - side, 0)) for side in size[::-1]]
    early, late = (np.pad(np.clip(128 + gain * half, 0, 255).astype(np.uint8), padding, "edge") for half in halves)
    # Backwards, so that the flow lies on the later half's pixels.
    backwards = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(late, early, None)  # type: ignore[call-overload]
    return backwards[: size[1], : size[0]] * np.float32(-2 * NS_PER_S / window_ns)


def _signed_image(events: Events, size: Size) -> Floats:
    width, height = size
    sums = np.bincount(events.y.astype(np.intp) * width + events.x, 2.0 * events.p - 1, width * height)
    return np.asarray(cv2.GaussianBlur(sums.reshape(height, width).astype(np.float32), (0, 0), BLUR), np.float32)
