"""Small BGR pictures for TensorBoard and for reports."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow.grid import Floats
from radflow_ros.render.wheel import colours

TILE = (240, 180)


def flow_strip(fields: Floats) -> NDArray[np.uint8]:
    """(N, 2, rows, columns), in units of the speed that gets full colour, side by side."""
    return np.hstack([colours(np.asarray(cv2.resize(cv2.merge(list(field)), TILE), np.float32)) for field in fields])
