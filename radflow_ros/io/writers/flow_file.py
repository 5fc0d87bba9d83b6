"""The HDF5 file that `radflow flow` writes, one estimate at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from radflow_ros.events.batch import Size
from radflow_ros.io.writers.hdf5_file import Hdf5File, writing_hdf5

FORMAT = "radflow flow"
FORMAT_VERSION = 1
_IMAGES = ("flow", "sigma")


class FlowFile:
    """Datasets that grow by rows. Get one from `writing_flow`."""

    def __init__(self, file: Hdf5File, size: Size, with_motion: bool) -> None:
        width, height = size
        self._file = file
        self._create("flow", (height, width, 2), np.float32, "px/s", "x right, y down, at t_ns; NaN without evidence")
        self._create("sigma", (height, width), np.float32, "px/s", "expected endpoint error of flow")
        self._create("t_ns", (), np.int64, "ns", "end of each window, on the recording's clock")
        self._create("window_ns", (), np.int64, "ns", "length of each window")
        if with_motion:
            self._create("omega", (3,), np.float64, "rad/s", "camera's angular velocity, optical frame; NaN if unknown")
            self._create("omega_covariance", (3, 3), np.float64, "(rad/s)^2", "covariance of omega")
            self._create("tracks", (4,), np.float64, "px", "rows of frame index, id, x, y; raw pixels")

    def append(self, **rows: ArrayLike) -> None:
        """Add one image or row, or a stack of rows, to each dataset named."""
        for name in _IMAGES:
            if name in rows:
                self._file.append_image(name, np.asarray(rows.pop(name), np.float32))
        self._file.append(rows)

    def _create(self, name: str, row: tuple[int, ...], dtype: DTypeLike, unit: str, description: str) -> None:
        is_image = name in _IMAGES
        chunk = (1, *row[:2], 1)[: 1 + len(row)] if is_image else (512, *row)  # x and y compress better apart.
        self._file.create(name, row, dtype, chunk, is_image, units=unit, description=description)


@contextmanager
def writing_flow(path: Path, size: Size, with_motion: bool = False) -> Iterator[FlowFile]:
    """The file appears, or replaces an earlier one, only when the block ends well."""
    with writing_hdf5(path, format=FORMAT, format_version=FORMAT_VERSION, width=size[0], height=size[1]) as file:
        yield FlowFile(file, size, with_motion)
