"""DSEC-Flow's files. Events are on raw pixels; ground truth is on the left camera's rectified ones."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import cv2
import h5py
import numpy as np
import webencodings
from numpy.typing import NDArray

from radflow_ros.datasets.displacement import Interval
from radflow_ros.datasets.rectification import Rectification
from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Size, checked_size
from radflow_ros.flow.grid import Floats

log = logging.getLogger(__name__)

PNG_ZERO, PNG_STEPS = 32768, 128  # A PNG holds PNG_ZERO + PNG_STEPS · pixels.
# Within a sequence's folder: as the whole set unpacks, and as one sequence's downloads do.
_EVENTS = ("events/left/events.h5", "*events_left/events.h5", "events.h5")
_TIMESTAMPS = ("flow/forward_timestamps.txt", "*forward_timestamps.txt")
_IMAGES = ("forward", "*optical_flow_forward_event", "flow_forward")
_END = attrgetter("end_ns")


class Span(NamedTuple):
    start_ns: int
    end_ns: int
    image: Path  # the ground truth; for the test set, the name within the submission


@dataclass(frozen=True)
class DsecSequence:
    name: str
    events: Path  # `open_events` adds its `t_offset`, which puts the events on the spans' clock.
    spans: list[Span]  # in the order of their ends

    def rectification(self) -> Rectification:
        path = self.events.with_name("rectify_map.h5")
        try:
            with h5py.File(path, "r") as file:
                height, width, axes = file["rectify_map"].shape
                if min(checked_size((width, height))) < 2 or axes != 2:
                    raise ValueError("it is not height x width x 2")
                return Rectification(np.asarray_chkfinite(file["rectify_map"], np.float32))
        except (OSError, KeyError, ValueError) as error:
            cause = error if path.exists() else "it is missing"
            raise RadflowError(f"cannot read {path} ({cause}): it comes with DSEC's events.h5") from None

    def intervals(self, size: Size) -> Iterator[Interval]:
        """A training sequence's ground truth. Its images must have this size."""
        for start_ns, end_ns, image in self.spans:
            yield Interval(start_ns, end_ns, *read_flow_png(image, size))


def training_sequences(events: Path, flow: Path | None = None) -> list[DsecSequence]:
    """The sequences with ground truth. Each path is a sequence's folder, or holds several. `flow` may be `events`."""
    sequences, recordings, flow = [], _recordings(events), flow or events
    for name, recording in recordings.items():
        times = _first(flow / name, _TIMESTAMPS) or (_first(flow, _TIMESTAMPS) if len(recordings) == 1 else None)
        if times is None:
            continue
        rows, folder = _rows(times, 2), _first(times.parent, _IMAGES)
        images = sorted(folder.glob("[0-9]*.png")) if folder else []
        if len(images) != len(rows):
            raise RadflowError(
                f"{times} lists {len(rows)} intervals beside {len(images)} forward PNGs: unpack them all"
            )
        spans = [Span(1000 * start, 1000 * end, image) for (start, end), image in zip(rows, images, strict=True)]
        sequences.append(DsecSequence(name, recording, sorted(spans, key=_END)))
    if not sequences:
        raise RadflowError(
            f"{flow} has no flow/forward_timestamps.txt for these sequences: give the folder train_optical_flow "
            "after that of the events or, for the test set, --submission"
        )
    if len(sequences) < len(recordings):
        log.info("%d of the %d sequences have ground-truth flow", len(sequences), len(recordings))
    return sequences


def submission_sequences(events: Path, timestamps: Path) -> list[DsecSequence]:
    """One for each <sequence>.csv in the folder `timestamps`."""
    sequences, recordings = [], _recordings(events)
    for listing in sorted(timestamps.glob("[!.]*.csv")):
        name = listing.stem
        if name not in recordings:
            raise RadflowError(f"{events} has no events of {name}: a submission needs every sequence in {timestamps}")
        spans = [
            Span(1000 * start, 1000 * end, Path(name, f"{index:06}.png")) for start, end, index in _rows(listing, 3)
        ]
        if len({span.image for span in spans}) < len(spans):
            raise RadflowError(f"{listing} gives a file index twice: use DSEC's own list")
        sequences.append(DsecSequence(name, recordings[name], sorted(spans, key=_END)))
    if not sequences:
        raise RadflowError(
            f"{timestamps} holds no <sequence>.csv: give the folder test_forward_optical_flow_timestamps"
        )
    return sequences


def read_flow_png(path: Path, size: Size) -> tuple[Floats, NDArray[np.bool_]]:
    """Displacement (height, width, 2), and where it is valid."""
    content = np.fromfile(path, np.uint8)
    bgr = cv2.imdecode(content, cv2.IMREAD_UNCHANGED) if len(content) else None
    if bgr is None or bgr.dtype != np.uint16 or bgr.shape != (size[1], size[0], 3):
        raise RadflowError(f"{path} is not a 16-bit RGB image of {size[0]}x{size[1]} pixels: unpack DSEC's flow again")
    valid = bgr[..., 0] == 1
    return (bgr[..., [2, 1]].astype(np.float32) - PNG_ZERO) / PNG_STEPS * valid[..., None], valid


def flow_png(displacement: Floats) -> bytes:
    """A PNG that is valid everywhere. What lies beyond the format's ±256 px is clipped."""
    coded = np.clip(np.rint(displacement * np.float64(PNG_STEPS) + PNG_ZERO), 0, 65535).astype(np.uint16)
    return cv2.imencode(".png", np.dstack([np.ones_like(coded[..., 0]), coded[..., 1], coded[..., 0]]))[1].tobytes()


def _first(folder: Path, patterns: tuple[str, ...]) -> Path | None:
    return next((path for pattern in patterns for path in sorted(folder.glob(pattern)) if path.name[0] != "."), None)


def _recordings(folder: Path) -> dict[str, Path]:
    """Each sequence's events.h5, by name."""
    if not folder.is_dir():
        raise RadflowError(f"{folder} is no folder: give that of a DSEC sequence, or one that holds several")
    if own := _first(folder, _EVENTS):
        return {folder.resolve().name: own}
    found = {child.name: path for child in sorted(folder.iterdir()) if (path := _first(child, _EVENTS))}
    if not found:
        raise RadflowError(f"{folder} has no events/left/events.h5, nor has any folder in it: give DSEC's events")
    return found


def _rows(path: Path, columns: int) -> list[list[int]]:
    """From and to in µs, and in a test list the file's index."""
    text, _ = webencodings.decode(path.read_bytes(), "utf-8")
    lines = [
        line for line in text.splitlines() if line.strip(' ,"') and not line.lstrip(' "').startswith(("#", "from"))
    ]
    try:
        rows = np.loadtxt(lines, np.int64, delimiter=",", ndmin=2).tolist() if lines else []
    except (ValueError, OverflowError) as error:
        raise RadflowError(f"cannot read {path} ({error}): expected whole microseconds between commas") from None
    if not rows or not all(len(row) == columns and 0 <= row[0] < row[1] < 2**52 and row[-1] >= 0 for row in rows):
        layout = "from, to, file index" if columns == 3 else "from, to"
        raise RadflowError(f"{path} must list intervals as `{layout}`, in microseconds: use DSEC's own list")
    return rows
