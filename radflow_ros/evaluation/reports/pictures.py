"""The pictures of one moment in a report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.datasets.displacement import lengths
from radflow_ros.evaluation.evaluated_model import DIS, LABELS, OURS
from radflow_ros.evaluation.metrics.sharpness import count_image
from radflow_ros.events.batch import Events
from radflow_ros.flow.grid import Floats
from radflow_ros.render.wheel import colours

_UNSCORED = 20  # grey
_WORST = 0.5  # The error that gets the brightest colour, as a fraction of the motion that gets full colour.
_WIDEST = 640  # pixels


class Picture(NamedTuple):
    caption: str
    png: bytes


def against_truth(found: Mapping[str, Floats], truth: Floats, scored: NDArray[np.bool_], unit: str) -> list[Picture]:
    """The truth where it is scored, and each method's field and error. All are (height, width, 2), in `unit`."""
    scale = _full_colour(truth[scored])
    pictures = [_picture(f"truth; full colour is {scale:.3g} {unit}", colours(truth / scale), scored)]
    for method in (method for method in (OURS, DIS) if method in found):
        error = np.minimum(lengths(found[method] - truth) / (_WORST * scale), 1)
        heat = cv2.applyColorMap(np.rint(255 * error).astype(np.uint8), cv2.COLORMAP_PLASMA)
        pictures.append(_picture(LABELS[method], colours(found[method] / scale)))
        pictures.append(_picture(f"{LABELS[method]}'s error; yellow is {_WORST * scale:.3g} {unit}", heat, scored))
    return pictures


def without_truth(flows: Mapping[str, Floats], events: Events) -> list[Picture]:
    """The events as they came, and each method's flow (px/s) with the events moved along it."""
    scale = _full_colour(flows[OURS][events.y, events.x])
    counts = count_image(events, np.zeros_like(flows[OURS]))
    black = 1.5 * np.percentile(counts[counts > 0], 95)

    def shaded(image: NDArray[np.intp]) -> NDArray[np.uint8]:
        return np.rint(255 * np.maximum(1 - image / black, 0)).astype(np.uint8)

    pictures = [_picture("events", shaded(counts))]
    for method in (method for method in (OURS, DIS) if method in flows):
        name, flow = LABELS[method], flows[method]
        pictures.append(_picture(f"{name}; full colour is {scale:.0f} px/s", colours(flow / scale), counts > 0))
        pictures.append(_picture(f"events moved along {name}'s flow", shaded(count_image(events, flow))))
    return pictures


def colour_key() -> Picture:
    v, u = np.mgrid[-1:1:96j, -1:1:96j].astype(np.float32)
    return _picture(
        "Hue is the direction of motion, as from this centre", colours(np.dstack([u, v])), u * u + v * v <= 1
    )


def _full_colour(vectors: Floats) -> np.float32:
    return np.float32(np.percentile(lengths(vectors), 95) or 1)


def _picture(caption: str, image: NDArray, shown: NDArray[np.bool_] | None = None) -> Picture:
    if shown is not None:
        image = np.where(shown[..., None], image, np.uint8(_UNSCORED))
    if (shrink := -(-image.shape[1] // _WIDEST)) > 1:
        smaller = (image.shape[1] // shrink, max(image.shape[0] // shrink, 1))
        image = cv2.resize(image, smaller, interpolation=cv2.INTER_AREA)
    return Picture(caption, cv2.imencode(".png", image, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1].tobytes())
