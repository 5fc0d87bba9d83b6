"""MVSEC's ground-truth flow, from `*_gt_flow_dist.npz` or `*_gt.hdf5`. It is many GB, so it is read by frame."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO

import cv2
import h5py
import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike, NDArray

from radflow_ros.datasets.displacement import pixel_grid
from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S, checked_size
from radflow_ros.flow.grid import Floats

SAME_TIME_NS = 1000  # about the resolution of Unix time in a float64
_KEPT_FRAMES = 12  # Samples overlap, and stepping back in an npz means reading it again from its start.
_SKIP_BYTES = 1 << 20
_READ_ERRORS = (OSError, KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


def stamps_ns(seconds: ArrayLike) -> NDArray[np.int64]:
    """Rounded as the events' times are: Unix time to whole µs. Raises ValueError unless they rise."""
    seconds = np.asarray(seconds, np.float64).ravel()
    if not (np.abs(seconds) < 4e9).all() or (np.diff(seconds) < 0).any():
        raise ValueError("its timestamps are not seconds in rising order")
    whole = np.floor(seconds)
    step_ns = np.where(whole > 1e8, 1000, 1)
    return (
        whole.astype(np.int64) * NS_PER_S + np.rint((seconds - whole) * NS_PER_S / step_ns).astype(np.int64) * step_ns
    )


class MvsecTruth:
    """Frame k is the displacement from `times_ns[k]` to `times_ns[k + 1]`. Ask in time order, and close it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.frame = lru_cache(_KEPT_FRAMES)(self._frame)
        with ExitStack() as resources, self._explained():
            if path.suffix.lower() == ".npz":
                archive = resources.enter_context(zipfile.ZipFile(path))
                x, y = (_NpyFrames(resources.enter_context(archive.open(f"{axis}_flow_dist.npy"))) for axis in "xy")
                self._read, shape = lambda k: (x[k], y[k]), (x.shape[0], 1 + (x.shape == y.shape), *x.shape[1:])
                seconds = npy.read_array(resources.enter_context(archive.open("timestamps.npy")))
            else:
                left = resources.enter_context(h5py.File(path, "r"))["davis/left"]
                self._read, shape = left["flow_dist"].__getitem__, left["flow_dist"].shape
                seconds = left["flow_dist_ts"]
            self.times_ns = stamps_ns(seconds)
            if len(shape) != 4 or shape[:2] != (len(self.times_ns), 2) or shape[0] < 2:
                raise ValueError("it does not hold an x and a y image for each of two or more timestamps")
            self.size = checked_size((shape[3], shape[2]))
            self.close = resources.pop_all().close

    def covers(self, start_ns: NDArray[np.int64], end_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
        return (start_ns >= self.times_ns[0] - SAME_TIME_NS) & (end_ns <= self.times_ns[-1] + SAME_TIME_NS)

    def between(self, start_ns: int, end_ns: int) -> Floats:
        """(height, width, 2): displacement over an interval that it covers, by EV-FlowNet's rules."""
        times = self.times_ns
        first = min(int(times.searchsorted(start_ns + SAME_TIME_NS, "right")), len(times) - 1) - 1
        if end_ns - start_ns < (period := times[first + 1] - times[first]):
            return self.frame(first) * np.float32((end_ns - start_ns) / period)
        start = pixel_grid(self.size)
        place, lost = start.copy(), np.zeros(start.shape, bool)
        for k in range(first, int(times.searchsorted(end_ns - SAME_TIME_NS))):
            if covered := min(end_ns, times[k + 1]) - max(start_ns, times[k]):
                step = cv2.remap(self.frame(k), place, None, cv2.INTER_NEAREST)  # type: ignore[call-overload]
                lost |= step == 0  # Zero means unknown. Reads outside the image give zero too.
                place += step * np.float32(covered / (times[k + 1] - times[k]))
        return np.where(lost, np.float32(0), place - start)

    def _frame(self, k: int) -> Floats:
        with self._explained():
            frame = np.dstack(tuple(self._read(k))).astype(np.float32)
        frame[np.isinf(frame)] = np.nan  # Both mean unknown, and sums of infinities would warn.
        return frame

    @contextmanager
    def _explained(self) -> Iterator[None]:
        if not self._path.is_file():
            raise RadflowError(f"{self._path} is no file: check the path")
        try:
            yield
        except _READ_ERRORS as error:
            raise RadflowError(
                f"cannot read {self._path} as MVSEC's ground truth ({error}): "
                "give a whole *_gt_flow_dist.npz or *_gt.hdf5, after the recording"
            ) from None


class _NpyFrames:
    """An .npy stream, by its first index."""

    def __init__(self, stream: IO[bytes]) -> None:
        header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        self.shape, by_column, self._dtype = header(stream)
        if by_column or len(self.shape) != 3 or self._dtype.kind not in "fiu":
            raise ValueError("its flow is not stored as one image of numbers after another")
        self._stream, self._start = stream, stream.tell()

    def __getitem__(self, k: int) -> NDArray[np.floating]:
        length = math.prod(self.shape[1:]) * self._dtype.itemsize
        target = self._start + k * length
        for position in (*range(self._stream.tell(), target, _SKIP_BYTES), target):  # zipfile buffers what it skips.
            self._stream.seek(position)
        return np.frombuffer(self._stream.read(length), self._dtype).reshape(self.shape[1:])
