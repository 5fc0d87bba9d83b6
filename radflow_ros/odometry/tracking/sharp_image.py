"""The newest events, moved along the flow to one instant: an image of edges that tracks can align to."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import NS_PER_S, Size
from radflow_ros.events.buffer import Columns
from radflow_ros.flow.result import FlowResult
from radflow_ros.kernels.bilinear import bilinear, locate
from radflow_ros.kernels.jit import kernel, shared_kernel
from radflow_ros.kernels.vectors import LANES, load, multiply_add, store
from radflow_ros.odometry.camera import Array

F = np.float32
Image = NDArray[np.float32]

CELL = 12  # The flow is sampled this far apart.
_TRAVEL = 5.0  # How far back events are taken, in pixels of typical motion. Older ones count less.
_MOST_PIXELS = 100_000
_BLUR = 0.8
_BLOCK = 512  # events


@dataclass(frozen=True)
class SharpImage:
    """Lengths are in this image's pixels. Each value is about minus the scene's gradient along the motion."""

    values: Image
    flow: Image  # (rows, columns, 2) a second, CELL apart from pixel (0, 0)
    seconds: float  # of motion that it holds

    def warp_rates(self, points: Array) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
        """The flow's gradient at each point, as the rates of a patch's `warp` and `shear`."""
        by_x, by_y = (
            cv2.Sobel(self.flow, -1, dx, dy, scale=1 / (8 * CELL)).view(np.complex64)[..., 0]
            for dx, dy in ((1, 0), (0, 1))
        )
        column, row = np.maximum(np.rint(points / CELL).astype(int), 1).T
        across, down = by_x[row, column].astype(complex), 1j * by_y[row, column].astype(complex)
        return (across - down) / 2, (across + down) / 2


class Sharpener:
    """Its images are scaled down from a large sensor, which then costs no more than a small one."""

    def __init__(self, size: Size) -> None:
        self.scale = min(math.sqrt(_MOST_PIXELS / (size[0] * size[1])), 1.0)  # its pixels in one of the sensor's
        self.size = tuple(max(math.ceil(side * self.scale), 2) for side in size)
        steps = (np.arange(side // CELL + 2) * CELL / self.scale for side in self.size)
        self._nodes = np.dstack(np.meshgrid(*steps))  # (rows, columns, 2): the sensor pixels where flow is sampled

    def __call__(self, result: FlowResult) -> SharpImage | None:
        """None if nothing is seen to move."""
        flow, _, valid = result.sample(*self._nodes.reshape(-1, 2).T)
        if not valid.any():
            return None
        speed = max(float(np.median(np.hypot(*flow[valid].T))) * self.scale, 1e-6)
        span_ns = max(int(min(result.window_ns, _TRAVEL / speed * NS_PER_S)), 1)
        flow = (flow * self.scale).astype(F, order="C").reshape(self._nodes.shape)
        events = result.window_events[int(result.window_events.t.searchsorted(result.t_ns - span_ns)) :]
        values, planes = np.zeros(self.size[::-1], F), flow.transpose(2, 0, 1).copy()
        _splat(
            (events.t, events.x, events.y, events.p), result.t_ns, F(NS_PER_S / span_ns), F(self.scale), planes, values
        )
        cv2.GaussianBlur(values, (5, 5), _BLUR, values)
        cv2.scaleAdd(cv2.blur(values, (7, 7)), -0.7, values, values)  # Broad shading says little about position.
        return SharpImage(values, flow, span_ns / NS_PER_S)


@kernel
def _splat(events: Columns, end_ns: int, fading: F, scale: F, flow: Image, image: Image) -> None:
    """Adds each event's polarity to `image`, moved to `end_ns` along `flow` (2, rows, columns).

    An event's weight falls to 0 at an age of 1 / `fading` seconds. The loops are kept simple so that they vectorise.
    """
    (t, x, y, p), (height, width), pixels = events, image.shape, image.reshape(-1)
    work, cells = np.zeros((6, _BLOCK), F), np.zeros(_BLOCK, np.uint32)
    age, u, v, weight, down, across = work[0], work[1], work[2], work[3], work[4], work[5]
    for first in range(0, len(t), _BLOCK):
        count = min(len(t) - first, _BLOCK)
        for i in range(count):
            at = np.uint64(first + i)
            age[i], u[i], v[i], weight[i] = end_ns - t[at], x[at], y[at], p[at]
        for i in range(count):
            age[i], u[i], v[i] = age[i] * F(1 / NS_PER_S), u[i] * scale, v[i] * scale
            weight[i] = (F(2) * weight[i] - F(1)) * (F(1) - age[i] * fading * age[i] * fading)
        locate(u[:count], v, F(1 / CELL), flow.shape[1], flow.shape[2], cells, down, across)
        for i in range(0, count, LANES):
            store(u, i, multiply_add(load(age, i), bilinear(flow, 0, cells, down, across, i), load(u, i)))
            store(v, i, multiply_add(load(age, i), bilinear(flow, 1, cells, down, across, i), load(v, i)))
        for i in range(count):
            weight[i] *= (u[i] >= 0) & (u[i] < F(width - 1)) & (v[i] >= 0) & (v[i] < F(height - 1))
        locate(u[:count], v, F(1), height, width, cells, down, across)
        for i in range(count):
            lower, right, pixel, below = weight[i] * down[i], across[i], cells[i], cells[i] + np.uint32(width)
            upper = weight[i] - lower
            pixels[pixel] += upper - upper * right
            pixels[pixel + np.uint32(1)] += upper * right
            pixels[below] += lower - lower * right
            pixels[below + np.uint32(1)] += lower * right
        cells[:] = 0  # The last vector reads beyond `count`.


@shared_kernel
def read_patch(image: Image, centre: complex, warp: complex, shear: complex, offsets: Image, patch: Image) -> None:
    """The values at centre + warp · z + shear · conj(z), for offsets z (2, N). The image's borders repeat."""
    x, y, count = F(centre.real), F(centre.imag), len(patch)
    xx, xy = F(warp.real + shear.real), F(shear.imag - warp.imag)
    yx, yy = F(warp.imag + shear.imag), F(warp.real - shear.real)
    work, cells = np.empty((4, count), F), np.empty(count, np.uint32)
    u, v, down, across, images = work[0], work[1], work[2], work[3], image.reshape(1, *image.shape)
    for i in range(count):
        u[i], v[i] = x + xx * offsets[0, i] + xy * offsets[1, i], y + yx * offsets[0, i] + yy * offsets[1, i]
    locate(u, v, F(1), image.shape[0], image.shape[1], cells, down, across)
    for start in range(0, count, LANES):
        i = min(start, count - LANES)
        store(patch, i, bilinear(images, 0, cells, down, across, i))
