"""Feature tracks: flow predicts each step, and alignment to the track's own patch keeps errors from adding up."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S
from radflow_ros.events.timestamp_filter import GAP_NS
from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.camera import Array, Camera
from radflow_ros.odometry.tracking import patches
from radflow_ros.odometry.tracking.sharp_image import Sharpener, SharpImage

DEFAULT_RATE = 15.0  # Hz. VINS cannot take the flow's own rate.
LONGEST_PAUSE = 10.0  # seconds
MAX_TRACKS = 150
_IDS = 2**23  # Ids travel as float32, and ESVIO doubles them.

# A pixel fires only once an edge has changed it by a threshold, so events trail their edge by this many sensor pixels.
_LAG = 0.4
# Other lengths are in pixels of the sharp image.
_SPACING = 8  # between a new track and any other
_MARGIN, _NEW_MARGIN = 5, 14  # to the image's border
_LEAST_TRAVEL = 1.5  # A patch that moved less shows too little to align to.
_NEW_CORRELATION = 0.7  # A new track is confirmed if its patch matches its template this well.
_GOOD_CORRELATION = 0.6  # A match this good corrects a track's position.
_LOST_CORRELATION = 0.3  # Below this, the track is occluded and ends. In between, it follows the flow for a few frames.
_MAX_DRIFT = 5.0  # A track ends once it may have drifted this far since its last match.
_DRIFT_PER_MISS = 0.5  # for each frame without a good match
_DRIFT_AT_REST = 0.5  # a second. A camera without events may also be moving in the dark.
# A new track must stay in the image for these seconds, or for this share of the image's width.
_LEAST_LIFE, _LEAST_PATH = 1.1, 0.35
_MAX_SIGMA = 0.6  # at a new track, as a share of its speed
_QUALITY = 0.02  # A corner needs this share of the best corner's score.
_MOVING_SHARE = 0.2  # If fewer of the tracks have flow, the others are taken to be at rest.
_BLIND_SECONDS = 0.05  # A point whose flow ceases may have gone on for this long.
_STOPPING_SECONDS = 0.008  # One whose events cease went on for about half the time between two estimates.

_TRACK = np.dtype([("id", int), ("slot", int), ("at", float, 2), ("flow", float, 2), ("drift", float)])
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
    """Give it every estimate of one `FlowEstimator`, in order.

    It gives frames at `rate`, in Hz of sensor time. Tracks wait through a silence of up to `longest_pause` seconds; a
    longer one counts as a jump of time. Both may be changed at any time.
    """

    def __init__(self, camera: Camera, rate: float = DEFAULT_RATE, longest_pause: float = LONGEST_PAUSE) -> None:
        if not 0 < rate < math.inf:
            raise RadflowError(f"the tracks' rate must be a positive number of Hz, not {rate}")
        self.rate, self.longest_pause = rate, longest_pause
        self._camera, self._sharpener = camera, Sharpener(camera.size)
        self._scale = self._sharpener.scale
        self._tracks: NDArray = np.zeros(0, _TRACK)
        self._templates: NDArray = np.zeros(MAX_TRACKS, patches.TEMPLATE)  # by slot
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
        self._camera.check_size(result.size)
        step_ns = 0 if self._t_ns is None else result.t_ns - self._t_ns
        if result.restarted and GAP_NS < step_ns <= self.longest_pause * NS_PER_S:
            self._wait(result.t_ns - result.window_ns, step_ns / NS_PER_S)
        elif result.restarted or step_ns < 0:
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
        self._keep(self._tracks["drift"] < _MAX_DRIFT)
        if image is not None and len(self._tracks) <= 0.9 * MAX_TRACKS:
            self._replenish(image, result)
        self._frame_ns = result.t_ns
        return self._frame(result.t_ns)

    def _wait(self, until_ns: int, seconds: float) -> None:
        """There were no events, so nothing moved."""
        tracks, self._t_ns = self._tracks, until_ns
        tracks["at"] += _STOPPING_SECONDS * tracks["flow"]
        tracks["drift"] += _STOPPING_SECONDS * np.hypot(*tracks["flow"].T) + _DRIFT_AT_REST * seconds
        tracks["flow"] = 0

    def _predict(self, result: FlowResult, seconds: float) -> None:
        tracks = self._tracks
        if not len(tracks):
            return
        earlier = tracks["flow"]
        flow, sigma, valid = self._sample(result, tracks["at"] + seconds * earlier)
        # While most of the scene moves, follow the flow even where it is not valid: the next match will check it.
        if np.count_nonzero(valid) < _MOVING_SHARE * len(valid):
            flow[~valid] = 0
            unseen = np.hypot(*earlier.T) * _BLIND_SECONDS / max(seconds, 1e-6) + _DRIFT_AT_REST
            sigma = np.where(valid, sigma, unseen + np.hypot(*flow.T).mean())
            earlier = earlier * np.where(valid, 1, min(_BLIND_SECONDS / max(seconds, 1e-6), 1))[:, None]
        tracks["at"] += seconds / 2 * (earlier + flow)
        tracks["flow"] = flow
        tracks["drift"] += seconds * sigma

    def _sample(self, result: FlowResult, at: Array) -> tuple[Array, Array, NDArray[np.bool_]]:
        flow, sigma, valid = result.sample(*at.T / self._scale)
        return flow.astype(float) * self._scale, sigma.astype(float) * self._scale, valid

    def _align(self, image: SharpImage, seconds: float) -> None:
        self._keep(self._inside(self._tracks["at"]))
        tracks = self._tracks
        steps = (min(seconds, 0.2) * rate for rate in image.warp_rates(tracks["at"]))
        patches.deform(self._templates, tracks["slot"], *steps)
        motions = tracks["flow"] * image.seconds
        moving = np.flatnonzero(np.hypot(*motions.T) >= _LEAST_TRAVEL)
        lag, slots = self._lag(motions[moving]), tracks["slot"][moving]
        at = tracks["at"][moving] - lag
        templates = self._templates[slots]
        correlation = patches.align(image.values, at, motions[moving], templates, _GOOD_CORRELATION)
        found, new = correlation >= _GOOD_CORRELATION, tracks["id"][moving] == _UNCONFIRMED
        lost = correlation < np.where(new, _NEW_CORRELATION, _LOST_CORRELATION)
        self._templates[slots], tracks["at"][moving] = templates, at + lag
        tracks["drift"][moving] = np.where(lost, np.inf, np.where(found, 0, tracks["drift"][moving] + _DRIFT_PER_MISS))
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
        usable = (speed * image.seconds >= 2 * _LEAST_TRAVEL) & (sigma < _MAX_SIGMA * speed)
        ahead = np.minimum(_LEAST_LIFE, _LEAST_PATH * self._sharpener.size[0] / (speed + 1e-6))
        usable &= valid & self._inside(at, _NEW_MARGIN) & self._inside(at + ahead[:, None] * flow)
        at, flow = at[usable], flow[usable]
        templates = np.zeros(len(at), patches.TEMPLATE)
        chosen = np.flatnonzero(patches.begin(image.values, at, flow * image.seconds, templates))
        slots = np.flatnonzero(np.bincount(self._tracks["slot"], minlength=MAX_TRACKS) == 0)[: len(chosen)]
        chosen = chosen[: len(slots)]
        new: NDArray = np.zeros(len(slots), _TRACK)
        new["id"], new["slot"], new["at"], new["flow"] = _UNCONFIRMED, slots, at[chosen], flow[chosen]
        new["at"] += self._lag(flow[chosen])
        self._templates[slots] = templates[chosen]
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
