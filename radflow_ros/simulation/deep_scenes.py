"""Random streets and rooms: planes in depth. x is right, y down and z ahead; the ground is one unit below."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from radflow_ros.simulation.composer import WINDOW, Composer
from radflow_ros.simulation.draw import log_uniform, sometimes
from radflow_ros.simulation.scene import Array, Layer, Scene
from radflow_ros.simulation.textures import SIDE

RIGHT, DOWN, AHEAD = np.eye(3)
TRIAL_SPEED = 1e-3  # units a window. The image motion at this camera speed tells which speed to use.


class DeepScene:
    def __init__(self, composer: Composer) -> None:
        self._composer, self._rng = composer, (rng := composer.rng)
        self._focal, self._drives = composer.radius * log_uniform(rng, 0.85, 2), rng.random() < 0.55
        self._far = log_uniform(rng, 20, 150) if self._drives else log_uniform(rng, 3, 15)
        if self._drives:
            tilt, turns = rng.normal(0, [0.06, 0.12, 0.03]), rng.normal(0, [0.4, 1, 0.3])
            self._velocity = AHEAD * rng.choice([1, 1, 1, -1]) + rng.normal(0, 0.05, 3)
        else:
            tilt, turns, self._velocity = rng.normal(0, [0.25, 0.4, 0.15]), rng.normal(0, 1, 3), rng.normal(0, 1, 3)
        self._tilt, self._omega = cv2.Rodrigues(tilt.clip(-0.5, 0.5))[0], turns * sometimes(rng, 0.8, 0.005, 0.25)
        angle = composer.travel / self._focal
        self._acceleration = rng.normal(0, angle / 2, 3) * (0 if composer.steady else sometimes(rng, 0.7, 0.02, 0.3))
        self._vibration = rng.normal(0, angle, 3) * sometimes(rng, 0.5, 0.003, 0.02)
        self._progress, self._speed = composer.progress(), 0.0
        self._camera = cache(self._camera_at)

    def layers(self) -> list[Layer]:
        """Also sets the camera's speed, so that the image moves by about the composer's `travel`."""
        rng, size = self._rng, self._composer.size
        layers, points = [*self._room(), *self._objects()], rng.uniform(0, 1, (200, 2)) * size
        start, end = Scene(size, layers).track(points, WINDOW, [0.0, WINDOW])
        speeds = np.linalg.norm(end - start, axis=-1)
        typical = max(float(np.median(speeds)), float(np.quantile(speeds, rng.uniform(0.75, 0.93))) / 1.9, 1e-9)
        self._speed = min(TRIAL_SPEED * self._composer.travel / typical, 0.5)
        return layers

    def _room(self) -> Iterator[Layer]:
        rng, far = self._rng, self._far
        back = self._plane(AHEAD * far, RIGHT, DOWN, [])
        ground = self._plane(DOWN + AHEAD * rng.uniform(2.5, 5), RIGHT, AHEAD, [[0, -1, far]])
        for layer, blank_chance in zip((back, ground), (0.5, 0.5) if self._drives else (0.1, 0.3), strict=True):
            contrast = log_uniform(rng, 0.03, 0.6) if rng.random() < blank_chance else layer.contrast
            yield replace(layer, contrast=contrast, stencil=None)
        for side in (-1, 1):
            if rng.random() < 0.65:
                apart, high = log_uniform(rng, 1.2, 7), log_uniform(rng, 0.5, 6)
                centre = RIGHT * side * apart + AHEAD * apart * 2.5 + DOWN * (1 - high)
                yield self._plane(centre, AHEAD, DOWN, [[-1, 0, far * rng.uniform(0.2, 0.8)], *_box(0, high)[2:]])

    def _objects(self) -> Iterator[Layer]:
        """Poles and boards, from far to near. A few move by themselves."""
        rng, limits = self._rng, (3 if self._drives else 1.2, min(self._far, 30))
        for depth in sorted((log_uniform(rng, *limits) for _ in range(int(log_uniform(rng, 2, 11)))), reverse=True):
            view_radius, is_pole = depth * self._composer.radius / self._focal, rng.random() < 0.3
            across = view_radius * (log_uniform(rng, 0.005, 0.03) if is_pole else log_uniform(rng, 0.04, 0.25))
            high = view_radius * (log_uniform(rng, 0.15, 0.6) if is_pole else log_uniform(rng, 0.04, 0.2))
            y = 1 - high if rng.random() < 0.6 else min(1 - high, view_radius * rng.uniform(-0.6, 0.4))
            yaw, own = rng.normal(0, 0.5), rng.normal(0, [0.7, 0.1, 1]) * (rng.random() < 0.15)
            centre = np.array([view_radius * rng.uniform(-0.85, 0.85), y, depth])
            yield self._plane(centre, RIGHT * math.cos(yaw) + AHEAD * math.sin(yaw), DOWN, _box(across, high), own)

    def _plane(self, centre: Array, u: Array, v: Array, sides: Sequence[list[float]], own: Array | float = 0) -> Layer:
        """`sides` are the outline, in units along `u` and `v` from the centre. `own` is the plane's velocity."""
        texel = max(float(np.linalg.norm(centre)), 1.5) / self._focal * log_uniform(self._rng, 0.45, 1.1)
        phase = self._rng.uniform(0, SIDE, 2)
        axes = np.column_stack([u, v, centre / texel - u * phase[0] - v * phase[1]])
        drift = np.outer((own - self._velocity) / texel, AHEAD)

        def pose(time: float) -> Array:
            view, distance = self._camera(time, self._speed)
            return view @ (axes + drift * distance)

        outline = np.reshape(sides, (-1, 3)) * [1, 1, 1 / texel]
        outline[:, 2] -= outline[:, :2] @ phase
        return self._composer.layer(pose, outline)

    def _camera_at(self, time: float, speed: float) -> tuple[Array, float]:
        """The camera's projection, and the distance it has moved. A `speed` of 0 is a steady TRIAL_SPEED."""
        progress = self._progress(time / WINDOW - 1) if speed else time / WINDOW - 1
        distance, shake = progress * (speed or TRIAL_SPEED), math.cos(2 * math.pi * time / WINDOW) - 1
        unsteady = self._acceleration * progress * (progress + 1) + self._vibration * shake
        turn = self._omega * distance + unsteady * bool(speed)
        return np.diag([self._focal, self._focal, 1]) @ (self._tilt @ cv2.Rodrigues(turn)[0]).T, distance


def _box(across: float, high: float) -> list[list[float]]:
    return [[1, 0, across], [-1, 0, across], [0, 1, high], [0, -1, high]]
