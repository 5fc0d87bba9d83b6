"""A pinhole camera that moves through a room, with its true velocity. Metres, seconds and the optical frame."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from radflow_ros.events.batch import Size
from radflow_ros.odometry.camera import Camera
from radflow_ros.simulation import textures
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.scene import Array, Layer, Scene

Path = Callable[[float], tuple[Array, Array]]
"""Gives the camera's rotation vector and position at a time. The room's axes are right, down and ahead."""

RIGHT, DOWN, AHEAD = np.eye(3)
_HALF_WIDTH, _HALF_HEIGHT, _DEPTH = 4.0, 2.5, 6.0


@dataclass(frozen=True)
class Shot:
    """A clip, with the camera that filmed it and the camera's path."""

    clip: Clip
    camera: Camera
    path: Path

    def velocity(self, time: float) -> tuple[Array, Array]:
        """Angular (rad/s) and linear (m/s), in the camera's frame."""
        step = 1e-3
        (before, start), (after, end) = self.path(time - step / 2), self.path(time + step / 2)
        turn = np.asarray(cv2.Rodrigues(rotation_matrix(before).T @ rotation_matrix(after))[0], float).ravel()
        return turn / step, rotation_matrix(self.path(time)[0]).T @ (end - start) / step


def wander(size: Size, seconds: float, seed: int = 0) -> Shot:
    """Hand-held motion in six degrees of freedom, at about 0.4 rad/s and 0.6 m/s."""
    rng = np.random.default_rng(seed)
    frequency, phase = 2 * math.pi * rng.uniform(0.12, 0.35, (2, 6)), rng.uniform(0, 2 * math.pi, (2, 6))
    reach = np.array([0.14, 0.17, 0.14, 0.3, 0.2, 0.25])

    def path(time: float) -> tuple[Array, Array]:
        pose = reach * np.sin(frequency * time + phase).sum(axis=0)
        return pose[:3], pose[3:]

    room = Room(size, path, rng)
    panels = room.panels()
    return room.shot(room.walls() + panels, seconds, fastest=0.9)


def rotation_with_object(size: Size, seconds: float, omega: Array, seed: int = 0) -> Shot:
    """A steady rotation. Half way through, a panel that moves on its own fills a fifth of the image."""
    rng = np.random.default_rng(seed)
    room = Room(size, lambda time: (np.asarray(omega) * (time - seconds / 2), np.zeros(3)), rng)
    depth, heading, speed = 3.0, rng.uniform(0, 2 * math.pi), float(np.linalg.norm(omega))
    half = np.array(size) / 2 / room.camera.fx * depth
    centre = np.array([*(half * rng.uniform(-0.4, 0.4, 2)), depth])
    velocity = 0.7 * speed * depth * np.array([math.cos(heading), math.sin(heading), 0])
    across, down = half / math.sqrt(5)
    panel = room.plane(centre - velocity * seconds / 2, RIGHT, DOWN, across, down, lambda time: velocity * time)
    return room.shot([*room.walls(), panel], seconds, fastest=1.7 * speed)


class Room:
    """Builds textured planes as the layers that a camera on `path` sees."""

    def __init__(self, size: Size, path: Path, rng: np.random.Generator) -> None:
        focal = 0.65 * size[0]  # 75° across, like the DAVIS346 of MVSEC.
        self.camera = Camera(size, focal, focal, (size[0] - 1) / 2, (size[1] - 1) / 2)
        self._path, self._rng = path, rng

    def shot(self, layers: list[Layer], seconds: float, fastest: float) -> Shot:
        """`fastest` is roughly the highest image speed, in rad/s. It sets how many frames are rendered."""
        scene, seed = Scene(self.camera.size, layers), int(self._rng.integers(2**31))
        return Shot(Clip(scene, seconds, max(fastest * self.camera.fx, 60), seed=seed), self.camera, self._path)

    def walls(self) -> list[Layer]:
        middle = AHEAD * _DEPTH / 2
        return [
            self.plane(AHEAD * _DEPTH, RIGHT, DOWN, 9 * _HALF_WIDTH, 9 * _HALF_HEIGHT),
            *(self.plane(middle + RIGHT * x, AHEAD, DOWN, _DEPTH / 2, 9) for x in (-_HALF_WIDTH, _HALF_WIDTH)),
            *(
                self.plane(middle + DOWN * y, RIGHT, AHEAD, _HALF_WIDTH, _DEPTH / 2)
                for y in (-_HALF_HEIGHT, _HALF_HEIGHT)
            ),
        ]

    def panels(self) -> list[Layer]:
        """Five, from 4 m to 2 m ahead."""
        rng = self._rng
        return [
            self.plane(np.array([*rng.uniform(-0.55, 0.55, 2), 1]) * depth, RIGHT, DOWN, *rng.uniform(0.3, 0.6, 2))
            for depth in np.linspace(4, 2, 5)
        ]

    def plane(
        self,
        centre: Array,
        u: Array,
        v: Array,
        half_u: float,
        half_v: float,
        shift: Callable[[float], Array] = lambda _: np.zeros(3),
        seen_from: float | None = None,
    ) -> Layer:
        """A rectangle with the unit axes u and v. `shift` moves it over time.

        A texel is one pixel wide at the distance `seen_from`, which by default is the centre's from the origin.
        """
        texel = (seen_from or float(np.linalg.norm(centre))) / self.camera.fx
        lens = np.diag([self.camera.fx, self.camera.fy, 1]) / texel

        def pose(time: float) -> Array:
            turn, position = self._path(time)
            origin = centre + shift(time) - position
            return lens @ rotation_matrix(turn).T @ np.column_stack([u * texel, v * texel, origin])

        across, down = half_u / texel, half_v / texel
        outline = np.array([[1, 0, across], [-1, 0, across], [0, 1, down], [0, -1, down]])
        return Layer(textures.paint(self._rng, textures.dead_leaves), pose, outline=outline)


def rotation_matrix(vector: Array) -> Array:
    return np.asarray(cv2.Rodrigues(np.asarray(vector, float))[0], float)
