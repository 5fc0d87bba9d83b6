"""Random clips of one window each: what the shipped models learn from."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from radflow_ros.events.batch import Size
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.composer import WINDOW, Composer, SceneMix
from radflow_ros.simulation.deep_scenes import DeepScene
from radflow_ros.simulation.draw import log_uniform, sometimes
from radflow_ros.simulation.scene import Scene
from radflow_ros.simulation.sensor import Image, SensorModel

# Sensor sizes, and how often each is drawn.
SENSOR_SIZES = {
    (128, 128): 4, (240, 180): 31, (320, 240): 8, (346, 260): 34, (320, 320): 3,
    (426, 240): 9, (640, 480): 7, (640, 360): 3, (180, 320): 1,
}  # fmt: skip


def random_clip(seed: int, number: int, mix: SceneMix) -> Clip:
    """Clip `number` of the endless series `seed`."""
    rng = np.random.default_rng([seed, number])
    sizes, counts = zip(*SENSOR_SIZES.items(), strict=True)
    size = sizes[rng.choice(len(sizes), p=np.array(counts) / sum(counts))]
    still = rng.random() < mix.still
    clear = not still and rng.random() < mix.clear
    composer = Composer(rng, size, mix, clear, first_texture=(seed << 32) + number // 12)
    layers = DeepScene(composer).layers() if not still and rng.random() < mix.depth else composer.layers(still)
    scene = Scene(size, layers, barrel=sometimes(rng, 0.5, 0.03, 0.35))
    sensor = SensorModel.random(rng, WINDOW)
    if clear:
        sensor = sensor.milder(rng.uniform(0.1, 0.5))
    if still and rng.random() < 0.45:  # Noise as dense as a moving scene's events: some flow always fits it by chance.
        noise_rate, noise_on = log_uniform(rng, 0.1, 3) / WINDOW, rng.choice([0.5, sensor.noise_on])
        sensor = replace(sensor, noise_rate=noise_rate, noise_on=noise_on)
    elif still and rng.random() < 0.9:
        flicker_rate = log_uniform(rng, 0.05, 12) / WINDOW
        sensor = replace(sensor, flicker=log_uniform(rng, 0.1, 1.5), flicker_rate=flicker_rate)
    path = scene.track(scene.pixels()[::16, ::16], WINDOW, list(np.linspace(0, WINDOW, 5)))
    pixels_moved = 4 * np.percentile(np.linalg.norm(np.diff(path, axis=0), axis=-1).max(axis=0), 93)
    fewest_frames = 12 if len(layers) > 3 and not still else 5  # `pixels_moved` can miss a small, fast object.
    frames = int(np.clip(pixels_moved / 1.2, fewest_frames, 24))
    lit = _lit_region(rng, size) if sensor.flicker else 1.0
    return Clip(scene, WINDOW, frames / WINDOW, sensor, int(rng.integers(2**31)), 3 if frames > 8 else 5, lit)


def _lit_region(rng: Generator, size: Size) -> Image:
    blots = cv2.resize(rng.standard_normal((6, 8), np.float32), size, interpolation=cv2.INTER_CUBIC)
    return np.clip(log_uniform(rng, 0.1, 10) * (blots - rng.uniform(-2, 1.2)) + 0.5, 0, 1)
