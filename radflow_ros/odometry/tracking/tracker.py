"""Feature tracks: flow predicts each step, and alignment to the track's own patch keeps errors from adding up."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.camera import Array, Camera
from radflow_ros.odometry.tracking import patches
from radflow_ros.odometry.tracking.sharp_image import Sharpener, SharpImage

DEFAULT_RATE = 15.0  # Hz. VINS cannot take the flow's own rate.
MAX_TRACKS = 150
_IDS = 2**23  # Ids travel as float32, and ESVIO doubles them.

# Sensor pixels. A pixel fires only once an edge has changed it by a threshold, so events trail their edge.
_LAG = 0.4
# Other lengths are in pixels of the sharp image.
_SPACING = 8  # between a new track and any other
_MARGIN, _NEW_MARGIN = 5, 14  # to the image's border
_LEAST_TRAVEL = 1.5  # A patch that moved less shows too little to align to.
_NEW_LIKENESS = 0.7  # The correlation with its own patch that confirms a new track,
_LEAST_LIKENESS = 0.6  # that corrects a track,
_LOST_LIKENESS = 0.3  # and below which it is hidden. In between, it follows the flow for a few frames.
_MISS = 0.5  # The doubt that such a frame adds.
_MOST_DOUBT = 5.0  # The error that flow alone may have added since the last alignment.
_DOUBT_AT_REST = 0.5  # a second. Without events, rest cannot be told from darkness for ever.
_AHEAD = (1.1, 0.35)  # No track begins that would leave the image within these seconds and this share of its width.
_SURE = 0.6  # The largest sigma at a new track, as a share of its speed.
_QUALITY = 0.02  # of a corner, against the best
_MOVING_SHARE = 0.2  # With flow at fewer of the tracks, the others are taken to be at rest.
_BLIND_SECONDS = 0.05  # A point whose flow ceases may have gone on for this long.

_TRACK = np.dtype([("id", int), ("slot", int), ("at", float, 2), ("flow", float, 2), ("doubt", float)])
_UNCONFIRMED = -1


@dataclass(frozen=True)
class Tracks:
    """The points seen at least twice. An id comes in every frame until its track ends, and then never again."""

    t_ns: int
    restarted: bool  # Time jumped since the previous frame, and all earlier tracks ended.
    ids: NDArray[np.int64]  # (N,)
    pixels: Array  # (N, 2) raw
    points: Array  # (N, 2) undistorted and normalised
    velocities: Array  # (N, 2) normalised units a second


class Tracker:
    """Give it every estimate. It gives frames at `rate`, in Hz of sensor time, which may be changed at any time."""

    def __init__(self, camera: Camera, rate: float = DEFAULT_RATE) -> None:
        self.rate = rate
        self._camera, self._sharpener = camera, Sharpener(camera.size)
        self._scale = self._sharpener.scale
        self._tracks: NDArray = np.zeros(0, _TRACK)
        self._memories: NDArray = np.zeros(MAX_TRACKS, patches.MEMORY)  # by slot
        self._next_id = 0
        self._t_ns: int | None = None
        self._frame_ns = self._due_ns = 0
        self._restarted = False

    @property
    def current(self) -> tuple[NDArray[np.int64], Array]:
        """Ids and raw pixels at the newest estimate. Between frames, they follow the flow alone."""
        shown = self._tracks[self._tracks["id"] != _UNCONFIRMED]
        return shown["id"], shown["at"] / self._scale

    def reset(self) -> None:
        """End all tracks. The next frame says so."""
        self._restarted = self._restarted or self._t_ns is not None
        self._tracks, self._t_ns = self._tracks[:0], None

    def update(self, result: FlowResult) -> Tracks | None:
        """A frame, if one is due."""
        if result.restarted or (self._t_ns is not None and result.t_ns < self._t_ns):
            self.reset()
        if self._t_ns is None:
            self._t_ns = self._frame_ns = self._due_ns = result.t_ns
        step_ns, self._t_ns = result.t_ns - self._t_ns, result.t_ns
        self._predict(result, step_ns / NS_PER_S)
        if result.t_ns + step_ns // 2 < self._due_ns:
            return None
        period_ns = round(NS_PER_S / self.rate)
        self._due_ns = max(self._due_ns, result.t_ns - period_ns // 2) + period_ns
        image = self._sharpener(result)
        if image is not None:
            self._align(image, (result.t_ns - self._frame_ns) / NS_PER_S)
        self._keep(self._tracks["doubt"] < _MOST_DOUBT)
        if image is not None and len(self._tracks) <= 0.9 * MAX_TRACKS:
            self._replenish(image, result)
        self._frame_ns = result.t_ns
        return self._frame(result.t_ns)

    def _predict(self, result: FlowResult, seconds: float) -> None:
        tracks = self._tracks
        if not len(tracks):
            return
        earlier = tracks["flow"]
        flow, sigma, valid = self._sample(result, tracks["at"] + seconds * earlier)
        # While the scene moves, a guess is worth following where evidence is thin: the next alignment will tell.
        if np.count_nonzero(valid) < _MOVING_SHARE * len(valid):
            flow[~valid] = 0
            unseen = np.hypot(*earlier.T) * _BLIND_SECONDS / max(seconds, 1e-6) + _DOUBT_AT_REST
            sigma = np.where(valid, sigma, unseen + np.hypot(*flow.T).mean())
        tracks["at"] += seconds / 2 * (earlier + flow)
        tracks["flow"] = flow
        tracks["doubt"] += seconds * sigma

    def _sample(self, result: FlowResult, at: Array) -> tuple[Array, Array, NDArray[np.bool_]]:
        flow, sigma, valid = result.sample(*at.T / self._scale)
        return flow.astype(float) * self._scale, sigma.astype(float) * self._scale, valid

    def _align(self, image: SharpImage, seconds: float) -> None:
        self._keep(self._inside(self._tracks["at"]))
        tracks = self._tracks
        self._memories["warp"][tracks["slot"]] *= np.exp(min(seconds, 0.2) * image.segment_rates(tracks["at"]))
        motions = tracks["flow"] * image.seconds
        moving = np.flatnonzero(np.hypot(*motions.T) >= _LEAST_TRAVEL)
        lag, slots = self._lag(motions[moving]), tracks["slot"][moving]
        at = tracks["at"][moving] - lag
        memories = self._memories[slots]
        likeness = patches.align(image.values, at, motions[moving], memories, _LEAST_LIKENESS)
        found, new = likeness >= _LEAST_LIKENESS, tracks["id"][moving] == _UNCONFIRMED
        lost = likeness < np.where(new, _NEW_LIKENESS, _LOST_LIKENESS)
        self._memories[slots], tracks["at"][moving] = memories, at + lag
        tracks["doubt"][moving] = np.where(lost, np.inf, np.where(found, 0, tracks["doubt"][moving] + _MISS))
        confirmed = moving[new & ~lost]
        tracks["id"][confirmed] = (self._next_id + np.arange(len(confirmed))) % _IDS
        self._next_id += len(confirmed)

    def _replenish(self, image: SharpImage, result: FlowResult) -> None:
        height, width = (side // 2 for side in image.values.shape)
        half = cv2.resize(image.values[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        free = np.ones(half.shape, np.uint8)
        for centre in np.rint(self._tracks["at"] / 2).astype(int).tolist():
            cv2.circle(free, centre, _SPACING // 2, (0,), cv2.FILLED)
        corners = cv2.goodFeaturesToTrack(half, 2 * MAX_TRACKS, _QUALITY, _SPACING / 2, mask=free, blockSize=5)
        if corners is None:
            return
        at = 2 * corners[:, 0].astype(float) + 0.5
        flow, sigma, valid = self._sample(result, at)
        speed = np.hypot(*flow.T)
        sound = self._inside(at, _NEW_MARGIN) & (speed * image.seconds >= 2 * _LEAST_TRAVEL) & (sigma < _SURE * speed)
        ahead = np.minimum(_AHEAD[0], _AHEAD[1] * self._sharpener.size[0] / (speed + 1e-6))
        sound &= valid & self._inside(at + ahead[:, None] * flow)
        at, flow = at[sound], flow[sound]
        memories = np.zeros(len(at), patches.MEMORY)
        chosen = np.flatnonzero(patches.begin(image.values, at, flow * image.seconds, memories))
        slots = np.flatnonzero(np.bincount(self._tracks["slot"], minlength=MAX_TRACKS) == 0)[: len(chosen)]
        chosen = chosen[: len(slots)]
        new: NDArray = np.zeros(len(slots), _TRACK)
        new["id"], new["slot"], new["at"], new["flow"] = _UNCONFIRMED, slots, at[chosen], flow[chosen]
        new["at"] += self._lag(flow[chosen])
        self._memories[slots] = memories[chosen]
        self._tracks = np.concatenate([self._tracks, new])

    def _frame(self, t_ns: int) -> Tracks:
        points = self._camera.normalised(self._tracks["at"] / self._scale)
        usable = np.isfinite(points[:, 0]) & self._inside(self._tracks["at"])
        self._keep(usable)
        shown = self._tracks["id"] != _UNCONFIRMED
        tracks, points = self._tracks[shown], points[usable][shown]
        velocities = np.einsum("nij,nj->ni", self._camera.normalising_jacobian(points), tracks["flow"] / self._scale)
        restarted, self._restarted = self._restarted, False
        return Tracks(t_ns, restarted, tracks["id"].copy(), tracks["at"] / self._scale, points, velocities)

    def _lag(self, motions: Array) -> Array:
        return motions * (_LAG * self._scale / np.hypot(*motions.T))[:, None]

    def _inside(self, at: Array, margin: float = _MARGIN) -> NDArray[np.bool_]:
        width, height = self._sharpener.size
        x, y = at.T
        return (x >= margin) & (y >= margin) & (x <= width - 1 - margin) & (y <= height - 1 - margin)

    def _keep(self, rows: NDArray[np.bool_]) -> None:
        self._tracks = self._tracks[rows]
