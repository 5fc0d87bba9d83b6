"""Writing an HDF5 file whose datasets grow, such that a full disk is an ordinary error.

HDF5 crashes the process when it closes a file after a failed write. So it must never see one: it writes through a file
object that keeps the error for us. It also runs on a thread of its own, since on the main thread Ctrl-C could
raise inside that object.
"""

import io
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np
from isal import isal_zlib
from numpy.typing import ArrayLike, DTypeLike, NDArray

from radflow_ros.io.writers.atomic import replacing

# Every HDF5 reader has these filters. h5py's LZF is a little quicker, but its bytes differ from run to run.
HDF5_COMPRESSION = {"compression": "gzip", "compression_opts": 1, "shuffle": True}


class Hdf5File:
    """Get one from `writing_hdf5`. Each method raises OSError once a write has failed."""

    def __init__(self, file: h5py.File, run: Callable[[Callable[[], Any]], Any]) -> None:
        self._file, self._run = file, run
        self._datasets: dict[str, h5py.Dataset] = {}

    def store(self, name: str, value: ArrayLike) -> None:
        self._run(lambda: self._file.create_dataset(name, data=value).name)

    def create(
        self,
        name: str,
        row: tuple[int, ...],
        dtype: DTypeLike,
        chunk: tuple[int, ...],
        compress: bool,
        **attributes: str,
    ) -> None:
        """An empty dataset whose rows have the shape `row`."""

        def create() -> None:
            options = {"maxshape": (None, *row), "chunks": chunk, **(HDF5_COMPRESSION if compress else {})}
            self._datasets[name] = self._file.create_dataset(name, (0, *row), dtype, track_times=False, **options)
            self._datasets[name].attrs.update(attributes)

        self._run(create)

    def append(self, rows: Mapping[str, ArrayLike]) -> None:
        """Add one row, or a stack of rows, to each dataset named."""

        def append() -> None:
            for name, values in rows.items():
                dataset = self._datasets[name]
                block, end = np.reshape(values, (-1, *dataset.shape[1:])), len(dataset)
                dataset.resize(end + len(block), axis=0)
                dataset[end:] = block

        self._run(append)

    def append_image(self, name: str, image: NDArray) -> None:
        """Like `append`, for a compressed dataset with one chunk for each channel of an image.

        It applies HDF5's shuffle and gzip filters itself, since ISA-L compresses six times as fast as zlib.
        """
        pixels = np.ascontiguousarray(image).reshape(image.shape[0] * image.shape[1], -1)
        shuffled = cv2.transpose(pixels.view(np.uint8)).reshape(pixels.shape[1], -1)  # NumPy takes four times as long.
        chunks = [isal_zlib.compress(data.data) for data in shuffled]

        def append() -> None:
            dataset = self._datasets[name]
            dataset.resize((row := len(dataset)) + 1, axis=0)
            for channel, chunk in enumerate(chunks):
                dataset.id.write_direct_chunk((row, 0, 0, channel)[: dataset.ndim], chunk)

        self._run(append)


@contextmanager
def writing_hdf5(path: Path, **attributes: Any) -> Iterator[Hdf5File]:
    """The file appears, or replaces an earlier one, only when the block ends well."""
    with replacing(path) as scratch, _ErrorKeepingFile(scratch, "w+") as stream, ThreadPoolExecutor(1) as thread:

        def run(step: Callable[[], Any]) -> Any:
            try:
                return thread.submit(step).result()
            finally:
                stream.raise_error()

        opening = thread.submit(h5py.File, stream, "w")
        try:
            run(lambda: opening.result().attrs.update(attributes))
            yield Hdf5File(opening.result(), run)
        finally:
            run(lambda: opening.result().close())


class _ErrorKeepingFile(io.FileIO):
    """After the first failure it discards what is written. The file is then of no use, but it can be closed."""

    _error: OSError | None = None

    def raise_error(self) -> None:
        if self._error:
            raise self._error

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        length = len(rest)
        try:
            while len(rest) and not self._error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._error = error
        return length

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = self._error or error
            return 0
