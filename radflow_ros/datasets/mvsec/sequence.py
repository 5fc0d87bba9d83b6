"""An MVSEC sequence: the left camera's events, and its samples with their ground truth. Pixels are distorted ones."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

from radflow_ros.datasets.displacement import Interval
from radflow_ros.datasets.mvsec.presets import Preset, Times
from radflow_ros.datasets.mvsec.truth import MvsecTruth, stamps_ns
from radflow_ros.errors import RadflowError
from radflow_ros.io.readers.formats import open_events
from radflow_ros.io.recording import Companion

log = logging.getLogger(__name__)

_NAME = re.compile(r"(?:indoor_flying|outdoor_day|outdoor_night)\d+")


class MvsecSequence:
    """A context manager. `data` is the HDF5 file or the bag, and `truth` the npz or HDF5 file.

    A sample runs from each grey frame to the `dt`-th after it. `preset` picks the samples and the valid pixels, but its
    event mask is the caller's to apply. With `whole`, or for a name that it has no range for, every sample that the
    ground truth covers is taken. `name` is by default that in the files' names.
    """

    def __init__(
        self, data: Path, truth: Path, dt: int, preset: Preset, name: str | None = None, whole: bool = False
    ) -> None:
        if preset.native and dt != 1:
            raise RadflowError("this preset scores the ground truth's own intervals: leave out --dt")
        if name and not _NAME.fullmatch(name):
            raise RadflowError(f"MVSEC has no sequence {name!r}: give a name such as indoor_flying1 or outdoor_day1")
        self.name, self.dt, self.preset = name or _sequence_name(data, truth), dt, preset
        self.range = None if whole else preset.ranges.get(self.name)
        self._data = data
        with ExitStack() as resources:
            self._truth = MvsecTruth(truth)
            resources.callback(self._truth.close)
            self.recording = resources.enter_context(open_events(data, need_size=False))
            self.size = self._truth.size
            if self.recording.known_size not in (None, self.size) and not self.recording.size_is_inferred:
                sizes = "{}x{} and {}x{}".format(*self.recording.size, *self.size)
                raise RadflowError(f"{data} and {truth} have {sizes} pixels: give two files of one sequence")
            self.recording.size = self.size
            self.area = preset.area(self.size, self.name)
            self.spans = self._spans(self._truth.times_ns if preset.native else self._frame_times())
            self._resources = resources.pop_all()

    def __enter__(self) -> MvsecSequence:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def intervals(self) -> Iterator[Interval]:
        """In time order, one for each of `spans`."""
        for start_ns, end_ns in self.spans:
            moved = self._truth.between(start_ns, end_ns)
            valid = np.zeros(self.size[::-1], bool)
            valid[self.area] = self.preset.valid(moved[self.area])
            yield Interval(start_ns, end_ns, np.where(valid[..., None], moved, np.float32(0)), valid)

    def _spans(self, frames: Times) -> list[list[int]]:
        starts, ends = frames[: -self.dt], frames[self.dt :]
        keep = self._truth.covers(starts, ends) & (ends > starts)
        if not keep.any():
            raise RadflowError(
                f"the ground truth covers no {self.dt + 1} frames in a row of the {len(frames)} in {self._data}: "
                "give two files of one sequence"
            )
        if self.range is not None:
            keep &= self.range.keeps(starts, ends, frames, self._truth.times_ns)
        if not keep.any():
            raise RadflowError(f"{self._data} has no samples {self.range}, as {self.name} should: give --whole")
        return np.column_stack([starts, ends])[keep].tolist()

    def _frame_times(self) -> Times:
        """The times of the grey frames that were recorded with the events."""
        recording = self.recording
        frames = (recording.topic or "").rpartition("/")[0] + "/image_raw"
        if frames in recording.companions:
            log.info("reading the times of the grey frames")
            messages = (item for item in recording.with_companions() if isinstance(item, Companion))
            return np.sort(np.array([item.stamp_ns for item in messages if item.topic == frames], np.int64))
        try:
            with h5py.File(self._data.expanduser(), "r") as file:
                return stamps_ns(np.sort(file[f"{frames}_ts"], axis=None))
        except (OSError, KeyError, TypeError):
            raise RadflowError(f"{self._data} has no grey frames: give MVSEC's *_data.hdf5 or *_data.bag") from None
        except ValueError as error:
            raise RadflowError(f"cannot use the grey frames of {self._data}: {error}") from None


def _sequence_name(data: Path, truth: Path) -> str:
    names = {match[0] for path in (data, truth) if (match := _NAME.search(path.name.lower()))}
    if len(names) > 1:
        raise RadflowError(f"{data.name} and {truth.name} are of different sequences: give two files of one")
    return names.pop() if names else data.name
