"""A picture of flow for people: events lit in the colour of their motion, arrows, and a legend below."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.result import FlowResult
from radflow_ros.flow.window import Window
from radflow_ros.kernels.jit import kernel
from radflow_ros.render.legend import draw_legend, legend_height
from radflow_ros.render.overlays import draw_arrows, draw_tracks
from radflow_ros.render.wheel import colours

Picture = NDArray[np.uint8]
F = np.float32
_GROUND = (24, 18, 16)  # BGR
_NO_FLOW = 120  # the grey of events that have no flow
_WASH = 0.22  # the brightness of flow between the events
_MAX_EVENTS = 60_000  # More would not change the picture.
_SCALES = np.outer(10 ** np.arange(1, 7), [1, 2, 5]).ravel()  # px/s at full colour
_RISE, _FALL = 0.2, 3.0  # seconds. The scale falls slowly, so that a pause does not change the colours' meaning.
_VIDEO_WIDTH = 600  # pixels


def picture_size(view: Size) -> Size:
    """The size of the view and its legend together."""
    return view[0], view[1] + legend_height(view[0])


def video_view(sensor: Size) -> Size:
    """A small sensor is enlarged, since video compression would smear lines of one pixel."""
    zoom = min(math.ceil(_VIDEO_WIDTH / max(sensor)), 4)
    return zoom * sensor[0], zoom * sensor[1]


class Preview:
    """Draws the estimates of one stream, in order. It remembers the colour scale and when the stream began."""

    def __init__(self) -> None:
        self.full_colour_speed = float(_SCALES[0])  # in the sensor's px/s
        self._typical_speed: float | None = None
        self._first_ns: int | None = None
        self._last_ns = 0

    def draw(
        self, result: FlowResult, view: Size, frame: Picture | None = None, trails: list[NDArray] | None = None
    ) -> Picture:
        """A bgr8 image of `picture_size(view)`.

        `frame` is a grey image of the same view, of any size. `trails` are tracks in the sensor's pixels, which take
        the place of the arrows.
        """
        if self._first_ns is None or result.t_ns < self._last_ns:
            self._first_ns = self._last_ns = result.t_ns
        self._follow_speed(result)
        self._last_ns = result.t_ns

        picture = np.empty((*picture_size(view)[::-1], 3), np.uint8)
        image, zoom = picture[: view[1]], np.divide(view, result.size)
        scene = np.zeros((0, 0), np.uint8) if frame is None else _exposed(frame, view)
        _compose(self._tint(result, view), _glow(result, view), scene, image)
        if trails is None:
            draw_arrows(image, result, self.full_colour_speed)
        else:
            draw_tracks(image, [(trail + 0.5) * zoom - 0.5 for trail in trails])
        draw_legend(picture[view[1] :], (result.t_ns - self._first_ns) / NS_PER_S, self.full_colour_speed)
        return picture

    def _follow_speed(self, result: FlowResult) -> None:
        events = _at_most(result.events, 1000)
        flow, _, valid = result.sample(events.x, events.y)
        if not valid.any():
            return
        speed = max(float(np.percentile(np.hypot(*flow[valid].T), 75)), 1.0)
        if (earlier := self._typical_speed) is not None:
            elapsed = (result.t_ns - self._last_ns) / NS_PER_S
            speed *= (earlier / speed) ** math.exp(-elapsed / (_RISE if speed > earlier else _FALL))
        self._typical_speed = speed
        if earlier is None or not 0.35 < speed / self.full_colour_speed < 1.7:
            self.full_colour_speed = float(_SCALES[np.abs(np.log(_SCALES / speed)).argmin()])

    def _tint(self, result: FlowResult, view: Size) -> Picture:
        """BGR of the flow, and a fourth channel that fades out towards the edge of the valid flow."""
        field, valid = result.coarse
        colour = colours(np.dstack([field[0], field[1]]) / F(self.full_colour_speed))
        opacity = np.clip(2.2 * cv2.GaussianBlur((valid | result.dense).astype(F), (0, 0), 1.0) - 0.7, 0, 1)
        return np.asarray(cv2.resize(np.dstack([colour, np.rint(255 * opacity).astype(np.uint8)]), view), np.uint8)


def warm_up() -> None:
    events = Events.of([0], [0], [0], [1])
    Preview().draw(FlowResult(Window((8, 8), 0, 1, 1, events), [], False, False, {}), (8, 8))


def _at_most(events: Events, count: int) -> Events:
    return events[:: len(events) // count + 1]


def _exposed(frame: Picture, view: Size) -> Picture:
    """Frames from a DAVIS are often too dark to show a tint."""
    gain = min(115 / max(cv2.mean(frame)[0], 1), 4)
    return np.asarray(cv2.resize(cv2.convertScaleAbs(frame, alpha=gain), view), np.uint8)


def _glow(result: FlowResult, view: Size) -> Picture:
    """The events' density, after moving each along its flow to the estimate's time. That makes edges sharp."""
    events = _at_most(result.window_events, _MAX_EVENTS)
    flow, _, valid = result.sample(events.x, events.y)
    age = (result.t_ns - events.t).astype(F) / F(result.window_ns)
    seconds = age * valid * F(result.window_ns / NS_PER_S)
    weights = np.maximum(1 - age * np.where(valid, F(1), F(2.5)), 0)  # Unmoved events smear, so they fade sooner.
    # An enlarged view is drawn at the sensor's size first, or single events would be specks.
    width, height = np.minimum(view, result.size).tolist()
    x = (events.x + F(0.5) + seconds * flow[:, 0]) * F(width / result.size[0])
    y = (events.y + F(0.5) + seconds * flow[:, 1]) * F(height / result.size[1])
    counts = np.zeros((height + 2, width + 2), F)
    _splat(x, y, weights, counts)
    # Exposure follows the mean count where there are events, so that sparse and dense scenes look alike.
    typical = float(np.vdot(counts, counts)) / max(float(weights.sum()), 1)
    glow = cv2.convertScaleAbs(counts[1:-1, 1:-1], alpha=380 / max(typical, 0.6))
    return np.asarray(cv2.resize(glow, view, interpolation=cv2.INTER_CUBIC), np.uint8)


@kernel
def _splat(x: Floats, y: Floats, weights: Floats, counts: Floats) -> None:
    """Adds each event bilinearly. `counts` has a margin of one pixel, and pixel centres lie at half numbers."""
    for i in range(len(x)):
        if 0 <= x[i] < counts.shape[1] - 2 and 0 <= y[i] < counts.shape[0] - 2:
            column, row = int(x[i] + F(0.5)), int(y[i] + F(0.5))
            right, below = x[i] + F(0.5) - column, weights[i] * (y[i] + F(0.5) - row)
            counts[row, column] += (1 - right) * (weights[i] - below)
            counts[row, column + 1] += right * (weights[i] - below)
            counts[row + 1, column] += (1 - right) * below
            counts[row + 1, column + 1] += right * below


@kernel
def _compose(tint: Picture, glow: Picture, frame: Picture, image: Picture) -> None:
    """Brightness is the events' glow, over a wash of colour or over the frame. An empty `frame` means none."""
    unit = F(1 / 255)
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            opacity, lit = F(tint[row, column, 3]) * unit, F(glow[row, column]) * unit
            behind, grey = F(_WASH) * opacity, F(_NO_FLOW)
            if frame.size:
                behind, grey, lit = F(0.08) + F(0.8) * F(frame[row, column]) * unit, F(225), F(0.7) * lit
            brightness = behind + lit * (F(1) - behind)
            for channel in range(3):
                colour = grey + opacity * (F(tint[row, column, channel]) - grey)
                image[row, column, channel] = F(_GROUND[channel]) + brightness * (colour - F(_GROUND[channel]))
