"""The colour wheel: hue is direction, and colour deepens from white with speed."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

_RADIUS = 128  # of the lookup table, in entries
# Clockwise on the screen from rightwards. All are bright, so that no direction vanishes on the dark ground.
_RIM_RGB = [
    (255, 60, 80),
    (255, 140, 20),
    (250, 225, 20),
    (80, 235, 70),
    (0, 225, 225),
    (40, 140, 255),
    (145, 95, 255),
    (250, 70, 220),
]


def colours(flow: NDArray[np.float32]) -> NDArray[np.uint8]:
    """BGR for finite (H, W, 2) flow, in units of the speed that gets full colour."""
    u, v = cv2.split(flow)
    gain = _RADIUS / np.maximum(cv2.magnitude(u, v), np.float32(1))
    return np.asarray(cv2.remap(_table(), u * gain + _RADIUS, v * gain + _RADIUS, cv2.INTER_NEAREST), np.uint8)


@cache
def _table() -> NDArray[np.uint8]:
    v, u = np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 1] / _RADIUS
    turns, stops = np.arctan2(v, u) / (2 * np.pi), np.arange(len(_RIM_RGB)) / len(_RIM_RGB)
    rim = np.dstack([np.interp(turns, stops, channel, period=1) for channel in np.transpose(_RIM_RGB)[::-1]])
    depth = np.minimum(np.hypot(u, v), 1)[..., None] ** 0.55
    return np.rint(255 + depth * (rim - 255)).astype(np.uint8)
