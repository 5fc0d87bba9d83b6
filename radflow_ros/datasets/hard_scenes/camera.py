"""An event camera that turns before a wall.

It shares no code with `simulation/` on purpose. The models were trained on that one, so only a second simulator can
show whether they learned its quirks.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import NS_PER_S, Events
from radflow_ros.flow.grid import Floats
from radflow_ros.kernels.jit import kernel

SIZE = (346, 260)
FOCAL = 0.75 * SIZE[0]  # pixels
THRESHOLD, MISMATCH = 0.25, 0.1  # in log intensity; its spread over the pixels, as a fraction
LAG, REFRACTORY, JITTER = 3e-4, 1e-4, 5e-5  # seconds
NOISE_HZ = 0.2  # per pixel


@dataclass(frozen=True)
class Film:
    """Times are seconds from the start, and flow is (height, width, 2) in px/s."""

    events: Events
    flow: Callable[[float], Floats]
    # Beside a moving object's edge, the flow of either side counts as right: pairs of a mask and that other flow.
    alternatives: Callable[[float], list[tuple[NDArray[np.bool_], Floats]]] = lambda _: []


def film(
    wall: Floats,
    travel: Callable[[float], float],
    seconds: float,
    step: float,
    direction: tuple[float, float] = (1.0, 0.3),
    overlay: Callable[[Floats, float], NDArray] = lambda image, _: image,
) -> Film:
    """The optical axis crosses `travel(time)` pixels of the wall along `direction`. A frame is drawn every `step` s."""
    (width, height), (cx, cy) = SIZE, (np.array(SIZE) - 1) / 2
    axis = np.array([direction[1], -direction[0], 0]) / np.hypot(*direction) / FOCAL
    to_ray = np.linalg.inv(np.array([[FOCAL, 0, cx], [0, FOCAL, cy], [0, 0, 1]]))
    to_wall = np.array([[FOCAL, 0, wall.shape[1] / 2], [0, FOCAL, wall.shape[0] / 2], [0, 0, 1]])

    def log_image(time: float) -> Floats:
        matrix = to_wall @ cv2.Rodrigues(axis * (travel(time) - travel(seconds / 2)))[0] @ to_ray
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        image = np.asarray(
            cv2.warpPerspective(wall, matrix, SIZE, flags=flags, borderMode=cv2.BORDER_REFLECT), np.float32
        )
        return np.asarray(cv2.log(overlay(image, time).astype(np.float32) + np.float32(0.01)), np.float32)

    x, y = np.meshgrid((np.arange(width) - cx) / FOCAL, (np.arange(height) - cy) / FOCAL)
    per_pixel = FOCAL * np.array([[x * y, -(1 + x * x), y], [1 + y * y, -x * y, -x]]).transpose(2, 3, 0, 1) @ axis
    return Film(_sense(log_image, seconds, step), lambda time: per_pixel * (travel(time) - travel(time - 1e-5)) / 1e-5)


def _sense(log_image: Callable[[float], Floats], seconds: float, step: float) -> Events:
    rng, (width, height), state = np.random.default_rng(0), SIZE, log_image(0.0)
    on, off = (THRESHOLD * rng.normal(1, MISMATCH, (2, height, width)).clip(0.5)).astype(np.float32)
    level = (state + rng.uniform(-0.9, 0.9, (height, width)) * np.minimum(on, off)).astype(np.float32)
    ready, fired, parts = np.full((height, width), -1.0), np.empty((8 * width * height, 4)), []
    kept = float(np.exp(-step / LAG))
    for frame in range(round(seconds / step)):
        now = np.asarray(cv2.addWeighted(state, kept, log_image((frame + 1) * step), 1 - kept, 0), np.float32)
        parts.append(fired[: _fire(state, now, level, on, off, ready, frame * step, step, fired)].copy())
        state = now
    count = int(NOISE_HZ * width * height * seconds)
    parts.append(np.column_stack([rng.uniform(0, seconds, count), *(rng.integers(0, n, count) for n in (*SIZE, 2))]))
    t, x, y, p = np.concatenate(parts).T
    t = np.round(np.abs(t + rng.normal(0, JITTER, len(t))), 6)
    return Events.of(np.rint(t * NS_PER_S).astype(np.int64), x, y, p)[np.argsort(t, kind="stable")]


@kernel
def _fire(
    before: Floats, now: Floats, level: Floats, on: Floats, off: Floats, ready: NDArray, start: float, step: float,
    fired: NDArray,
) -> int:  # fmt: skip
    """Writes a row of time, x, y and polarity for each threshold crossed between two frames. Returns their number."""
    count = 0
    for y in range(now.shape[0]):
        for x in range(now.shape[1]):
            a, b = before[y, x], now[y, x]
            while count < len(fired):
                rising = b - level[y, x] >= on[y, x]
                if not rising and level[y, x] - b < off[y, x]:
                    break
                level[y, x] += on[y, x] if rising else -off[y, x]
                time = start + step * min(max((level[y, x] - a) / (b - a + 1e-12), 0.0), 1.0)
                if time >= ready[y, x]:
                    ready[y, x] = time + REFRACTORY
                    fired[count, 0], fired[count, 1], fired[count, 2], fired[count, 3] = time, x, y, rising
                    count += 1
    return count
