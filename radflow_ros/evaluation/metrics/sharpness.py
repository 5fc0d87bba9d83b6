"""FWL and RSAT: how well a flow lines up a window's events, which needs no ground truth. Zero flow scores 1 on both.

`events` are in time order, and `flow` is (height, width, 2) in px/s, where NaN counts as zero. Each event moves to the
time of the last by the flow at its own pixel, rounded to a pixel. Those that leave the image are lost.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import NS_PER_S, Events
from radflow_ros.flow.grid import Floats


def fwl(events: Events, flow: Floats) -> float:
    """The variance of the count image with the flow, over that without. Higher is better."""
    moved, unmoved = (count_image(events, f).var() for f in (flow, np.zeros_like(flow)))
    return float(moved / unmoved) if unmoved else math.nan


def rsat(events: Events, flow: Floats) -> float:
    """The squared mean times of each pixel's ON and OFF events with the flow, over those without. Lower is better."""
    moved, unmoved = (_squared_mean_times(events, f) for f in (flow, np.zeros_like(flow)))
    return moved / unmoved if unmoved else math.nan


def count_image(events: Events, flow: Floats) -> NDArray[np.intp]:
    """(height, width): how many of the moved events each pixel holds."""
    return np.bincount(_landing(events, flow)[0], minlength=flow[..., 0].size).reshape(flow.shape[:2])


def _landing(events: Events, flow: Floats) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The flat pixel index of each event that stays in the image, and which ones do."""
    height, width = flow.shape[:2]
    steps = np.nan_to_num(flow[events.y, events.x]) * ((events.t[-1] - events.t) / NS_PER_S)[:, None]
    x, y = np.rint(events.x + steps[:, 0]), np.rint(events.y + steps[:, 1])
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return (y * width + x)[inside].astype(np.intp), inside


def _squared_mean_times(events: Events, flow: Floats) -> float:
    pixel, inside = _landing(events, flow)
    times = (events.t[inside] - events.t[0]) / max(events.t[-1] - events.t[0], 1)
    places, place, counts = np.unique(2 * pixel + events.p[inside], return_inverse=True, return_counts=True)
    return float(np.square(np.bincount(place, times) / counts).sum() / len(np.unique(places // 2)))
