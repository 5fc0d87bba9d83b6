"""Lines on top of the preview: flow arrows and feature tracks."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow.result import FlowResult

_BITS = 4  # OpenCV draws at this many binary places of a pixel.
_ARROWS = 150  # about this many in a view


def draw_arrows(view: NDArray[np.uint8], result: FlowResult, full_colour_speed: float) -> None:
    """A grid of arrows where the flow is valid. One at full colour is two thirds of the grid's spacing long."""
    height, width, _ = view.shape
    spacing = max(math.sqrt(width * height / _ARROWS), 20)
    x, y = (np.arange((side % spacing + spacing) / 2, side - spacing / 4, spacing) for side in (width, height))
    places = (x + 1j * y[:, None]).ravel()
    flow, _, valid = result.sample(places.real * result.size[0] / width, places.imag * result.size[1] / height)
    speeds = (flow[:, 0] + 1j * flow[:, 1]) / full_colour_speed
    shafts = spacing * 2 / 3 * speeds / np.maximum(np.abs(speeds) / 1.4, 1)
    shown = valid & (np.abs(shafts) > 2)
    places, shafts = places[shown], shafts[shown]
    tips, barbs = places + shafts / 2, shafts * np.minimum(spacing / 6 / np.abs(shafts), 0.5)
    points = np.column_stack([tips - shafts, tips, tips - barbs * (1 + 0.55j), tips, tips - barbs * (1 - 0.55j)])
    lines = list(_fixed_point(np.dstack([points.real, points.imag])))
    cv2.polylines(view, lines, False, (255, 255, 255), max(round(spacing / 50), 1), cv2.LINE_AA, _BITS)


def draw_tracks(view: NDArray[np.uint8], trails: list[NDArray[np.floating]]) -> None:
    """Each trail is (N, 2) pixels of the view, from old to new. It gets a ring at its head."""
    lines = [_fixed_point(trail) for trail in trails]
    radius = max(min(view.shape[:2]) / 130, 2)
    cv2.polylines(view, lines, False, (225, 225, 225), 1, cv2.LINE_AA, _BITS)
    for line in lines:
        cv2.circle(view, line[-1].tolist(), round(radius * 2**_BITS), (255, 255, 255), 1, cv2.LINE_AA, _BITS)


def _fixed_point(pixels: NDArray[np.floating]) -> NDArray[np.int32]:
    return np.rint(pixels * 2**_BITS).astype(np.int32)
