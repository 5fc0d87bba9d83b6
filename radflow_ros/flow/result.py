"""One estimate, in the units that users take."""

from __future__ import annotations

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from radflow_ros.events.batch import NS_PER_S, Size
from radflow_ros.flow.fit import CONFIDENT, Fit, event_counts
from radflow_ros.flow.grid import Floats, r_max
from radflow_ros.flow.window import TRAVEL

EVIDENCE = (64, 80)  # rows and columns at which it is decided where there is flow


class FlowResult:
    """The images are made on first use."""

    def __init__(self, fit: Fit, size: Size, dense: bool, restarted: bool, stage_seconds: dict[str, float]) -> None:
        self.t_ns = fit.end_ns  # the window's end, on the events' clock
        self.window_ns = fit.span_ns
        self.window_events = fit.events  # after thinning, without hot pixels
        self.events = fit.newest  # those of the window's newest part
        self.restarted = restarted  # This is the first estimate since time jumped.
        self.stage_seconds = stage_seconds
        self.size = size
        self._fields, self._dense = fit.fields, dense

    @cached_property
    def flow(self) -> Floats:
        """(height, width, 2): velocity at `t_ns` in px/s, x right and y down. NaN without evidence, unless dense."""
        return self.flow_at(self.size)

    @cached_property
    def sigma(self) -> Floats:
        """(height, width): the expected endpoint error in px/s. NaN where the flow is."""
        return self.sigma_at(self.size)

    def flow_at(self, size: Size) -> Floats:
        """`flow` as a camera of this (width, height) with the same view would give it: in its pixels a second."""
        return self._image(self._coarse[..., :2] * np.divide(size, self.size, dtype=np.float32), size)

    def sigma_at(self, size: Size) -> Floats:
        # Two channels, like the flow: some OpenCV builds spread NaN differently in an image of one.
        twice = self._coarse[..., [2, 2]] * (r_max(size) / r_max(self.size))
        return np.ascontiguousarray(self._image(np.ascontiguousarray(twice), size)[..., 0])

    def sample(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """Flow (N, 2), sigma (N) and whether there is evidence for them, at pixel positions. Never NaN."""
        corners = []
        for position, side, cells in zip((y, x), self.size[::-1], EVIDENCE, strict=True):
            place = np.clip((np.asarray(position, np.float32).reshape(-1) + 0.5) * (cells / side) - 0.5, 0, cells - 1)
            low = np.minimum(place.astype(np.intp), cells - 2)
            corners.append((low, (place - low).astype(np.float32)[:, None]))
        (row, down), (column, across) = corners
        upper, lower = (
            self._coarse[r, column] * (1 - across) + self._coarse[r, column + 1] * across for r in (row, row + 1)
        )
        values, seen = upper * (1 - down) + lower * down, self._evidence
        valid = seen[row, column] & seen[row, column + 1] & seen[row + 1, column] & seen[row + 1, column + 1]
        return values[:, :2], values[:, 2], valid

    @cached_property
    def _coarse(self) -> Floats:
        """(*EVIDENCE, 3): flow and sigma in px/s."""
        per_second, radius = NS_PER_S / self.window_ns, r_max(self.size)
        if self._fields is None:  # Nothing was seen to move, but anything that the window could have shown may have.
            return np.full((*EVIDENCE, 3), [0, 0, TRAVEL[0] * radius * per_second], np.float32)
        fields = cv2.merge([*self._fields.flow, *self._fields.sigma])
        return cv2.resize(fields * (per_second * np.array([*self.size, radius])).astype(np.float32), EVIDENCE[::-1])

    @cached_property
    def _evidence(self) -> NDArray[np.bool_]:
        """Where the network is confident, and the window's newest part has events nearby."""
        if self._fields is None:
            return np.zeros(EVIDENCE, bool)
        active = (event_counts(self.events, self.size, EVIDENCE) > 0).astype(np.uint8)
        nearby = cv2.dilate(active, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))) > 0
        return nearby & (cv2.resize(self._fields.confidence[0], EVIDENCE[::-1]) > CONFIDENT)

    def _image(self, coarse: Floats, size: Size) -> Floats:
        shown = coarse if self._dense else np.where(self._evidence[..., None], coarse, np.float32(np.nan))
        return np.asarray(cv2.resize(shown, size), np.float32)
