"""One estimate, in the units that users take."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from radflow_ros.events.batch import NS_PER_S, Size
from radflow_ros.flow.cells import resized
from radflow_ros.flow.fit import CONFIDENT, Fit, event_counts
from radflow_ros.flow.grid import Floats, r_max
from radflow_ros.flow.window import TRAVEL
from radflow_ros.jit import kernel

EVIDENCE = (64, 80)  # rows and columns at which it is decided where there is flow
_NEARBY = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


class FlowResult:
    """The images are made on first use."""

    def __init__(
        self,
        fit: Fit,
        size: Size,
        dense: bool,
        restarted: bool,
        stage_seconds: dict[str, float],
        second: Fit | None = None,
    ) -> None:
        self.t_ns = fit.end_ns  # the window's end, on the events' clock
        self.window_ns = fit.span_ns
        self.window_events = fit.events  # after thinning, without hot pixels
        self.events = fit.newest  # those of the window's newest part
        self.restarted = restarted  # This is the first estimate since time jumped.
        self.stage_seconds = stage_seconds
        self.size = size
        self._fields, self._dense = fit.fields, dense
        self._second = second and FlowResult(second, size, dense, restarted, {})

    @cached_property
    def flow(self) -> Floats:
        """(height, width, 2): velocity at `t_ns` in px/s, x right and y down. NaN without evidence, unless dense."""
        return self.flow_at(self.size)

    @cached_property
    def sigma(self) -> Floats:
        """(height, width): the expected endpoint error in px/s. NaN where the flow is."""
        return self.sigma_at(self.size)

    def flow_at(self, size: Size, out: Floats | None = None) -> Floats:
        """`flow` as a camera of this (width, height) with the same view would give it: in its pixels a second."""
        return self._image(self._coarse_flow * np.divide(size, self.size, dtype=np.float32)[:, None, None], size, out)

    def sigma_at(self, size: Size) -> Floats:
        # Two channels, like the flow: some OpenCV builds spread NaN differently in an image of one.
        twice = self._coarse_sigma[[0, 0]] * (r_max(size) / r_max(self.size))
        return np.ascontiguousarray(self._image(twice, size)[..., 0])

    def sample(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """Flow (N, 2), sigma (N) and whether there is evidence for them, at pixel positions. Never NaN."""
        places = np.array([np.ravel(x), np.ravel(y)], np.float32)
        values, valid = _sampled(self._coarse_both, self._evidence, places, *self.size)
        return values[:, :2], values[:, 2], valid

    @cached_property
    def _coarse_flow(self) -> Floats:
        """(2, *EVIDENCE) in px/s."""
        if self._fields is None:
            return np.zeros((2, *EVIDENCE), np.float32)
        flow = self._coarse(self._fields.flow, self.size)
        return np.where(self._second._evidence, self._second._coarse_flow, flow) if self._second else flow

    @cached_property
    def _coarse_sigma(self) -> Floats:
        """(1, *EVIDENCE) in px/s."""
        if self._fields is None:  # Nothing was seen to move, but anything that the window could have shown may have.
            return self._coarse(np.full((1, 1, 1), TRAVEL[0], np.float32), [r_max(self.size)])
        sigma = self._coarse(self._fields.sigma, [r_max(self.size)])
        return np.where(self._second._evidence, self._second._coarse_sigma, sigma) if self._second else sigma

    @cached_property
    def _coarse_both(self) -> Floats:
        return np.concatenate([self._coarse_flow, self._coarse_sigma])

    def _coarse(self, fields: Floats, pixels: Sequence[float]) -> Floats:
        """`pixels` is the length of each field's unit."""
        factors = np.multiply(pixels, NS_PER_S / self.window_ns, dtype=np.float32)[:, None, None]
        return resized(fields, EVIDENCE) * factors

    @cached_property
    def _evidence(self) -> NDArray[np.bool_]:
        """Where the network is confident, and the window's newest part has events nearby."""
        if self._fields is None:
            return np.zeros(EVIDENCE, bool)
        active = (event_counts(self.events, self.size, EVIDENCE) > 0).astype(np.uint8)
        nearby = cv2.dilate(active, _NEARBY) > 0
        own = nearby & (cv2.resize(self._fields.confidence[0], EVIDENCE[::-1]) > CONFIDENT)
        return own | self._second._evidence if self._second else own

    def _image(self, coarse: Floats, size: Size, out: Floats | None = None) -> Floats:
        shown = coarse if self._dense else np.where(self._evidence, coarse, np.float32(np.nan))
        return np.asarray(cv2.resize(cv2.merge(list(shown)), size, out), np.float32)


@kernel
def _sampled(
    fields: Floats, seen: NDArray[np.bool_], places: Floats, width: int, height: int
) -> tuple[Floats, NDArray[np.bool_]]:
    """Bilinearly, and whether all four corners are `seen`."""
    (channels, rows, columns), count = fields.shape, places.shape[1]
    values, valid = np.empty((count, channels), np.float32), np.empty(count, np.bool_)
    for i in range(count):
        x = min(max((places[0, i] + 0.5) * columns / width - 0.5, 0), columns - 1)
        y = min(max((places[1, i] + 0.5) * rows / height - 0.5, 0), rows - 1)
        column, row = min(int(np.uint32(x)), columns - 2), min(int(np.uint32(y)), rows - 2)  # Holds for NaN too.
        valid[i] = seen[row, column] & seen[row, column + 1] & seen[row + 1, column] & seen[row + 1, column + 1]
        for k in range(channels):
            upper, lower = fields[k, row], fields[k, row + 1]
            left = upper[column] + (y - row) * (lower[column] - upper[column])
            right = upper[column + 1] + (y - row) * (lower[column + 1] - upper[column + 1])
            values[i, k] = left + (x - column) * (right - left)
    return values, valid
