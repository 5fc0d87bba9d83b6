"""Motions of a layer in the image plane. A generator is the 3×3 rate of change of a homography."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import expm

from radflow_ros.simulation.scene import Array


def generator(shift: tuple[float, float] = (0, 0), zoom: float = 0, turn: float = 0) -> Array:
    """The motion whose flow at (x, y) from the centre is shift + zoom · (x, y) + turn · (-y, x): clockwise."""
    return np.array([[zoom, -turn, shift[0]], [turn, zoom, shift[1]], [0, 0, 0]], float)


def exponential(matrix: Array) -> Array:
    """The homography that a generator reaches in unit time."""
    return np.asarray(expm(matrix))


def placement(centre: tuple[float, float], scale: float, angle: float) -> Array:
    """Puts texel (0, 0) at `centre`, with `scale` pixels to a texel."""
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    return np.array([[cos, -sin, centre[0]], [sin, cos, centre[1]], [0, 0, 1]])


def velocities(matrix: Array, points: Array) -> Array:
    """A generator's flow at ideal coordinates (N, 2)."""
    change = points @ matrix[:, :2].T + matrix[:, 2]
    return change[:, :2] - points * change[:, 2:]
