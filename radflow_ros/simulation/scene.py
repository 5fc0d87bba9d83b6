"""Textured layers that move by homographies: their image, and their exact flow.

Times are in seconds. Ideal coordinates are pixels from the image's centre, x right and y down, without distortion.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Size
from radflow_ros.kernels.jit import kernel, shared_kernel
from radflow_ros.simulation.textures import SIDE, Texture

F = np.float32
Array = NDArray[np.float64]
Pose = Callable[[float], Array]
"""Maps time to the homography from a layer's texels to ideal coordinates. Its third row is positive where visible."""


class Stencil(NamedTuple):
    """Cuts holes in a layer, wherever `shades` is not above zero."""

    shades: Texture
    zoom: float  # the stencil's texels for each texel of the layer


@dataclass(frozen=True)
class Layer:
    texture: Texture
    pose: Pose
    contrast: float = 1.0
    brightness: float = 0.0
    # A convex outline, as rows (a, b, c): a·u + b·v + c is the distance inside, in texels. Without rows it is endless.
    outline: Array = field(default_factory=lambda: np.zeros((0, 3)))
    stencil: Stencil | None = None

    def covers(self, texels: Array) -> NDArray[np.bool_]:
        """`texels` are (N, 3), in homogeneous coordinates."""
        inside = (texels[:, 2] > 0) & (self.outline @ texels.T > 0).all(axis=0)
        if self.stencil:
            u, v = np.rint(self.stencil.zoom * texels[inside, :2] / texels[inside, 2:]).astype(int).T % SIDE
            inside[inside] = self.stencil.shades[v, u] > 0
        return inside


class Scene:
    def __init__(self, size: Size, layers: Sequence[Layer], barrel: float = 0.0) -> None:
        """`layers` go from far to near. With `barrel` distortion, a corner sees 1 + `barrel` times as far out."""
        self.size, self.layers = size, layers
        self._centre = (np.array(size) - 1) / 2
        self._barrel = barrel / (self._centre @ self._centre + 1)
        self._rays = np.ascontiguousarray(self._undistorted(self.pixels()).transpose(2, 0, 1), F)

    def pixels(self) -> Array:
        """(height, width, 2): each pixel's x and y."""
        return np.stack(np.meshgrid(*(np.arange(side, dtype=float) for side in self.size)), axis=-1)

    def render(self, time: float) -> NDArray[np.float32]:
        """(height, width) of log intensity."""
        image = np.zeros(self.size[::-1], F)
        for layer in self.layers:
            inverse = np.linalg.inv(layer.pose(time))
            shading = F(layer.contrast), F(layer.brightness), F(abs(np.linalg.det(inverse)))
            shades, zoom = layer.stencil or (layer.texture, 0)
            geometry = inverse.astype(F), layer.outline.astype(F), shades, F(zoom)
            _draw_layer(self._rays, *geometry, layer.texture, *shading, image)
        return image

    def track(self, points: Array, time: float, other_times: Sequence[float], earlier: float | None = None) -> Array:
        """Follows the surface at the pixel coordinates `points` (…, 2), also while it is hidden: (times, …, 2).

        If a nearer layer covered a point at the time `earlier`, that layer is followed instead.
        """
        rays = np.column_stack([self._undistorted(points).reshape(-1, 2), np.ones(points.size // 2)])
        tracks = np.tile(rays, (len(other_times), 1, 1))
        hidden = np.zeros(len(rays), bool)
        for layer in reversed(self.layers):
            texels = rays @ np.linalg.inv(layer.pose(time)).T
            seen = layer.covers(texels)
            if earlier is not None:
                seen |= layer.covers(rays @ np.linalg.inv(layer.pose(earlier)).T)
            seen &= ~hidden
            hidden |= seen
            tracks[:, seen] = texels[seen] @ np.array([layer.pose(other).T for other in other_times])
        return self._distorted(tracks[..., :2] / tracks[..., 2:]).reshape(len(other_times), *points.shape)

    def flow(self, time: float, points: Array | None = None, earlier: float | None = None) -> Array:
        """Velocity in px/s, at `points` or at every pixel."""
        step = 1e-6
        before, now = self.track(self.pixels() if points is None else points, time, [time - step, time], earlier)
        return (now - before) / step

    def _undistorted(self, points: Array) -> Array:
        centred = points - self._centre
        return centred * (1 + self._barrel * np.square(centred).sum(axis=-1, keepdims=True))

    def _distorted(self, ideal: Array) -> Array:
        distortion, shrink = self._barrel * (ideal[..., :1] ** 2 + ideal[..., 1:] ** 2), 1.0
        for _ in range(6 if self._barrel else 0):  # Newton's method on shrink + distortion · shrink³ = 1.
            shrink = (1 + 2 * distortion * shrink * shrink * shrink) / (1 + 3 * distortion * shrink * shrink)
        return ideal * shrink + self._centre


@kernel
def _draw_layer(
    rays: NDArray[F],
    inverse: NDArray[F],
    outline: NDArray[F],
    stencil: Texture,
    zoom: F,
    texture: Texture,
    contrast: F,
    brightness: F,
    determinant: F,
    image: NDArray[F],
) -> None:
    height, width = image.shape
    (a, b, c), (d, e, f), (g, h, k) = inverse[0], inverse[1], inverse[2]
    u, v, inside, area = np.empty(width, F), np.empty(width, F), np.empty(width, F), np.empty(width, F)
    for row in range(height):
        xs, ys, line = rays[0, row], rays[1, row], image[row]
        for i in range(width):
            w = g * xs[i] + h * ys[i] + k
            depth = F(1) / max(w, F(1e-6))
            u[i], v[i] = (a * xs[i] + b * ys[i] + c) * depth, (d * xs[i] + e * ys[i] + f) * depth
            area[i] = determinant * depth * depth * depth  # texels a pixel
            inside[i] = F(1e9) if w > F(1e-6) else F(-1e15)
        for side in range(len(outline)):
            along_u, along_v, offset = outline[side]
            for i in range(width):
                inside[i] = min(inside[i], along_u * u[i] + along_v * v[i] + offset)
        for i in range(width):
            inside[i] = min(F(0.5) + F(0.6) * inside[i] / np.sqrt(area[i]), F(1))
            area[i] = contrast * min(F(1), F(3) / area[i])  # Distant texture fades, which prevents aliasing.
        for i in range(width if zoom else 0):
            if inside[i] > 0:
                inside[i] = min(inside[i], F(0.5) + F(4) * _texel(stencil, zoom * u[i], zoom * v[i]))
        for i in range(width):
            if inside[i] > 0:
                line[i] += inside[i] * (brightness + area[i] * _texel(texture, u[i], v[i]) - line[i])


@shared_kernel
def _texel(texture: Texture, u: F, v: F) -> F:
    left, top, wrap = np.floor(u), np.floor(v), np.uint32(SIDE - 1)
    x0, y0 = np.uint32(np.int32(left)) & wrap, np.uint32(np.int32(top)) & wrap
    x1, y1 = (x0 + np.uint32(1)) & wrap, (y0 + np.uint32(1)) & wrap
    upper = texture[y0, x0] + (u - left) * (texture[y0, x1] - texture[y0, x0])
    lower = texture[y1, x0] + (u - left) * (texture[y1, x1] - texture[y1, x0])
    return upper + (v - top) * (lower - upper)
