"""The newest events, moved along the flow to one instant: an image of edges that tracks can align to."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.events.buffer import Columns
from radflow_ros.flow.result import FlowResult
from radflow_ros.jit import kernel, shared_kernel
from radflow_ros.motion.camera import Array
from radflow_ros.motion.samples import median

F = np.float32
Image = NDArray[np.float32]

CELL = 12  # The flow is sampled this far apart.
_TRAVEL = 6.0  # How far back events are taken, in pixels of typical motion. Older ones count less.
_BLUR = 0.8


@dataclass(frozen=True)
class SharpImage:
    """Lengths are in this image's pixels. Its values are about minus the scene's gradient along the motion."""

    values: Image
    flow: Image  # (rows, columns, 2) a second, CELL apart from pixel (0, 0)
    seconds: float  # of motion that it holds

    def stretch_rates(self, points: Array) -> NDArray[np.complex128]:
        """How fast the neighbourhood of each point grows (real part) and turns (imaginary part), a second."""
        by_x, by_y = (
            cv2.Sobel(self.flow, -1, dx, dy, scale=1 / (8 * CELL)).view(np.complex64)[..., 0]
            for dx, dy in ((1, 0), (0, 1))
        )
        column, row = np.maximum(np.rint(points / CELL).astype(int), 1).T
        return (by_x[row, column] - 1j * by_y[row, column]).astype(complex) / 2


class Canvas:
    """Images of the sensor, scaled down to at most so many pixels, so that large sensors cost no more."""

    def __init__(self, size: Size, most_pixels: int) -> None:
        self.scale = min(math.sqrt(most_pixels / (size[0] * size[1])), 1.0)  # its pixels in one of the sensor's
        self.size = tuple(max(math.ceil(side * self.scale), 2) for side in size)
        steps = (np.arange(side // CELL + 2) * CELL / self.scale for side in self.size)
        self.nodes = np.dstack(np.meshgrid(*steps))  # (rows, columns, 2) sensor pixels, at which it takes the flow

    def draw(self, events: Events, end_ns: int, flow: Image, fade_ns: float = math.inf, step: int = 1) -> Image:
        """Every `step`-th event, signed, and moved to `end_ns` along `flow`, which is in its own pixels a second.

        Events count the less the older they are, and not at all at `fade_ns`.
        """
        image = np.zeros(self.size[::-1], F)
        _splat(
            (events.t, events.x, events.y, events.p), step, end_ns, F(NS_PER_S / fade_ns), F(self.scale), flow, image
        )
        cv2.GaussianBlur(image, (5, 5), _BLUR, image)
        return image


class Sharpener(Canvas):
    def __init__(self, size: Size) -> None:
        super().__init__(size, 100_000)
        self._earlier: tuple[int, Image] | None = None  # the time and flow of the previous image

    def __call__(self, result: FlowResult) -> SharpImage | None:
        """None if nothing is seen to move."""
        flow, _, valid = result.sample(*self.nodes.reshape(-1, 2).T)
        earlier, self._earlier = self._earlier, None
        if not valid.any():
            return None
        speed = max(median(np.hypot(*flow[valid].T, dtype=float)) * self.scale, 1e-6)
        span_ns = max(int(min(result.window_ns, _TRAVEL / speed * NS_PER_S)), 1)
        flow = (flow * self.scale).astype(F, order="C").reshape(self.nodes.shape)
        self._earlier = result.t_ns, flow
        if earlier and 0 < result.t_ns - earlier[0] < 4 * span_ns:
            # Paths bend. A typical event is half the span old, so its mean flow is that of a quarter span ago.
            flow = flow + F(min(span_ns / 4 / (result.t_ns - earlier[0]), 1)) * (earlier[1] - flow)
        events = result.window_events
        values = self.draw(events[int(events.t.searchsorted(result.t_ns - span_ns)) :], result.t_ns, flow, span_ns)
        values -= F(0.7) * cv2.blur(values, (7, 7))  # Broad shading and flicker say little about position.
        return SharpImage(values, flow, span_ns / NS_PER_S)


@kernel
def _splat(events: Columns, step: int, end_ns: int, fading: F, scale: F, flow: Image, image: Image) -> None:
    t, x, y, p = events
    height, width = image.shape
    pixels, vectors = image.reshape(-1), flow.reshape(-1)
    line, below, one = np.uint32(2 * flow.shape[1]), np.uint32(width), np.uint32(1)
    for i in range(0, len(t), step):
        age, u, v = F(end_ns - t[i]) * F(1 / NS_PER_S), F(x[i]) * scale, F(y[i]) * scale
        column, row = np.uint32(u * F(1 / CELL)), np.uint32(v * F(1 / CELL))
        across, down = u * F(1 / CELL) - F(column), v * F(1 / CELL) - F(row)
        node = row * line + column + column
        u += age * _between(vectors, node, np.uint32(2), line, across, down)
        v += age * _between(vectors, node + one, np.uint32(2), line, across, down)
        if 0 <= u < width - 1 and 0 <= v < height - 1:
            column, row = np.uint32(u), np.uint32(v)
            across, weight = u - F(column), F(2 * p[i] - 1) * (F(1) - age * fading * age * fading)
            lower, pixel = weight * (v - F(row)), row * below + column
            pixels[pixel] += (weight - lower) * (F(1) - across)
            pixels[pixel + one] += (weight - lower) * across
            pixels[pixel + below] += lower * (F(1) - across)
            pixels[pixel + below + one] += lower * across


@shared_kernel
def _between(values: Image, at: Any, right: Any, below: Any, across: F, down: F) -> F:
    """Bilinear. The indices are unsigned, which spares numba's test for negative ones."""
    upper = values[at] + across * (values[at + right] - values[at])
    lower = values[at + below] + across * (values[at + below + right] - values[at + below])
    return upper + down * (lower - upper)


@shared_kernel
def read_patch(image: Image, centre: complex, shape: complex, offsets: Image, patch: Image) -> None:
    """The values at centre + shape · offset, for offsets (2, N). Beyond its borders the image repeats them."""
    height, width = image.shape
    pixels, x, y, cos, sin = image.reshape(-1), F(centre.real), F(centre.imag), F(shape.real), F(shape.imag)
    dx, dy, right, bottom = offsets[0], offsets[1], F(width - 1.001), F(height - 1.001)
    for i in range(len(patch)):
        u = min(max(x + cos * dx[i] - sin * dy[i], F(0)), right)
        v = min(max(y + sin * dx[i] + cos * dy[i], F(0)), bottom)
        left, top = np.floor(u), np.floor(v)
        at = np.uint32(np.int32(top * F(width) + left))
        patch[i] = _between(pixels, at, np.uint32(1), np.uint32(width), u - left, v - top)
