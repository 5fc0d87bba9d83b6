"""MVSEC has no one protocol. Each preset is the rules in one paper's public code."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import NS_PER_S, Size
from radflow_ros.flow.grid import Floats

CROP = 256  # pixels a side, about the centre
Times = NDArray[np.int64]


class Seconds(NamedTuple):
    """A range in seconds from the first grey frame. No sample starts at one of the last `spare` frames."""

    start: float
    stop: float = math.inf
    spare: int = 6

    def keeps(self, starts: Times, ends: Times, frames: Times, truth: Times) -> NDArray[np.bool_]:
        inside = (starts - frames[0] >= self.start * NS_PER_S) & (ends - frames[0] <= self.stop * NS_PER_S)
        return inside & np.isin(starts, frames[: -self.spare])

    def __str__(self) -> str:
        stop = f" to {self.stop:g} s" if self.stop < math.inf else ""
        return f"from {self.start:g} s{stop}, none starting at the last {self.spare} frames"


class Samples(NamedTuple):
    """A slice of the samples, by the index of the frame at which each starts."""

    start: int
    stop: int

    def keeps(self, starts: Times, ends: Times, frames: Times, truth: Times) -> NDArray[np.bool_]:
        return np.isin(starts, frames[self.start : self.stop])

    def __str__(self) -> str:
        return f"starting at frames {self.start}:{self.stop}"


class WithinTruth(NamedTuple):
    """The samples strictly between the first and the last of a slice of the ground truth's timestamps."""

    start: int
    stop: int

    def keeps(self, starts: Times, ends: Times, frames: Times, truth: Times) -> NDArray[np.bool_]:
        times = truth[self.start : self.stop]
        return (starts > times[0]) & (ends < times[-1]) if len(times) else np.zeros(len(starts), bool)

    def __str__(self) -> str:
        return f"within ground-truth frames {self.start}:{self.stop}"


Range = Seconds | Samples | WithinTruth


@dataclass(frozen=True)
class Preset:
    name: str
    crop: bool = False
    event_mask: bool = True  # Only pixels with an event in the interval are scored.
    both_components: bool = False  # Ground truth is valid only where both components are non-zero.
    hood_row: int | None = None  # Outdoors, sensor rows from here down show the car, and are not scored.
    native: bool = False  # Samples are the ground truth's own intervals, not those between grey frames.
    ranges: Mapping[str, Range] = field(default_factory=dict)  # by sequence

    def area(self, size: Size, sequence: str) -> tuple[slice, slice]:
        """The rows and columns that are scored."""
        left, top = (max(side - CROP, 0) // 2 if self.crop else 0 for side in size)
        right, bottom = (min(left + CROP, size[0]), min(top + CROP, size[1])) if self.crop else size
        if self.hood_row and sequence.startswith("outdoor"):
            bottom = min(bottom, self.hood_row)
        return slice(top, bottom), slice(left, right)

    def valid(self, displacement: Floats) -> NDArray[np.bool_]:
        u, v = displacement[..., 0], displacement[..., 1]
        return np.isfinite(u) & np.isfinite(v) & ((u != 0) & (v != 0) if self.both_components else (u != 0) | (v != 0))


_SEQUENCES = ("indoor_flying1", "indoor_flying2", "indoor_flying3", "indoor_flying4", "outdoor_day1", "outdoor_day2")
_EV_FLOWNET = (Seconds(4), Seconds(9), Seconds(7), Seconds(6), Seconds(222.4, 240.4), Seconds(45))
_MULTICM = [WithinTruth(*ends) for ends in ((60, 1340), (140, 1500), (100, 1711), (104, 380), (0, 5020), (30, -1))]
_E_RAFT = Preset("e-raft", crop=True, event_mask=False, hood_row=193, ranges={"outdoor_day1": Samples(10167, 10954)})
_PRESETS = (
    Preset("ev-flownet", crop=True, hood_row=192, ranges=dict(zip(_SEQUENCES, _EV_FLOWNET, strict=True))),
    Preset("spike-flownet", crop=True, ranges=dict.fromkeys(_SEQUENCES, Samples(21, -20))),
    Preset("multicm", both_components=True, ranges=dict(zip(_SEQUENCES, _MULTICM, strict=True))),
    _E_RAFT,
    replace(_E_RAFT, name="e-raft-20hz", native=True, ranges={"outdoor_day1": Samples(4356, 4706)}),
)
PRESETS = {preset.name: preset for preset in _PRESETS}
DEFAULT_PRESET = "ev-flownet"
