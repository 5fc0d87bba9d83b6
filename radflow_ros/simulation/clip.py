"""A scene filmed by a sensor."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.simulation.scene import Array, Scene
from radflow_ros.simulation.sensor import Image, Sensor, SensorModel


@dataclass(frozen=True)
class Clip:
    """Its events run from time 0 to `seconds`, and are the same each time."""

    scene: Scene
    seconds: float
    frame_rate: float  # Hz. The scene should move about a pixel between frames.
    sensor: SensorModel = field(default_factory=SensorModel)
    seed: int = 0
    lead_frames: int = 4  # These come before time 0, so that the pixels' state has settled by then.
    lit: Image | float = 1.0  # the share of each pixel's light that flickers

    @property
    def size(self) -> Size:
        return self.scene.size

    def batches(self) -> Iterator[Events]:
        """The events in time order, one batch a frame."""
        frames = math.ceil(self.seconds * self.frame_rate)
        times = np.arange(-self.lead_frames, frames + 1) * (self.seconds / frames)
        rng = np.random.default_rng(self.seed)
        sensor = Sensor(self.sensor, rng, self.scene.render(times[0]), times[0], self.lit)
        delayed = Events.empty()  # stamped after their frame, by jitter or the readout
        for time in times[1:]:
            events = Events.joined([delayed, sensor.expose(self.scene.render(time), time)])
            events = events[np.argsort(events.t)]
            first, last = np.searchsorted(events.t, [0, round(time * NS_PER_S) + 1])
            delayed = events[max(first, last) :]
            if last > first:
                yield events[first:last]

    def events(self) -> Events:
        return Events.joined(list(self.batches()))

    def flow(self, t_ns: int) -> Array:
        """(height, width, 2) in px/s."""
        return self.scene.flow(t_ns / NS_PER_S)
