"""NumPy's .npy and .npz files, read a block at a time. Arrays of Python objects are never unpickled."""

import math
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.io.readers.arrays.recording import ArrayRecording
from radflow_ros.io.readers.arrays.tables import find_tables


class NumpyRecording(ArrayRecording):
    FORMAT = "NumPy"
    DAMAGE = (OSError, EOFError, ValueError, TypeError, SyntaxError, TokenError, RuntimeError, BadZipFile, zlib.error)

    def _open(self, path: Path) -> dict[str, Any]:
        with path.open("rb") as file:
            is_single = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
        if is_single:
            arrays = {"/": _StoredArray(lambda: path.open("rb"), path.stat().st_size, self._resources)}
        else:
            self._can_seek = False  # A step back in a compressed array starts again from its beginning.
            archive = self._resources.enter_context(ZipFile(path))
            arrays = {
                f"/{member.filename.removesuffix('.npy').strip('/')}": _StoredArray(
                    partial(archive.open, member), member.file_size, self._resources
                )
                for member in archive.infolist()
                if member.filename.endswith(".npy")
            }
        plain = {path: array for path, array in arrays.items() if not array.dtype.hasobject}
        if len(plain) < len(arrays) and not find_tables(plain):
            raise RadflowError("it holds pickled Python objects, which could run code: save plain arrays instead")
        return plain

    def _rows_stored(self) -> int:
        return min(self._table.length - array.rows_missing for array in self._table.arrays)


class _StoredArray:
    """Slices of an .npy stream. NumPy itself can only load it whole or, if it is not compressed, map it into memory."""

    def __init__(self, opener: Callable[[], IO[bytes]], length: int, resources: ExitStack) -> None:
        with opener() as file:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, is_fortran, self.dtype = read_header(file)
            self._start = file.tell()
        self.shape = shape[::-1] if is_fortran else shape  # A table reads the same either way round.
        missing_items = math.prod(shape) - (length - self._start) // max(self.dtype.itemsize, 1)
        width = self.shape[1] if len(shape) == 2 and self.shape[0] > self.shape[1] > 0 else 1
        self.rows_missing = min(max(0, -(-missing_items // width)), max(shape, default=0))
        self._opener, self._resources = opener, resources
        self._streams: dict[int, IO[bytes]] = {}  # one for each part that is read in step, so that none seeks back

    def __getitem__(self, key: Any) -> NDArray:
        """Takes `()`, `start:stop` and `row, start:stop`."""
        if key == ():
            return self._items(0, 0, math.prod(self.shape))
        width = math.prod(self.shape[1:])
        if isinstance(key, slice):
            return self._items(0, key.start * width, key.stop * width).reshape(-1, *self.shape[1:])
        row, part = key
        return self._items(row, row * width + part.start, row * width + part.stop)

    def _items(self, stream_number: int, start: int, stop: int) -> NDArray:
        if stream_number not in self._streams:
            self._streams[stream_number] = self._resources.enter_context(self._opener())
        stream = self._streams[stream_number]
        stream.seek(self._start + start * self.dtype.itemsize)
        return np.frombuffer(stream.read((stop - start) * self.dtype.itemsize), self.dtype)
