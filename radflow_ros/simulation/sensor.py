"""An event camera with its flaws: log-intensity frames in, events out. Times are in seconds."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from radflow_ros.events.batch import NS_PER_S, Events
from radflow_ros.kernels.jit import kernel
from radflow_ros.simulation.draw import log_uniform, sometimes

F = np.float32
Image = NDArray[np.float32]


@dataclass(frozen=True)
class SensorModel:
    threshold: float = 0.3  # in log intensity
    skew: float = 1.0  # the ON threshold over the OFF threshold
    spread: float = 0.1  # of the threshold between pixels, relative
    lag: float = 0.0  # the photoreceptor's time constant; longer where the scene is dark
    refractory: float = 0.0
    jitter: float = 0.0
    scan_period: float = 0.0  # the time between two readouts, which stamp the rows one after another
    scan_share: float = 1.0  # the share of that time which a readout takes
    dropped: float = 0.0  # share of events
    noise_rate: float = 0.1  # events a pixel and second
    noise_on: float = 0.5  # share of the noise that is ON
    noisy_pixels: int = 0  # If any, these make most of the noise. They lie where the first frame is dark.
    shutter_period: float = 0.0  # the time between two exposures of a DAVIS, each of which disturbs every pixel
    shutter_jolt: float = 0.0  # that disturbance, as a share of the threshold
    shake: float = 0.0  # 0 to 1: how strongly vibration modulates the event rate
    shake_rate: float = 150.0  # Hz
    hot_pixels: int = 0
    hot_rate: float = 500.0  # events a second, each
    flicker: float = 0.0  # amplitude, in log intensity
    flicker_rate: float = 100.0  # Hz

    @classmethod
    def random(cls, rng: Generator, window: float) -> SensorModel:
        """Time constants are drawn relative to the window's length, since a voxel shows only that ratio."""
        if rng.random() < 0.12:  # An ideal sensor, as in other simulators. Some of those stamp a whole frame at once.
            period = window * sometimes(rng, 0.4, 0.02, 0.13)
            threshold, spread = log_uniform(rng, 0.2, 0.8), sometimes(rng, 0.3, 0.01, 0.1)
            return cls(threshold, spread=spread, noise_rate=0, scan_period=period, scan_share=rng.uniform(0, 0.5))
        return cls(
            threshold=log_uniform(rng, 0.15, 0.6),
            skew=math.exp(rng.normal(0, 0.25)),
            spread=log_uniform(rng, 0.03, 0.3),
            lag=window * sometimes(rng, 0.7, 0.01, 0.2),
            refractory=window * sometimes(rng, 0.6, 0.005, 0.3),
            jitter=window * sometimes(rng, 0.7, 0.005, 0.08),
            scan_period=window * sometimes(rng, 0.15, 0.01, 0.15),
            dropped=rng.uniform(0, 0.75) if rng.random() < 0.4 else 0.0,
            noise_rate=log_uniform(rng, 0.001, 0.2 if rng.random() < 0.88 else 1.5) / window,
            noise_on=rng.uniform(0.2, 1),
            noisy_pixels=int(sometimes(rng, 0.5, 100, 30_000)),
            shutter_period=window * sometimes(rng, 0.4, 0.1, 1.5),
            shutter_jolt=rng.choice([-1, 1]) * log_uniform(rng, 0.03, 0.4),
            shake=sometimes(rng, 0.25, 0.1, 1),
            shake_rate=log_uniform(rng, 2, 30) / window,
            hot_pixels=int(sometimes(rng, 0.4, 1, 60)),
            hot_rate=log_uniform(rng, 3, 100) / window,
            flicker=sometimes(rng, 0.12, 0.02, 0.3),
            flicker_rate=log_uniform(rng, 0.3, 12) / window,
        )

    def milder(self, share: float) -> SensorModel:
        """Scales its worst flaws by `share`."""
        flaws = "lag", "refractory", "jitter", "scan_period", "dropped", "noise_rate", "shake", "flicker"
        return replace(self, **{name: share * getattr(self, name) for name in flaws})


class Sensor:
    def __init__(self, model: SensorModel, rng: Generator, frame: Image, time: float, lit: Image | float = 1.0) -> None:
        """`lit` is the share of each pixel's light that flickers."""
        self._model, self._rng, self._frame, self._time, self._lit = model, rng, frame, time, lit
        self._phase = rng.uniform(0, 1)
        thresholds = model.threshold * np.exp(model.spread * rng.standard_normal((2, frame.size), F))
        self._off, self._on = thresholds[0] / F(math.sqrt(model.skew)), thresholds[1] * F(math.sqrt(model.skew))
        # For each pixel: its log intensity, that at its last event, and the time when its refractory period ends.
        self._level = (frame + self._light(time)).ravel()
        self._reference = self._level + self._off - rng.random(frame.size, F) * (self._on + self._off)
        self._ready = np.full(frame.size, -np.inf)
        self._hot = rng.integers(0, frame.size, model.hot_pixels)
        first, second = rng.integers(0, frame.size, (2, model.noisy_pixels))
        self._noisy = np.where(self._level[first] < self._level[second], first, second)

    def expose(self, frame: Image, time: float) -> Events:
        """The events since the previous frame, unsorted. The image is taken to change linearly between the two."""
        model, start = self._model, self._time
        steps = math.ceil(6 * model.flicker_rate * (time - start)) if model.flicker else 1
        found = [self._noise(start, time)]
        for step in range(1, steps + 1):
            end = start + (time - start) * step / steps
            image = frame if step == steps else self._frame + F(step / steps) * (frame - self._frame)
            image = image + self._light(end) if model.flicker else image
            state = self._level, self._reference, self._ready, self._on, self._off
            found.append(_crossings(image.ravel(), *state, self._time, end, model.lag, model.refractory))
            self._time = end
        self._frame = frame
        if model.shutter_period and (time + self._phase) % model.shutter_period < time - start:
            jolted = self._level + F(model.shutter_jolt * model.threshold)
            state = self._level.copy(), self._reference, self._ready, self._on, self._off
            found.append(_crossings(jolted, *state, time, time + 1e-5, 0.0, model.refractory))
        return self._read_out(*(np.concatenate(column) for column in zip(*found, strict=True)))

    def _light(self, time: float) -> Image:
        wave = math.sin(2 * math.pi * (self._model.flicker_rate * time + self._phase))
        return np.asarray(self._model.flicker * wave * self._lit, F)

    def _noise(self, start: float, end: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        model, rng = self._model, self._rng
        count = rng.poisson(model.noise_rate * self._frame.size * (end - start))
        hot = np.repeat(self._hot, rng.poisson(model.hot_rate * (end - start), len(self._hot)))
        t = rng.uniform(start, end, count + len(hot))
        pixel = np.concatenate([rng.integers(0, self._frame.size, count), hot])
        if model.noisy_pixels:
            pixel[: count * 3 // 4] = rng.choice(self._noisy, count * 3 // 4)
        return t, pixel, np.concatenate([rng.random(count) < model.noise_on, hot % 4 > 0])

    def _read_out(self, t: np.ndarray, pixel: np.ndarray, on: np.ndarray) -> Events:
        model, (height, width) = self._model, self._frame.shape
        if model.dropped:
            kept = self._rng.random(len(t)) > model.dropped
            t, pixel, on = t[kept], pixel[kept], on[kept]
        y, x = np.divmod(pixel, width)
        if model.shake:
            omega = 2 * math.pi * model.shake_rate
            t += model.shake / omega * (1 + np.sin(omega * (t + self._phase)))
        if model.jitter:
            t += self._rng.exponential(model.jitter, len(t))
        if model.scan_period:
            t += (y / height * model.scan_share * model.scan_period - t) % model.scan_period
        t_us = np.ceil(t * 1e6).astype(np.int64)
        return Events(t_us * (NS_PER_S // 10**6), x.astype(np.int16), y.astype(np.int16), on.astype(np.int8))


@kernel
def _crossings(
    image: Image,
    level: Image,
    reference: Image,
    ready: NDArray[np.float64],
    on: Image,
    off: Image,
    start: float,
    end: float,
    lag: float,
    refractory: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each threshold crossing's time, pixel and polarity. Updates `level`, `reference` and `ready` in place."""
    after, most = np.empty_like(level), np.empty(len(level), np.int32)
    slowness = F(lag / (end - start))
    for i in range(len(level)):
        darkness = min(max(F(1) - image[i], F(0.3)), F(2.5))
        after[i] = level[i] + (image[i] - level[i]) / (F(1) + slowness * darkness)
        if ready[i] > start:  # A pixel is blind in its refractory period, and resets when that ends.
            reference[i] = level[i] + (after[i] - level[i]) * F(min((ready[i] - start) / (end - start), 1.0))
        most[i] = np.int32(max((after[i] - reference[i]) / on[i], (reference[i] - after[i]) / off[i]))
    room, count = most.sum(), 0
    t, pixel, polarity = np.empty(room), np.empty(room, np.int64), np.empty(room, np.bool_)
    for i in range(len(level)):
        for _ in range(most[i]):
            rising, slope = after[i] > reference[i], (after[i] - level[i]) / (end - start)
            target = reference[i] + on[i] if rising else reference[i] - off[i]
            if (after[i] < target) == rising or slope == 0:
                break
            crossing = max(start + (target - level[i]) / slope, start)
            t[count], pixel[count], polarity[count] = crossing, i, rising
            count += 1
            ready[i] = crossing + refractory
            reference[i] = level[i] + slope * (min(ready[i], end) - start)
    for i in range(len(level)):
        level[i] = after[i]
    return t[:count], pixel[:count], polarity[:count]
