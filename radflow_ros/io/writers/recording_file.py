"""A clip as an HDF5 recording in DSEC's layout, with the sensor's size as attributes."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from radflow_ros.events.batch import Events, Size
from radflow_ros.io.writers.hdf5_file import writing_hdf5


def write_recording(path: Path, size: Size, batches: Iterable[Events]) -> int:
    """Returns the number of events. Their times must be whole microseconds, in order, from 0."""
    types = {"events/t": "i8", "events/x": "u2", "events/y": "u2", "events/p": "u1", "ms_to_idx": "u8"}
    count = next_ms = 0
    with writing_hdf5(path, width=size[0], height=size[1]) as file:
        file.store("t_offset", 0)
        for name, dtype in types.items():
            file.create(name, (), dtype, chunk=(1 << 16,), compress=True)
        for events in batches:
            t_us = events.t // 1000
            milliseconds = np.arange(next_ms, t_us[-1] // 1000 + 1)
            index = count + t_us.searchsorted(1000 * milliseconds)
            file.append(dict(zip(types, (t_us, events.x, events.y, events.p, index), strict=True)))
            count, next_ms = count + len(events), next_ms + len(milliseconds)
    return count
