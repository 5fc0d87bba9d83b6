"""The camera model. Normalised points are (X/Z, Y/Z) in the optical frame: x right, y down, z forward."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Size

Array = NDArray[np.float64]

# The names that calibration tools give to lens models, and ROS's name for each.
LENS_NAMES = {
    **dict.fromkeys(["plumb_bob", "radtan", "radial-tangential", "none"], "plumb_bob"),
    **dict.fromkeys(["equidistant", "equi", "fisheye"], "equidistant"),
    "rational_polynomial": "rational_polynomial",
}
_COEFFICIENTS = {"plumb_bob": 5, "equidistant": 4, "rational_polynomial": 8}
_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-5)
_ROUND_TRIP = 0.01  # px. An undistorted point must project back to within this distance of its pixel.


def whole_size(values: Sequence[float]) -> Size:
    """A sensor's (width, height), from two numbers of any type."""
    if len(values) != 2 or not all(value > 0 and float(value).is_integer() for value in values):
        raise RadflowError("the sensor's size must be a width and a height in whole pixels")
    return int(values[0]), int(values[1])


@dataclass(frozen=True)
class Camera:
    """A sensor of `size` (width, height), and its intrinsics in pixels. Pixel centres lie at whole numbers."""

    size: Size
    fx: float
    fy: float
    cx: float
    cy: float
    lens: str = "plumb_bob"  # as in CameraInfo.distortion_model
    distortion: tuple[float, ...] = ()  # as in CameraInfo.d

    def __post_init__(self) -> None:
        coefficients = [float(value) for value in self.distortion]
        if not all(map(math.isfinite, [self.fx, self.fy, self.cx, self.cy, *coefficients])):
            raise RadflowError("the calibration holds a value that is not a finite number: calibrate again")
        if min(self.fx, self.fy) <= 0:
            raise _uncalibrated(min(self.fx, self.fy))
        lens = LENS_NAMES.get(self.lens.strip().lower() or ("" if any(coefficients) else "none"))
        if lens is None:
            raise RadflowError(f"the lens model {self.lens!r} is not supported: use one of {', '.join(_COEFFICIENTS)}")
        count = _COEFFICIENTS[lens]
        if any(coefficients[count:]) or (any(coefficients) and len(coefficients) < 4):
            raise RadflowError(f"{len(coefficients)} distortion coefficients do not fit {lens}, which has {count}")
        object.__setattr__(self, "size", whole_size(self.size))
        object.__setattr__(self, "lens", lens)
        object.__setattr__(self, "distortion", tuple((coefficients + [0.0] * count)[:count]))

    @classmethod
    def of(cls, size: Size, intrinsics: Sequence[float], lens: str, distortion: Sequence[float]) -> Camera:
        """`intrinsics` is [fx, fy, cx, cy], or the 3×3 matrix by rows, as in CameraInfo.k. They must be plausible."""
        values = np.ravel(intrinsics).astype(float).tolist()
        if len(values) == 9:
            if values[0] and (values[3], *values[6:]) != (0, 0, 0, 1):
                raise RadflowError("the camera matrix must be [fx, 0, cx, 0, fy, cy, 0, 0, 1], row by row")
            values = [values[0], values[4], values[2], values[5]]
        if len(values) != 4:
            raise RadflowError(f"the intrinsics must be [fx, fy, cx, cy] or a 3x3 matrix, not {len(values)} numbers")
        fx, fy, cx, cy = values
        camera = cls(size, fx, fy, cx, cy, lens, tuple(np.ravel(distortion)))
        if min(fx, fy) <= 1:
            raise _uncalibrated(min(fx, fy))
        if not (0 < cx < size[0] and 0 < cy < size[1]):
            raise RadflowError(
                f"the principal point ({cx:g}, {cy:g}) lies outside a sensor of {size[0]}x{size[1]}: "
                "give this camera's own calibration"
            )
        return camera

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def resized(self, size: Size) -> Camera:
        """The camera of the image resized to `size`."""
        across, down = size[0] / self.size[0], size[1] / self.size[1]
        cx, cy = (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5
        return (
            self
            if size == self.size
            else replace(self, size=size, fx=self.fx * across, fy=self.fy * down, cx=cx, cy=cy)
        )

    def check_size(self, size: Size) -> None:
        if tuple(size) != tuple(self.size):
            raise RadflowError(
                f"the calibration is for a sensor of {self.size[0]}x{self.size[1]}, but the events come from one of "
                f"{size[0]}x{size[1]}: give this camera's own calibration"
            )

    def pixels(self, points: Array) -> Array:
        """Normalised points (N, 2) to raw pixels."""
        if not len(points):
            return np.empty((0, 2))
        points, distortion = np.ascontiguousarray(points, float), np.array(self.distortion)
        if self.lens == "equidistant":
            return np.array(cv2.fisheye.distortPoints(points[:, None], self.matrix, distortion)[:, 0], float)
        rays = np.column_stack([points, np.ones(len(points))])
        return np.array(cv2.projectPoints(rays, np.zeros(3), np.zeros(3), self.matrix, distortion)[0][:, 0], float)

    def normalised(self, pixels: Array) -> Array:
        """Raw pixels (N, 2) to normalised points. NaN where the lens model has no inverse, as past 90°."""
        if not len(pixels):
            return np.empty((0, 2))
        given = np.ascontiguousarray(pixels, float)[:, None], self.matrix, np.array(self.distortion)
        if self.lens == "equidistant":
            points = np.array(cv2.fisheye.undistortPoints(*given)[:, 0], float)
        else:
            points = np.array(cv2.undistortPointsIter(*given, np.eye(3), np.eye(3), _UNTIL)[:, 0], float)
        points[~(np.abs(self.pixels(points) - pixels).max(axis=1) < _ROUND_TRIP)] = np.nan
        return points

    def normalising_jacobian(self, points: Array) -> Array:
        """(N, 2, 2): at each normalised point, the matrix that turns px/s into normalised units a second."""
        step = 1e-6
        nudged = points + np.array([[[0, 0]], [[step, 0]], [[0, step]]])
        here, right, below = self.pixels(nudged.reshape(-1, 2)).reshape(nudged.shape)
        (a, c), (b, d) = (right - here).T / step, (below - here).T / step
        return (np.array([[d, -b], [-c, a]]) / (a * d - b * c)).transpose(2, 0, 1).copy()


def _uncalibrated(focal: float) -> RadflowError:
    return RadflowError(f"a focal length of {focal:g} px means an uncalibrated camera: calibrate it first")
