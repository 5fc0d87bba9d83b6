"""The strip under the preview: the time, and the colour wheel with its scale."""

from __future__ import annotations

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Size
from radflow_ros.render.wheel import colours

_PLATE, _INK = (40, 32, 29), (232, 228, 226)  # BGR
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_NARROWEST = 200  # pixels. The text does not fit under a narrower view, so that has no strip.


def legend_height(width: int) -> int:
    return 2 * max(width // 32, 11) if width >= _NARROWEST else 0


def draw_legend(strip: NDArray[np.uint8], seconds: float, full_colour_speed: float) -> None:
    height, width, _ = strip.shape
    if height:
        strip[:] = _scale((width, height), full_colour_speed)
        _write(strip, f"{seconds:.2f} s", height // 3)


@lru_cache(maxsize=4)
def _scale(size: Size, speed: float) -> NDArray[np.uint8]:
    (width, height), radius = size, 0.42 * size[1]
    v, u = np.mgrid[:height, :width].astype(np.float32)
    u, v = u - np.float32(width - 0.7 * height), v - np.float32((height - 1) / 2)
    disc = np.clip(radius + 0.5 - np.hypot(u, v), 0, 1)[..., None]
    strip = np.rint(disc * colours(np.dstack([u, v]) / np.float32(radius)) + (1 - disc) * _PLATE).astype(np.uint8)
    _write(strip, f"{speed:.0f} px/s", round(width - 1.4 * height), right_aligned=True)
    return strip


def _write(strip: NDArray[np.uint8], text: str, x: int, right_aligned: bool = False) -> None:
    scale, thickness = max(len(strip) / 75, 0.4), max(len(strip) // 36, 1)
    (width, height), _ = cv2.getTextSize(text, _FONT, scale, thickness)
    origin = x - width * right_aligned, (len(strip) + height) // 2 - 1
    cv2.putText(strip, text, origin, _FONT, scale, _INK, thickness, cv2.LINE_AA)
