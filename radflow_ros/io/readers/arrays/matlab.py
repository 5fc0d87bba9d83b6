"""MATLAB's .mat files up to version 7, through SciPy, which can only load them whole. Version 7.3 is HDF5."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from radflow_ros.errors import RadflowError
from radflow_ros.io.limits import MAX_MAT_BYTES
from radflow_ros.io.readers.arrays.recording import ArrayRecording


class MatlabRecording(ArrayRecording):
    FORMAT = "MATLAB"
    DAMAGE = (OSError, ValueError, TypeError, IndexError, MemoryError, zlib.error, scipy.io.matlab.MatReadError)

    def _open(self, path: Path) -> dict[str, Any]:
        if path.stat().st_size > MAX_MAT_BYTES:
            raise RadflowError(f"it is over the limit of {MAX_MAT_BYTES >> 20} MiB: save it in MATLAB with -v7.3")
        with path.open("rb") as file:
            return dict(_contents(scipy.io.loadmat(file, simplify_cells=True), ""))


def _contents(struct: dict[str, Any], path: str) -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _contents(value, f"{path}/{name}")
        elif isinstance(value, np.ndarray | int | float):
            yield f"{path}/{name}", np.atleast_1d(value)
