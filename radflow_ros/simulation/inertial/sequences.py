"""The kinds of sequence on which odometry is scored. Metres and seconds; the axes are right, down and ahead."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from radflow_ros.events.batch import Size
from radflow_ros.simulation.rigid import AHEAD, DOWN, RIGHT, Path, Room, Shot
from radflow_ros.simulation.scene import Array

KINDS = ("hand-held", "fast", "stops", "from-rest", "moving-object", "drive")

_SWAY = np.array([0.14, 0.17, 0.14, 0.3, 0.2, 0.25])  # amplitudes of rotation, then of position
_TREMOR = np.array([0.002, 0.002, 0.002, 0.001, 0.001, 0.001])
_BRAKING_SECONDS = 0.8


def sequence(kind: str, size: Size, seconds: float, seed: int = 0) -> Shot:
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    if kind == "drive":
        return _drive(size, seconds, rng)
    pace, reach = (4.0, 0.6) if kind == "fast" else (1.0, 1.0)
    sway, tremor = _waves(rng, reach * _SWAY, 0.12 * pace, 0.35 * pace), _waves(rng, _TREMOR, 1.5, 4)
    rests = {
        "stops": [(start, start + rng.uniform(1, 2)) for start in np.arange(3.5, seconds - 2, 5)],
        "from-rest": [(-_BRAKING_SECONDS, 2.5)],
    }.get(kind, [])

    def path(time: float) -> tuple[Array, Array]:
        moved = time - sum(_ramp(time - start + _BRAKING_SECONDS) - _ramp(time - end) for start, end in rests)
        pose = sway(moved) + tremor(moved)
        return pose[:3], pose[3:]

    room = Room(size, path, rng)
    layers = room.walls() + room.panels()
    if kind == "moving-object":  # It covers about a fifth of the image, and is nearer than all else.
        pacing = _waves(rng, np.array([0.6, 0.15, 0]), 0.1, 0.25)
        layers.append(room.plane(1.8 * AHEAD, RIGHT, DOWN, 0.45, 0.65, pacing))
    return room.shot(layers, seconds, fastest=0.9 * pace * reach)


def _drive(size: Size, seconds: float, rng: Generator) -> Shot:
    """Down a street between walls and past signs, at about 5 m/s, while the car changes speed and lane."""
    speed, height, half_width = 5.0, 1.5, 7.0
    length = speed * seconds + 40
    room = Room(size, _car_path(rng, speed), rng)
    middle = AHEAD * (length / 2 - 5)
    layers = [
        room.plane(AHEAD * (length - 5), RIGHT, DOWN, 200, 200, seen_from=50),
        room.plane(middle + DOWN * height, RIGHT, AHEAD, half_width, length / 2, seen_from=8),
    ]
    for side in (-1, 1):
        centre = middle + RIGHT * side * half_width + DOWN * (height - 6)
        layers.append(room.plane(centre, AHEAD, DOWN, length / 2, 6, seen_from=16))
    for distance in np.arange(length - 25, 10, -15):
        centre = np.array([rng.choice([-1, 1]) * rng.uniform(4, 5.5), rng.uniform(-2, 0), distance])
        across, down = rng.uniform(0.8, 1.3, 2)
        layers.append(room.plane(centre, RIGHT, DOWN, across, down, seen_from=12))
    return room.shot(layers, seconds, fastest=1.0)


def _car_path(rng: Generator, speed: float) -> Path:
    course = _waves(rng, np.array([0.7, 0, 1.0]), 0.08, 0.18)
    bumps = _waves(rng, np.array([0.003, 0.001, 0.003, 0, 0.005, 0]), 0.8, 2.5)

    def place(time: float) -> Array:
        return course(time) + AHEAD * speed * time

    def path(time: float) -> tuple[Array, Array]:
        right, _, ahead = place(time + 0.05) - place(time - 0.05)
        bump = bumps(time)
        return DOWN * math.atan2(right, ahead) + bump[:3], place(time) + bump[3:]

    return path


def _waves(rng: Generator, amplitudes: Array, lowest: float, highest: float) -> Callable[[float], Array]:
    """For each amplitude, the sum of two sines with random frequencies, in Hz."""
    shape = 2, len(amplitudes)
    frequency, phase = 2 * math.pi * rng.uniform(lowest, highest, shape), rng.uniform(0, 2 * math.pi, shape)
    return lambda time: amplitudes * np.sin(frequency * time + phase).sum(axis=0)


def _ramp(time: float) -> float:
    """Its slope rises smoothly from 0 at time 0 to 1 at _BRAKING_SECONDS."""
    share = min(max(time / _BRAKING_SECONDS, 0), 1)
    return _BRAKING_SECONDS * (share**3 - share**4 / 2) + max(time - _BRAKING_SECONDS, 0)
