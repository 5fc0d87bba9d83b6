"""A fixed suite of simulated clips with exact truth, by kind of scene. Training draws none of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.simulation import textures
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.poses import exponential, generator, placement
from radflow_ros.simulation.scene import Array, Layer, Scene
from radflow_ros.simulation.sensor import SensorModel

KINDS = ("shift", "zoom", "turn", "objects", "acceleration", "sparse", "noisy")
# One clip of each kind for each row: sensor, typical speed in px/s, and texture.
CONDITIONS = (
    ((346, 260), 300, textures.dead_leaves),
    ((240, 180), 120, textures.clouds),
    ((346, 260), 1000, textures.tiles),
    ((240, 180), 50, textures.dead_leaves),
    ((346, 260), 150, textures.lines),
    ((640, 480), 700, textures.dead_leaves),
)
QUICK = 2  # of the conditions
TRAVEL = 0.2  # of the sensor's half diagonal, in a clip: between three and four windows
SCORED_AT = (0.55, 0.7, 0.85, 1.0)  # fractions of a clip
RECENT = 0.06  # A pixel is scored if it had an event within this fraction of the clip: 2.6 px of motion at 346×260.
_SEED = 0x5E7A1  # A third number in each seed. Training's seeds have two, so they can never be the same.


@dataclass(frozen=True)
class Case:
    kind: str
    clip: Clip

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Flow is scored at the end of each (ns), at the pixels that have an event in it."""
        length_ns = self.clip.seconds * NS_PER_S
        return [(round((share - RECENT) * length_ns), round(share * length_ns)) for share in SCORED_AT]


def suite(quick: bool = False, off_centre: float = 0) -> list[Case]:
    """Scenes zoom and turn about a point `off_centre` pixels to the right of the sensor's centre."""
    numbers = range(QUICK if quick else len(CONDITIONS))
    return [_case(kind, number, placement((off_centre, 0), 1, 0)) for kind in KINDS for number in numbers]


def _case(kind: str, number: int, aside: Array) -> Case:
    rng = np.random.default_rng([KINDS.index(kind), number, _SEED])
    size, speed, painter = CONDITIONS[number]
    radius, sign = math.hypot(*size) / 2, (-1) ** number
    seconds, scale = TRAVEL * radius / speed, max(1.0, size[0] / 480)
    rate = sign * speed / (0.54 * radius)  # The mean pixel lies this far from the centre.

    def shift(pace: float) -> Array:
        heading = rng.uniform(0, 2 * math.pi)
        return generator((pace * math.cos(heading), pace * math.sin(heading)))

    def layer(motion: Array, paint: Callable, centre: Array, gain: float = 0) -> Layer:
        """`gain` is the change of speed from the clip's middle to its end, as a fraction."""
        place = placement((centre[0], centre[1]), scale, rng.uniform(0, 2 * math.pi))

        def pose(time: float) -> Array:
            since = time - seconds / 2
            return aside @ exponential(motion * (since + gain * since**2 / seconds)) @ place

        return Layer(textures.paint(rng, paint), pose, contrast=1.2)

    motion = {"zoom": generator(zoom=rate), "turn": generator(turn=rate)}.get(kind, shift(speed))
    gain = 0.6 * sign if kind == "acceleration" else 0
    layers = [layer(motion, _scattered_shapes if kind == "sparse" else painter, np.zeros(2), gain)]
    if kind == "objects":
        for side in (-1, 1):
            centre = np.array([side * 0.22, rng.uniform(-0.2, 0.2)]) * size
            square = np.array([[*normal, 0.2 * radius / scale] for normal in ((1, 0), (-1, 0), (0, 1), (0, -1))])
            own = layer(shift(speed * rng.uniform(0.7, 1.3)), textures.dead_leaves, centre)
            layers.append(replace(own, brightness=0.4 * side, outline=square))
    sensor = SensorModel(lag=0.005 * seconds, jitter=0.002 * seconds)
    if kind == "noisy":
        flaws = {"noise_rate": 2 / seconds, "hot_rate": 200 / seconds, "jitter": 0.015 * seconds}
        sensor = replace(sensor, spread=0.25, dropped=0.3, hot_pixels=30, **flaws)  # type: ignore[arg-type]
    frame_rate = 1.5 * speed / scale
    return Case(kind, Clip(Scene(size, layers), seconds, frame_rate, sensor, int(rng.integers(2**31))))


def _scattered_shapes(rng: np.random.Generator) -> textures.Canvas:
    """A few blocks on a blank wall."""
    blocks = np.where(rng.random((24, 24)) < 0.04, rng.choice([20, 235], (24, 24)), 128)
    cell = np.arange(textures.SIDE) * len(blocks) // textures.SIDE
    return blocks[np.ix_(cell, cell)].astype(np.uint8)
