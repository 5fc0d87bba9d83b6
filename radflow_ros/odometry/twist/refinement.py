"""Takes the network's last few percent of error out of a rotation, by lining up the two halves of the window."""

from __future__ import annotations

import math

import numpy as np

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.flow.result import FlowResult
from radflow_ros.kernels.jit import kernel
from radflow_ros.odometry.camera import Array, Camera
from radflow_ros.odometry.samples import FEWEST, geometry, robust_fit
from radflow_ros.odometry.tracking.sharp_image import CELL, Canvas, Image

F = np.float32
_MOST_EVENTS = 32_000
_LEAST_LIKENESS = 0.4
# The events give the window's mean rotation, and the flow its newest. Where the two part by more than this many
# pixels over the window, the camera is speeding up, and from twice as far the flow's stands unchanged.
_AGREEMENT = 0.6


class RotationRefiner:
    def __init__(self, camera: Camera) -> None:
        self._canvas = canvas = Canvas(camera.size, 45_000)
        _, usable, jacobian, design = geometry(camera, canvas.nodes.reshape(-1, 2))
        flow = np.linalg.solve(jacobian, design[:, :, :3]) * usable[:, None, None] * canvas.scale
        self._flow = flow.reshape(*canvas.nodes.shape, 3)  # of a unit rotation about each axis
        self._typical_flow = np.sqrt(np.square(flow).sum(axis=1).mean(axis=0))

    def __call__(self, result: FlowResult, omega: Array) -> Array:
        events = result.window_events
        middle = int(events.t.searchsorted(result.t_ns - result.window_ns // 2))
        if not 0 < middle < len(events):
            return omega
        halves, seconds = (events[:middle], events[middle:]), result.window_ns / NS_PER_S
        ages = [result.t_ns - half.t[:: len(half) // 200 + 1] for half in halves]
        apart = (ages[0].sum() / len(ages[0]) - ages[1].sum() / len(ages[1])) / NS_PER_S
        flow = (self._flow.reshape(-1, 3) @ omega).astype(F).reshape(self._canvas.nodes.shape)
        flow = _halfway(flow, seconds / 2)
        every = 1 + 2 * (len(events) // _MOST_EVENTS)
        early, late = (self._canvas.draw(half, result.t_ns, flow, step=every) for half in halves)
        step = _misalignment(_cell_sums(early, late), self._flow, flow * F(seconds)) / apart
        parting = math.hypot(*step * self._typical_flow) * seconds
        return omega + step * min(max(2 - parting / _AGREEMENT, 0), 1)


@kernel
def _cell_sums(early: Image, late: Image) -> Image:
    """(rows, columns, 8), for the cells between nodes. Slopes are multiplied across the halves, so noise cancels."""
    height, width = early.shape
    sums, line = np.zeros((height // CELL, width // CELL, 8), F), np.zeros((8, width), F)
    for row in range(len(sums)):
        line[:] = 0
        for y in range(max(row * CELL, 1), min((row + 1) * CELL, height - 1)):
            a, b = early[y], late[y]
            a_up, a_down, b_up, b_down = early[y - 1], early[y + 1], late[y - 1], late[y + 1]
            for x in range(1, width - 1):
                ax, ay, bx, by = a[x + 1] - a[x - 1], a_down[x] - a_up[x], b[x + 1] - b[x - 1], b_down[x] - b_up[x]
                line[0, x] += ax * bx
                line[1, x] += ax * by + ay * bx
                line[2, x] += ay * by
                line[3, x] += a[x] * bx - b[x] * ax
                line[4, x] += a[x] * by - b[x] * ay
                line[5, x] += a[x] * b[x]
                line[6, x] += a[x] * a[x]
                line[7, x] += b[x] * b[x]
        for k in range(8):
            for column in range(sums.shape[1]):
                part = F(0)
                for x in range(CELL):
                    part += line[k, np.uint32(column * CELL + x)]
                sums[row, column, k] = part
    return sums


@kernel
def _halfway(flow: Image, seconds: float) -> Image:
    """The flow that a point meets `seconds` later. Paths bend even in a steady rotation."""
    rows, columns, _ = flow.shape
    later = np.empty_like(flow)
    for row in range(rows):
        for column in range(columns):
            up, down, left, right = (
                max(row - 1, 0),
                min(row + 1, rows - 1),
                max(column - 1, 0),
                min(column + 1, columns - 1),
            )
            dx, dy = flow[row, column, 0] * seconds / CELL, flow[row, column, 1] * seconds / CELL
            for axis in range(2):
                by_x = (flow[row, right, axis] - flow[row, left, axis]) / (right - left)
                by_y = (flow[down, column, axis] - flow[up, column, axis]) / (down - up)
                later[row, column, axis] = flow[row, column, axis] + dx * by_x + dy * by_y
    return later


@kernel
def _misalignment(sums: Image, unit_flow: Array, travel: Image) -> Array:
    """The turn, in radians, that takes the early half to the late one. Cells count by how alike their halves are."""
    rows, columns, _ = sums.shape
    design, shifts, sigma = np.empty((rows * columns, 2, 3)), np.empty((rows * columns, 2)), np.empty(rows * columns)
    count = 0
    for row in range(rows):
        for column in range(columns):
            xx, xy, yy, along_x, along_y, shared, first, second = sums[row, column]
            x, y = column - travel[row, column, 0] / CELL, row - travel[row, column, 1] / CELL
            was_in_view = 0 <= x <= columns - 1 and 0 <= y <= rows - 1
            likeness = shared / np.sqrt(first * second + F(1e-6))
            if not was_in_view or likeness < _LEAST_LIKENESS or xx + yy <= 0:
                continue
            for a in range(3):
                across = (unit_flow[row, column, 0, a] + unit_flow[row + 1, column + 1, 0, a]) / (2 * (xx + yy))
                down = (unit_flow[row, column, 1, a] + unit_flow[row + 1, column + 1, 1, a]) / (2 * (xx + yy))
                design[count, 0, a], design[count, 1, a] = xx * across + xy / 2 * down, xy / 2 * across + yy * down
            shifts[count, 0], shifts[count, 1] = along_x / (xx + yy), along_y / (xx + yy)
            sigma[count] = 0.1 / likeness**2  # px, roughly
            count += 1
    if count < FEWEST:
        return np.zeros(3)
    return robust_fit(design[:count], shifts[:count], sigma[:count])[0]
