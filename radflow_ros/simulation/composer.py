"""Draws the layers of a random scene, and their motions over one window."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.random import Generator

from radflow_ros.events.batch import Size
from radflow_ros.simulation import textures
from radflow_ros.simulation.draw import log_uniform, sometimes
from radflow_ros.simulation.poses import exponential, generator, placement, velocities
from radflow_ros.simulation.scene import Array, Layer, Pose, Stencil

WINDOW = 0.1  # seconds. Each random clip is one window.
Progress = Callable[[float], float]
"""Maps τ (-1 at the window's start, 0 at its end) to the distance along a motion. At constant speed, that is τ."""


@dataclass(frozen=True)
class SceneMix:
    """The chance of each kind of scene."""

    objects: float = 0.5  # layers in front of the background, with parallax or a motion of their own
    fixed_camera: float = 0.25  # of the scenes with objects
    steady: float = 0.5  # no acceleration, unless it is abrupt
    still: float = 0.08  # nothing moves: noise, hot pixels and flicker
    abrupt: float = 0.1  # a start, a stop or a reversal within the window
    clear: float = 0.0  # of the scenes that move: a mild sensor and a window of the right length, to teach detail
    depth: float = 0.3  # of the scenes that move: a street or a room
    stripes: float = 0.06  # of the layers: motion along them is hardly visible
    dots: float = 0.02  # of the layers: blank but for a few dots


class Composer:
    def __init__(self, rng: Generator, size: Size, mix: SceneMix, clear: bool, first_texture: int) -> None:
        self.rng, self.mix, self.clear, self.first_texture = rng, mix, clear, first_texture
        self.size, self.half = size, np.array(size) / 2
        self.radius = math.hypot(*self.half)
        self.steady = rng.random() < mix.steady
        # `travel` is the typical motion in px. Mostly it is what the estimator aims for, but cold starts miss that.
        usual = clear or rng.random() < 0.55
        self.travel = self.radius * (log_uniform(rng, 0.04, 0.075) if usual else log_uniform(rng, 0.005, 0.11))
        self.vibration: Array = np.zeros((3, 3))
        # A slow hand does not move in a straight line for a whole window.
        self.wobble = sometimes(rng, 0.15, 0.03, 0.35) * np.array([self._camera_motion() for _ in range(2)])
        self.cycles, self.phases = rng.uniform(0.3, 1.3, 2), rng.uniform(0, 2 * math.pi, 2)

    def layers(self, still: bool) -> list[Layer]:
        """A background, and objects in front of it that move in the image plane."""
        rng = self.rng
        count = int(log_uniform(rng, 1, 7)) if rng.random() < self.mix.objects else 0
        count += self.clear and count > 0
        fixed = still or (count > 0 and rng.random() < self.mix.fixed_camera)
        camera = np.zeros((3, 3)) if fixed else self._camera_motion()
        # One cycle of vibration looks like acceleration, but does not change the velocity at the window's end.
        self.vibration = self._camera_motion() * (0 if fixed else sometimes(rng, 0.5, 0.004, 0.025))
        progress = self.progress()
        acceleration = self._camera_motion() * (0 if fixed or self.steady else sometimes(rng, 0.7, 0.02, 0.3))
        layers = [self.layer(self._pose(camera, acceleration, progress, self._anywhere()), np.zeros((0, 3)))]
        parallax = self._camera_motion() if rng.random() < (0.25 if self.clear else 0.4) and not fixed else None
        for _ in range(count):
            centre = self._anywhere()
            if still:
                pose = self._pose(camera, acceleration, progress, centre)
            elif parallax is not None:
                pose = self._pose(camera + parallax * log_uniform(rng, 0.08, 0.9), acceleration, progress, centre)
            else:
                own = camera * rng.integers(2) + self._object_motion(centre)
                pose = self._pose(own, acceleration, self.progress(), centre)
            layers.append(self.layer(pose, self._outline()))
        if still:
            return layers
        if count and rng.random() < 0.15:
            layers[0] = replace(layers[0], contrast=log_uniform(rng, 0.03, 0.5))
        return layers + [self._small_object() for _ in range(int(sometimes(rng, 0.4 * self.mix.objects, 1, 7)))]

    def _small_object(self) -> Layer:
        """A ball, a bird or a blade: small, and up to several times as fast as the scene."""
        rng, centre = self.rng, self._anywhere()
        heading, angle = rng.uniform(0, 2 * math.pi, 2)
        shift = self.radius * log_uniform(rng, 0.025, 0.16) * np.array([math.cos(heading), math.sin(heading)])
        normals, radius = np.arange(8) * math.pi / 4, self.radius * log_uniform(rng, 0.012, 0.07)
        outline = np.column_stack([np.cos(normals), np.sin(normals), np.tile(radius * rng.uniform(0.5, 1.4, 4), 2)])
        layer = self.layer(lambda time: placement(tuple(centre + shift * (time / WINDOW - 1)), 1, angle), outline)
        return replace(layer, brightness=rng.choice([-1, 1]) * rng.uniform(0.5, 1.6))

    def _anywhere(self) -> Array:
        return self.rng.uniform(-0.9, 0.9, 2) * self.half

    def layer(self, pose: Pose, outline: Array) -> Layer:
        rng = self.rng
        texture, stencil, kind = self._texture(), None, rng.random()
        if kind < self.mix.stripes:
            texture = textures.stripes(rng) + np.float32(sometimes(rng, 0.7, 0.03, 0.5)) * texture
        elif kind < self.mix.stripes + self.mix.dots:
            texture = textures.dots(rng)
        if len(outline) and rng.random() < 0.15:  # foliage, a fence or snow
            shades = self._texture()
            level = np.quantile(shades[::8, ::8], rng.uniform(0.3, 0.9)) + 0.15
            stencil = Stencil(shades - np.float32(level), log_uniform(rng, 0.25, 0.7))
        is_blank = len(outline) > 0 and rng.random() < (0.1 if self.clear else 0.25)
        contrast = 0.0 if is_blank else log_uniform(rng, 0.6, 2.2)
        return Layer(texture, pose, contrast, rng.normal(0, 0.5), outline, stencil)

    def _texture(self) -> textures.Texture:
        return textures.numbered(self.first_texture + int(self.rng.integers(100)))

    def _pose(self, motion: Array, acceleration: Array, progress: Progress, centre: Array) -> Pose:
        rng = self.rng
        angle = rng.normal(0, 0.05) if rng.random() < 0.3 else rng.uniform(0, 2 * math.pi)
        start = placement((centre[0], centre[1]), log_uniform(rng, 0.6, 1.5), angle)

        wobble = self.wobble * motion.any()

        @cache
        def pose(time: float) -> Array:
            distance = progress(time / WINDOW - 1)
            shake = self.vibration * (math.cos(2 * math.pi * time / WINDOW) - 1)
            waves = np.sin(2 * math.pi * self.cycles * (time / WINDOW - 1) + self.phases) - np.sin(self.phases)
            shake = shake + np.tensordot(waves / (4 * self.cycles), wobble, 1)
            return exponential(motion * distance + acceleration * distance * (distance + 1) + shake) @ start

        return pose

    def progress(self) -> Progress:
        rng = self.rng
        if rng.random() < self.mix.abrupt and not self.clear:
            moment = -log_uniform(rng, 0.12, 0.9)  # A later stop would look like a gap between two bursts of events.
            before, after = [(1, 0), (1, 0), (0, 1), (1, -1), (1, rng.uniform(0, 0.5))][rng.integers(5)]
            return lambda tau: after * max(tau, moment) + before * min(tau - moment, 0)
        speed_change = 0 if self.steady else rng.normal(0, rng.choice([0.1, 0.35]))
        return lambda tau: tau + speed_change * tau * (tau + 1)

    def _camera_motion(self) -> Array:
        """Rotation, and translation in front of a slanted plane, in any proportion."""
        rng = self.rng
        focal = self.radius * log_uniform(rng, 0.8, 3)
        wx, wy, wz = rng.normal(0, 1, 3) * [1, 1, sometimes(rng, 0.7, 0.1, 5)]
        rotation = np.array([[0, -wz, wy], [wz, 0, -wx], [-wy, wx, 0]]) * log_uniform(rng, 0.1, 3)
        velocity = rng.normal(0, 1, 3) * [1, 1, log_uniform(rng, 0.2, 8)] * (rng.random() < 0.65)
        normal = np.append(rng.normal(0, sometimes(rng, 0.7, 0.1, 1), 2), 1)
        intrinsics = np.diag([focal, focal, 1])
        motion = intrinsics @ (rotation + np.outer(velocity, normal)) @ np.linalg.inv(intrinsics)
        speeds = np.linalg.norm(velocities(motion, rng.uniform(-1, 1, (32, 2)) * self.half), axis=1)
        return motion * self.travel / np.median(speeds)

    def _object_motion(self, centre: Array) -> Array:
        rng = self.rng
        heading, speed = rng.uniform(0, 2 * math.pi), self.travel * log_uniform(rng, 0.4, 1.6)
        speed *= sometimes(rng, 0.07, 2, 12) or 1  # too fast for the window, which the network must notice
        zoom, turn = rng.normal(0, [1, 1.5]) * self.travel / self.radius
        about = placement((centre[0], centre[1]), 1, 0)
        shift = speed * math.cos(heading), speed * math.sin(heading)
        return about @ generator(shift, zoom, turn) @ np.linalg.inv(about)

    def _outline(self) -> Array:
        """A convex polygon, a pole, or a half plane such as a floor or a wall."""
        rng = self.rng
        sides = rng.choice([2, 3, 4, 4, 4, 5, 6, 10] if self.clear else [1, 2, 3, 4, 4, 5, 6, 10])
        angles = (np.arange(sides) + rng.normal(0, 0.1, sides)) * 2 * math.pi / sides
        usual_radius = log_uniform(rng, 0.1, 0.3) if self.clear else log_uniform(rng, 0.05, 0.45)
        radius = self.radius * {1: 0.01, 2: log_uniform(rng, 0.015, 0.15)}.get(sides, usual_radius)
        return np.column_stack([np.cos(angles), np.sin(angles), radius * rng.uniform(0.6, 1.3, sides)])
