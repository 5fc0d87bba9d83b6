"""Up to two hundred undistorted flow vectors, spread over the image."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events
from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.camera import Array, Camera
from radflow_ros.odometry.least_squares import median

CELLS = 200  # Each gives at most one sample, so that a richly textured object cannot outvote the rest.
FEWEST = 12  # samples, for a fit
_INDEPENDENT = 7  # Neighbouring vectors share their errors: a full image is worth about this many of them.
_NODES = 5  # along a cell's side
_MOST_EVENTS = 4000  # More would not change the choice of nodes.
_WIDEST = 3.0  # normalised radius, about 72°


@dataclass(frozen=True)
class Samples:
    """In normalised units. The flow of a static point at depth Z is `design @ [*ω, *v / Z]`."""

    points: Array  # (N, 2)
    flow: Array  # (N, 2), a second
    sigma: Array  # (N,), a second
    design: Array  # (N, 2, 6)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def independent(self) -> float:
        """How many independent measurements they are worth."""
        return _INDEPENDENT * math.sqrt(len(self) / CELLS)

    @cached_property
    def speed(self) -> float:
        return median(np.hypot(*self.flow.T)) + 1e-9


class Sampler:
    """Samples lie on a fine lattice, whose geometry is computed once. Each cell takes its node with most events."""

    def __init__(self, camera: Camera) -> None:
        self._camera, (width, height) = camera, camera.size
        side = math.sqrt(width * height / CELLS)
        columns, rows = (max(round(length / side), 1) for length in camera.size)
        # Nodes are numbered cell by cell.
        row, column, down, across = np.indices((rows, columns, _NODES, _NODES)).reshape(4, -1)
        x, y, pitch = _NODES * column + across, _NODES * row + down, np.divide(camera.size, (columns, rows)) / _NODES
        self._pixels = (np.column_stack([x, y]) + 0.5) * pitch - 0.5
        x, y = (((np.arange(length) + 0.5) / step).astype(int) for length, step in zip(camera.size, pitch, strict=True))
        self._node_by_x = x // _NODES * _NODES**2 + x % _NODES
        self._node_by_y = y // _NODES * columns * _NODES**2 + y % _NODES * _NODES

        self._points = camera.normalised(self._pixels)
        self._usable = np.hypot(*self._points.T) < _WIDEST
        self._points[~self._usable] = 0
        self._jacobian, self._design = camera.normalising_jacobian(self._points), _design(self._points)
        self._pixel_size = np.sqrt(np.square(self._jacobian).sum(axis=(1, 2)) / 2)
        self._on_axis = np.hypot(*(self._pixels - (camera.cx, camera.cy)).T).argmin()
        self._image_spread = _spread(self._points[self._usable])

    def __call__(self, result: FlowResult) -> Samples:
        self._camera.check_size(result.size)
        nodes = self._busiest_nodes(result.events)
        flow, sigma, valid = result.sample(*self._pixels[nodes].T)
        kept = valid & self._usable[nodes]
        nodes = nodes[kept]
        flow = np.einsum("nij,nj->ni", self._jacobian[nodes], flow[kept].astype(float))
        return Samples(self._points[nodes], flow, (sigma[kept] + 1e-3) * self._pixel_size[nodes], self._design[nodes])

    def cover(self, points: Array) -> float:
        """About the share of the image over which these normalised points are spread."""
        return _spread(points) / self._image_spread

    def _busiest_nodes(self, events: Events) -> NDArray[np.intp]:
        step = 1 + len(events) // _MOST_EVENTS
        nodes = self._node_by_x[events.x[::step]] + self._node_by_y[events.y[::step]]
        counts = np.bincount(nodes, minlength=len(self._pixels))
        busiest = np.arange(0, len(counts), _NODES**2) + counts.reshape(-1, _NODES**2).argmax(axis=1)
        is_seen = counts[busiest] > 0
        busiest[self._on_axis // _NODES**2] = self._on_axis  # That is where a rangefinder points.
        return busiest[is_seen]


def _design(points: Array) -> Array:
    x, y = points.T
    zero, one = np.zeros_like(x), np.ones_like(x)
    rows = [[x * y, -1 - x * x, y, -one, zero, x], [1 + y * y, -x * y, -x, zero, -one, y]]
    return np.array(rows).transpose(2, 0, 1).copy()


def _spread(points: Array) -> float:
    centred = points - points.sum(axis=0) / max(len(points), 1)
    return math.sqrt(max(np.linalg.det(centred.T @ centred), 1e-30)) / max(len(points), 1)
