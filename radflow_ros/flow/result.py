"""One estimate, in the units that users take."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from radflow_ros.events.batch import NS_PER_S, Size
from radflow_ros.flow.grid import Floats, r_max
from radflow_ros.flow.pipeline import Fit
from radflow_ros.flow.tuning import TUNING
from radflow_ros.flow.validity import Mask
from radflow_ros.flow.window import Window
from radflow_ros.kernels.jit import kernel


class FlowResult:
    """The images are made on first use."""

    def __init__(
        self, window: Window, fits: Sequence[Fit], dense: bool, restarted: bool, stage_seconds: dict[str, float]
    ) -> None:
        """`fits` is empty if nothing moves. A second fit, of a shorter window, overrides the first where valid."""
        self.size = window.size
        self.t_ns = window.end_ns  # on the events' clock
        self.window_ns = window.span_ns
        self.window_events = window.events  # after thinning, without hot pixels
        self.thinning = window.count / max(len(window.events) + window.hot_pixel_events, 1)  # 1 if none was left out
        self.events = window.recent
        self.restarted = restarted  # This is the first estimate since time jumped.
        self.stage_seconds = stage_seconds
        self.fits, self.dense = fits, dense

    @cached_property
    def flow(self) -> Floats:
        """(height, width, 2): velocity at `t_ns` in px/s, x right and y down. NaN without evidence, unless dense."""
        return self.flow_at(self.size)

    @cached_property
    def sigma(self) -> Floats:
        """(height, width): the expected endpoint error in px/s. NaN where the flow is."""
        return self.sigma_at(self.size)

    def flow_at(self, size: Size) -> Floats:
        """`flow` resized to (width, height), in that image's pixels per second."""
        return self._image(self.coarse[0][:2] * np.divide(size, self.size, dtype=np.float32)[:, None, None], size)

    def sigma_at(self, size: Size) -> Floats:
        # Two channels, like the flow: some OpenCV builds spread NaN differently in an image of one.
        twice = self.coarse[0][[2, 2]] * (r_max(size) / r_max(self.size))
        return np.ascontiguousarray(self._image(twice, size)[..., 0])

    def sample(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """Flow (N, 2), sigma (N) and whether there is evidence for them, at pixel positions. Never NaN."""
        places = np.array([np.ravel(x), np.ravel(y)], np.float32)
        values, valid = _sampled(*self.coarse, places, *self.size)
        return values[:, :2], values[:, 2], valid

    @cached_property
    def coarse(self) -> tuple[Floats, Mask]:
        """At the model's resolution: (3, rows, columns) of flow and sigma in px/s, and where they are valid."""
        # Without evidence, the error may be as large as the speed that the window was sized for.
        unknown = TUNING.travel[0] * r_max(self.size) * NS_PER_S / self.window_ns
        if not self.fits:
            return np.tile(np.array([0, 0, unknown], np.float32)[:, None, None], (2, 2)), np.zeros((2, 2), bool)
        field, valid = _in_pixels(self.fits[0]), self.fits[0].validity.valid
        field[2] = np.where(valid, field[2], np.maximum(field[2], unknown / 2))
        for fit in self.fits[1:]:
            field, valid = np.where(fit.validity.valid, _in_pixels(fit), field), valid | fit.validity.valid
        return field, valid

    def _image(self, field: Floats, size: Size) -> Floats:
        shown = field if self.dense else np.where(self.coarse[1], field, np.float32(np.nan))
        return np.asarray(cv2.resize(cv2.merge(list(shown)), size), np.float32)


def _in_pixels(fit: Fit) -> Floats:
    size, sigma = fit.window.size, np.maximum(fit.fields.sigma, fit.min_sigma)
    units = np.multiply([*size, r_max(size)], NS_PER_S / fit.window.span_ns, dtype=np.float32)
    return np.concatenate([fit.fields.flow, sigma]) * units[:, None, None]


@kernel
def _sampled(
    fields: Floats, seen: NDArray[np.bool_], places: Floats, width: int, height: int
) -> tuple[Floats, NDArray[np.bool_]]:
    """Bilinear samples, and whether all four cells around each are `seen`."""
    (channels, rows, columns), count = fields.shape, places.shape[1]
    values, valid = np.empty((count, channels), np.float32), np.empty(count, np.bool_)
    for i in range(count):
        x = min(max((places[0, i] + 0.5) * columns / width - 0.5, 0), columns - 1)
        y = min(max((places[1, i] + 0.5) * rows / height - 0.5, 0), rows - 1)
        column, row = min(int(np.uint32(x)), columns - 2), min(int(np.uint32(y)), rows - 2)  # In range even for NaN.
        valid[i] = seen[row, column] & seen[row, column + 1] & seen[row + 1, column] & seen[row + 1, column + 1]
        for k in range(channels):
            upper, lower = fields[k, row], fields[k, row + 1]
            left = upper[column] + (y - row) * (lower[column] - upper[column])
            right = upper[column + 1] + (y - row) * (lower[column + 1] - upper[column + 1])
            values[i, k] = left + (x - column) * (right - left)
    return values, valid
