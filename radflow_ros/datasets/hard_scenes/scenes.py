"""The scenes. Speeds are in px/s at the image's centre, and sizes in pixels."""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.datasets.hard_scenes.camera import SIZE, Film, film
from radflow_ros.flow.grid import Floats

SIDE = 1024  # of a wall
EDGE = 12  # Within this distance of an object's edge, the flow of either side is right.


def plain() -> Film:
    """The control: a rich texture in steady motion."""
    return _steady(_texture(), 150)


def checkerboard() -> Film:
    return _steady(_pattern(lambda x, y: (x // 8 + y // 8) % 2), 150)


def brick() -> Film:
    return _steady(_pattern(lambda x, y: (y % 8 < 1.5) | ((x + y // 8 % 2 * 12) % 24 < 1.5)), 150)


def fence(period: int = 10) -> Film:
    """Upright bars, crossed at right angles. They alias, but have no aperture problem."""
    return _steady(_pattern(lambda x, _: x % period < period / 2), 150, direction=(1, 0))


def stripes() -> Film:
    """Floorboards or crop rows, crossed at a slant. Motion along them cannot be seen."""
    return _steady(_pattern(lambda x, _: x % 40 < 20), 150, direction=(1, 1))


def lone_edge() -> Film:
    return _steady(_pattern(lambda x, _: x > 0), 100, 0.8, direction=(1, 1))


def siding(grain: float = 0.1) -> Film:
    """Slanted stripes with a faint texture on them, whose log contrast is `grain` times the control's."""
    cos, sin = np.cos(np.radians(20)), np.sin(np.radians(20))
    return _steady(_pattern(lambda x, y: (cos * x + sin * y) % 30 < 15) * _texture() ** grain, 150, 0.8)


def sparse() -> Film:
    """Five dots on a blank wall."""
    wall = np.full((SIDE, SIDE), 0.1, np.float32)
    for place in (SIDE // 2 + np.random.default_rng(4).uniform(-110, 110, (5, 2))).astype(int).tolist():
        cv2.circle(wall, place, 2, (0.8,), -1)
    return _steady(_softened(wall), 100, 0.8)


def vibration(hz: float, amplitude: float, speed: float, seconds: float) -> Film:
    step = min(0.05 / hz, _step(speed + 2 * np.pi * hz * amplitude))
    return film(_texture(), lambda time: speed * time + amplitude * np.sin(2 * np.pi * hz * time), seconds, step)


def sudden_start(speed: float = 300, at: float = 0.4, seconds: float = 0.8) -> Film:
    return film(_texture(), lambda time: speed * max(time - at, 0), seconds, _step(speed))


def flicker(hz: float = 50) -> Film:
    """A still camera. A lamp at the left swings by 30%."""
    lamp = np.exp(-(((np.arange(SIZE[0]) - 60) / 250.0) ** 2))[None].astype(np.float32)

    def lit(image: Floats, time: float) -> Floats:
        return image * (1 + float(0.3 * np.sin(2 * np.pi * hz * time + 0.1)) * lamp)

    return film(_texture(), lambda _: 0.0, 0.6, min(0.1 / hz, _step(0)), overlay=lit)


def moving_object(side: int = 120, speed: float = 200, camera_speed: float = 0, seconds: float = 0.6) -> Film:
    """A textured square that passes the middle of the view, from left to right."""
    skin, solid = _texture(seed=2)[300 : 300 + side, 300 : 300 + side].copy(), np.ones((side, side), np.float32)
    velocity = np.array([speed, 0], np.float32)

    def placed(image: Floats, time: float) -> Floats:
        x, y = (np.array(SIZE) - side) / 2 + velocity.astype(float) * (time - seconds / 2)
        return np.asarray(cv2.warpAffine(image, np.array([[1, 0, x], [0, 1, y]]), SIZE))

    def overlay(image: Floats, time: float) -> Floats:
        return image * (1 - placed(solid, time)) + placed(skin, time)

    behind = film(_texture(), lambda time: camera_speed * time, seconds, min(2e-3, 0.8 / speed), overlay=overlay)

    def flow(time: float) -> Floats:
        return np.where(placed(solid, time)[..., None] > 0.5, velocity, behind.flow(time))

    def alternatives(time: float) -> list[tuple[NDArray[np.bool_], Floats]]:
        cover = placed(solid, time)
        return [(_grown(cover > 0), velocity), (_grown(cover < 0.5) & (cover >= 0.5), behind.flow(time))]

    return Film(behind.events, flow, alternatives)


def _steady(wall: Floats, speed: float, seconds: float = 0.6, direction: tuple[float, float] = (1.0, 0.3)) -> Film:
    return film(wall, lambda time: speed * time, seconds, _step(speed), direction)


def _step(speed: float) -> float:
    """Seconds between frames, so that they are at most half a pixel apart."""
    return 0.5 / max(speed, 250)


def _texture(seed: int = 1) -> Floats:
    """Overlapping rectangles of all sizes."""
    rng, image = np.random.default_rng(seed), np.full((SIDE, SIDE), 100, np.uint8)
    for radius in np.sort(4 / np.sqrt(rng.uniform(0.004, 1, SIDE * SIDE // 200)))[::-1]:
        box = rng.uniform(0, SIDE, 2).tolist(), (radius * rng.uniform(1, 3, 2)).tolist(), rng.uniform(0, 180)
        cv2.fillConvexPoly(image, cv2.boxPoints(box).astype(np.int32), (int(rng.integers(40, 220)),), cv2.LINE_AA)
    return _softened(image.astype(np.float32) / 255)


def _pattern(is_bright: Callable[[Floats, Floats], NDArray]) -> Floats:
    """Antialiased, with a contrast of 5 to 1."""
    y, x = np.mgrid[: 2 * SIDE, : 2 * SIDE].astype(np.float32) / 2 - SIDE / 2
    coarse = cv2.resize(is_bright(x, y).astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return _softened(0.15 + 0.6 * coarse)


def _softened(image: NDArray) -> Floats:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), 0.7), np.float32)


def _grown(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * EDGE + 1,) * 2, np.uint8)) > 0
