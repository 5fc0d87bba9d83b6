"""Ready-made clips with a known motion, for demos, tests and benchmarks."""

from __future__ import annotations

import math

import numpy as np

from radflow_ros.events.batch import Size
from radflow_ros.simulation import textures
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.poses import exponential, generator, placement, velocities
from radflow_ros.simulation.scene import Array, Layer, Pose, Scene


def steady(
    size: Size, seconds: float, shift: tuple[float, float] = (0, 0), zoom: float = 0, turn: float = 0, seed: int = 0
) -> Clip:
    """A textured plane whose flow never changes: `shift` in px/s, `zoom` in 1/s and `turn` in rad/s, clockwise."""
    motion = generator(shift, zoom, turn)
    start = placement((0, 0), max(1.0, size[0] / 640), 0.3)
    texture = textures.paint(np.random.default_rng(seed), textures.dead_leaves)
    scene = Scene(size, [Layer(texture, lambda time: exponential(motion * time) @ start)])
    corners = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]) * size / 2
    fastest = float(np.linalg.norm(velocities(motion, corners), axis=1).max())
    return Clip(scene, seconds, max(fastest, 8 / seconds), seed=seed)


def passing(size: Size, seconds: float) -> Clip:
    """A wall that passes at a steady pace, 100 px/s at 346×260, and a panel that circles in front of it."""
    rng, radius, scale = np.random.default_rng(0), math.hypot(*size) / 2, max(1.0, size[0] / 640)
    wall, panel = (textures.paint(rng, textures.dead_leaves) for _ in range(2))
    speed, square = 0.46 * radius, [[*normal, 0.2 * radius / scale] for normal in ((1, 0), (-1, 0), (0, 1), (0, -1))]

    def circling(time: float) -> Array:
        return placement((0.3 * radius * math.cos(1.5 * time), 0.3 * radius * math.sin(1.5 * time)), scale, 0.2)

    layers = [
        Layer(wall, lambda time: placement((0.8 * speed * time, 0.6 * speed * time), scale, 0.3)),
        Layer(panel, circling, outline=np.array(square)),
    ]
    return Clip(Scene(size, layers), seconds, 100)


def drive(size: Size, seconds: float, seed: int = 0) -> Clip:
    """Weaving down a street between houses, behind one van and past others that come the other way."""
    rng, street = np.random.default_rng(seed), _Street(size)
    road, house, paintwork = (textures.paint(rng, kind, 1.2) for kind in (textures.dead_leaves, _facade, _van))
    sideways, down, ahead = np.eye(3)
    layers = [
        Layer(road, street.plane((0, 0, 400), 1.2 * sideways, 0.6 * down), 0.5, 0.6),  # clouds
        Layer(road, street.plane((0, 1.6, 0), 0.018 * sideways, 0.05 * ahead), 1.2),
        *(Layer(house, street.plane((x, 1.6, 0), 0.1 * ahead, 0.05 * down), 1.4, 0.2, _WALL) for x in (-8, 6)),
        Layer(paintwork, street.plane((1.8, 0.2, 10), 0.025 * sideways, 0.025 * down, (0, 0, 4.2)), 1.2, -0.5, _VAN),
        Layer(paintwork, street.oncoming(-2.8), 1.2, 0.6, _VAN),
    ]
    return Clip(Scene(size, layers), seconds, 0.8 * size[0], seed=seed)


_WALL = np.array([[0.0, -1, 0], [0, 1, 220]])
_VAN = np.array([[1.0, 0, 42], [-1, 0, 42], [0, 1, 45], [0, -1, 52]])


def _facade(rng: np.random.Generator) -> textures.Canvas:
    """Rows of windows, some missing, on a blotchy wall."""
    row, column = np.indices((textures.SIDE, textures.SIDE))
    shades = rng.choice([20, 50, 128, 235], (8, 16))[row // 64, column // 32]
    window = (row % 64 > 24) & (column % 32 > 12)
    return np.where(window, shades, textures.dead_leaves(rng) // 3 + 100).astype(np.uint8)


def _van(rng: np.random.Generator) -> textures.Canvas:
    return np.kron(rng.integers(0, 256, (32, 32)), np.ones((16, 16))).astype(np.uint8)


class _Street:
    """In metres: x right, y down, z along the street."""

    SPEED = 5.0

    def __init__(self, size: Size) -> None:
        self._intrinsics = np.diag([0.7 * size[0], 0.7 * size[0], 1])

    def plane(self, origin: tuple[float, ...], u: Array, v: Array, velocity: tuple[float, ...] = (0, 0, 0)) -> Pose:
        """`u` and `v` are the steps from one texel to the next."""
        return lambda time: self._view(time, np.add(origin, np.multiply(velocity, time)), u, v)

    def oncoming(self, x: float) -> Pose:
        def pose(time: float) -> Array:
            distance = 32 - (9 * time + 12) % 30  # It starts again far away once it has left the view.
            return self._view(time, np.array([x, 0.2, self.SPEED * time + distance]), *0.025 * np.eye(3)[:2])

        return pose

    def _view(self, time: float, origin: Array, u: Array, v: Array) -> Array:
        position = np.array([0.8 * math.sin(0.9 * time), 0, self.SPEED * time])
        heading = 0.14 * math.cos(0.9 * time)
        cos, sin = math.cos(heading), math.sin(heading)
        rotation = np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])
        return self._intrinsics @ rotation @ np.column_stack([u, v, origin - position])
