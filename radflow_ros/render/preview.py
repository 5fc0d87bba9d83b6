"""A picture of flow for people: events lit in the colour of their motion, with a legend."""

from __future__ import annotations

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events
from radflow_ros.kernels.jit import kernel
from radflow_ros.render.wheel import colours

_GROUND = (24, 18, 16)  # BGR
_NO_FLOW = 110  # The grey of events that have no flow.
_WASH = 0.2  # How much of its colour a pixel with flow and no event gets.
_SCALES = np.outer(10 ** np.arange(1, 7), [1, 1.5, 2, 3, 5, 7]).ravel()  # px/s
_SMALLEST_WITH_LEGEND = 96  # pixels a side


class Preview:
    """Draws one stream. It remembers the colour scale, which moves only when the speeds have clearly left it."""

    def __init__(self) -> None:
        self.full_colour_speed = float(_SCALES[0])  # px/s
        self._typical_speed: float | None = None

    def draw(self, flow: NDArray[np.float32], events: Events) -> NDArray[np.uint8]:
        """A bgr8 image as large as `flow`, which is (H, W, 2) px/s with NaN where unknown."""
        flow = np.array(flow, np.float32, order="C")
        known = np.isfinite(flow[..., 0] + flow[..., 1])
        self._follow(flow, known, events)
        cv2.patchNaNs(flow, 0)
        image = colours(flow / np.float32(self.full_colour_speed))
        _light(image, known, events.x, events.y)
        if min(known.shape) >= _SMALLEST_WITH_LEGEND:
            radius = max(min(known.shape) // 16, 11)
            picture, opacity = _legend(radius, self.full_colour_speed)
            corner = image[-picture.shape[0] :, -picture.shape[1] :]
            corner[:] = picture + (1 - opacity) * corner
        return image

    def _follow(self, flow: NDArray[np.float32], known: NDArray[np.bool_], events: Events) -> None:
        some = events[:: len(events) // 2000 + 1]
        vectors = flow[some.y, some.x][known[some.y, some.x]]
        if not len(vectors):
            return
        speed = max(float(np.percentile(np.hypot(*vectors.T), 90)), 1.0)
        earlier = self._typical_speed
        self._typical_speed = speed if earlier is None else earlier * (speed / earlier) ** 0.1
        if earlier is None or not 0.45 < self._typical_speed / self.full_colour_speed < 1.4:
            self.full_colour_speed = float(_SCALES[np.abs(np.log(_SCALES / self._typical_speed)).argmin()])


def warm_up() -> None:
    Preview().draw(np.zeros((8, 8, 2), np.float32), Events.of([0], [0], [0], [1]))


def draw_tracks(image: NDArray[np.uint8], trails: list[NDArray[np.floating]]) -> None:
    """Draw each trail, (N, 2) pixels from old to new, with a ring at its head."""
    bits = 4
    lines = [np.rint(trail * 2**bits).astype(np.int32) for trail in trails]
    radius = max(min(image.shape[:2]) / 100, 2)
    cv2.polylines(image, lines, False, (225, 225, 225), 1, cv2.LINE_AA, bits)
    for line in lines:
        cv2.circle(image, line[-1].tolist(), round(radius * 2**bits), (255, 255, 255), 1, cv2.LINE_AA, bits)


@kernel
def _light(image: NDArray[np.uint8], known: NDArray[np.bool_], x: NDArray[np.int16], y: NDArray[np.int16]) -> None:
    """Dim the colours towards the ground, the less the more events a pixel has."""
    height, width = known.shape
    counts = np.zeros((height, width), np.uint8)
    lit = 0
    for i in range(len(x)):
        if 0 <= x[i] < width and 0 <= y[i] < height:
            lit += counts[y[i], x[i]] == 0
            counts[y[i], x[i]] = min(counts[y[i], x[i]] + 1, 255)
    glow = 1 - np.exp(-1.4 * np.arange(256) * max(lit, 1) / max(len(x), 1))
    for row in range(height):
        for column in range(width):
            share = glow[counts[row, column]]
            if known[row, column]:
                share += _WASH * (1 - share)
            for channel in range(3):
                colour = image[row, column, channel] if known[row, column] else _NO_FLOW
                image[row, column, channel] = _GROUND[channel] + share * (colour - _GROUND[channel])


@lru_cache(maxsize=8)
def _legend(radius: int, speed: float) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The wheel above its label, on a dark plate: colours already multiplied by opacity, and the opacity."""
    label, font, font_scale = f"{speed:.0f} px/s", cv2.FONT_HERSHEY_SIMPLEX, max(radius / 50, 0.3)
    thickness, pad = max(radius // 24, 1), math.ceil(radius / 4)
    (label_width, label_height), descent = cv2.getTextSize(label, font, font_scale, thickness)
    width, height = max(label_width, 2 * radius) + 2 * pad, 2 * radius + label_height + descent + 3 * pad
    v, u = np.mgrid[:height, :width].astype(np.float32)
    u, v = u - (width - 1) / 2, v - pad - radius
    disc = np.clip(radius + 0.5 - np.hypot(u, v), 0, 1)[..., None]
    text = np.zeros((height, width), np.uint8)
    origin = ((width - label_width) // 2, height - pad - descent)
    cv2.putText(text, label, origin, font, font_scale, (255,), thickness, cv2.LINE_AA)
    ink = text[..., None] / 255
    plate = 0.85 * (1 - disc - ink)
    picture = disc * colours(np.dstack([u, v]) / np.float32(radius)) + ink * 240 + plate * _GROUND
    return picture.astype(np.float32), (disc + ink + plate).astype(np.float32)
