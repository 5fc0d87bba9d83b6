"""Random textures in log intensity, with a mean of zero. They tile."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from radflow_ros.simulation.draw import log_uniform, sometimes

SIDE = 512  # texels; a power of two
Texture = NDArray[np.float32]
Canvas = NDArray[np.uint8]


def _blank() -> Canvas:
    return np.full((SIDE, SIDE), 128, np.uint8)


def _scatter(rng: Generator, canvas: Canvas, radii: NDArray[np.float64], shades: NDArray[np.int64]) -> Canvas:
    """Discs, rectangles or other polygons, the later ones on top."""
    corners = rng.choice([3, 4, 4, 6, 14], size=3)
    heading, disorder = rng.uniform(0, np.pi), rng.choice([0.0, 0.1, np.pi, np.pi])
    for i, (radius, shade) in enumerate(zip(radii, shades, strict=True)):
        angles = (np.arange(corners[i % 3]) + 0.5) * 2 * np.pi / corners[i % 3]
        outline = radius * (np.cos(angles) + 1j * rng.uniform(0.3, 1) * np.sin(angles))
        outline = outline * np.exp(1j * rng.normal(heading, disorder)) + complex(*rng.uniform(0, SIDE, 2))
        points = np.rint(16 * outline.view(np.float64)).astype(np.int32).reshape(-1, 2)
        cv2.fillConvexPoly(canvas, points, (int(shade),), cv2.LINE_AA, shift=4)
    return canvas


def dead_leaves(rng: Generator) -> Canvas:
    smallest = log_uniform(rng, 2.5, 14)
    count = int(min(2500, 2 * (SIDE / 4 / smallest) ** 2))
    radii = np.minimum(smallest / np.sqrt(rng.uniform(0, 1, count) + 1e-4), 120)
    return _scatter(rng, _blank(), radii, rng.integers(0, 256, count))


def few_shapes(rng: Generator) -> Canvas:
    count = int(log_uniform(rng, 8, 120))
    return _scatter(rng, _blank(), rng.uniform(0.3, 1, count) * log_uniform(rng, 8, 70), rng.integers(0, 256, count))


def lines(rng: Generator) -> Canvas:
    canvas, headings = _blank(), rng.uniform(0, np.pi) + np.array([0, np.pi / 2, rng.uniform(0, np.pi)])
    for _ in range(int(log_uniform(rng, 10, 250))):
        start, heading = rng.uniform(0, SIDE, 2), rng.choice(headings) + rng.normal(0, 0.03)
        half = log_uniform(rng, 15, 400) * np.array([np.cos(heading), np.sin(heading)])
        ends = [tuple(int(16 * value) for value in end) for end in (start - half, start + half)]
        cv2.line(canvas, ends[0], ends[1], (int(rng.integers(256)),), int(log_uniform(rng, 1, 14)), cv2.LINE_AA, 4)
    return canvas


def tiles(rng: Generator) -> Canvas:
    """Chessboards, tags, bricks and bars."""
    rows, columns = (int(log_uniform(rng, 6, 70)) for _ in range(2))
    shades: np.ndarray = rng.uniform(0, 1, (rows, columns))
    kind = rng.integers(3)
    if kind == 0:
        shades = np.indices((rows // 2 + 3, columns // 2 + 3)).sum(axis=0) % 2
    elif kind == 1:
        shades = 1.0 * (shades > rng.uniform(0.5, 0.9))
    return cv2.resize(255.0 * shades, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST).astype(np.uint8)


def clouds(rng: Generator) -> Canvas:
    """Fractal noise, down to the fine grain of carpet and foliage; sometimes cut into blots."""
    field: np.ndarray = np.zeros((4, 4), np.float32)
    falloff = rng.uniform(0.55, 1.25)
    for octave in range(1, int(rng.integers(6, 8))):
        field = cv2.pyrUp(field)
        field = field + falloff**octave * rng.standard_normal(field.shape, np.float32)
    field = cv2.resize(field, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    field = (field - field.mean()) / field.std()
    return (128 + 127 * np.tanh(field * log_uniform(rng, 0.4, 4))).astype(np.uint8)


def stripes(rng: Generator) -> Texture:
    """Even bars, or boards of random shades."""
    count = int(log_uniform(rng, 1, 80))
    phase = np.arange(SIDE) * count / SIDE
    bars = (phase % 1 < rng.uniform(0.15, 0.5)) - 0.4
    shades = bars if rng.random() < 0.6 else rng.uniform(-0.7, 0.7, count)[phase.astype(int)]
    line = cv2.GaussianBlur(np.tile(shades, (1, 3)), (0, 0), log_uniform(rng, 0.5, 1.4))[:, SIDE : 2 * SIDE]
    return np.ascontiguousarray(np.broadcast_to(line if rng.random() < 0.5 else line.T, (SIDE, SIDE)), np.float32)


def dots(rng: Generator) -> Texture:
    """Markers or stars."""
    count = int(log_uniform(rng, 6, 100))
    radii, shades = rng.uniform(0.7, 1.3, count) * log_uniform(rng, 1.5, 6), np.full(count, rng.choice([0, 255]))
    return paint(rng, lambda rng: _scatter(rng, _blank(), radii, shades))


KINDS = (dead_leaves, dead_leaves, dead_leaves, few_shapes, few_shapes, lines, lines, tiles, clouds, clouds)


def paint(rng: Generator, kind: Callable[[Generator], Canvas], blur: float = 0.8) -> Texture:
    """`blur` is that of the lens, in texels."""
    image = cv2.GaussianBlur(kind(rng).astype(np.float32) / 128, (0, 0), blur)
    return image - image.mean()


@lru_cache(maxsize=160)
def numbered(number: int) -> Texture:
    """One of an endless series. Painting costs as much as simulating a window, so consecutive scenes share them."""
    rng = np.random.default_rng([number, SIDE])
    image = paint(rng, KINDS[rng.integers(len(KINDS))], log_uniform(rng, 0.45, 1.4))
    if detail := sometimes(rng, 0.5, 0.15, 0.9):
        patches = paint(rng, few_shapes) > 0.05 if rng.random() < 0.4 else 1
        image += detail * patches * paint(rng, KINDS[rng.integers(len(KINDS))])
    return image
