"""A clip as an HDF5 recording in DSEC's layout, with the sensor's size as attributes."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from radflow_ros.events.batch import Events, Size
from radflow_ros.io.writers.atomic import HDF5_COMPRESSION, replacing


def write_recording(path: Path, size: Size, batches: Iterable[Events]) -> int:
    """Returns the number of events. Their times must be whole microseconds, in order, from 0."""
    types = {"events/t": "i8", "events/x": "u2", "events/y": "u2", "events/p": "u1", "ms_to_idx": "u8"}
    with replacing(path) as scratch, h5py.File(scratch, "w") as file:
        file.attrs["width"], file.attrs["height"] = size
        file["t_offset"] = 0
        columns = [
            file.create_dataset(name, (0,), kind, maxshape=(None,), chunks=(2**16,), **HDF5_COMPRESSION)
            for name, kind in types.items()
        ]
        for events in batches:
            t_us = events.t // 1000
            milliseconds = np.arange(len(columns[-1]), t_us[-1] // 1000 + 1)
            index = len(columns[0]) + t_us.searchsorted(1000 * milliseconds)
            rows: list[np.ndarray] = [t_us, events.x, events.y, events.p, index]
            for column, values in zip(columns, rows, strict=True):
                column.resize(len(column) + len(values), axis=0)
                column[len(column) - len(values) :] = values
        return len(columns[0])
