"""HDF5 files: the layouts of MVSEC, DSEC, M3ED and Metavision, MATLAB's v7.3, and any other with t, x, y and p."""

import math
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  registers Blosc, which DSEC uses
import numpy as np

from radflow_ros.errors import RadflowError
from radflow_ros.io.columns import P, T, X, Y
from radflow_ros.io.limits import MAX_CHUNK_BYTES
from radflow_ros.io.readers.arrays.recording import ArrayRecording
from radflow_ros.io.readers.arrays.tables import row_axis, row_count
from radflow_ros.io.recording import Frame
from radflow_ros.io.time_units import is_time, nanoseconds, unit_named

_MVSEC_SIZE, _DSEC_SIZE, _M3ED_SIZE = (346, 260), (640, 480), (1280, 720)
_ATTRIBUTES = ("width", "height", "geometry", "sensor_resolution", "unit", "units")
_UNIT_BY_TICKS_A_MS = {-1: "s", 0: "ms", 1: "us", 2: "ns"}  # by the power of 1000
_ECF_FILTER = 0x8ECF
_MAX_DEPTH = 4
_MAX_MEMBERS = 200  # A larger group holds frames.


class Hdf5Recording(ArrayRecording):
    FORMAT = "HDF5"
    DAMAGE = (OSError, KeyError, ValueError, TypeError, RuntimeError)

    def frames(self) -> Iterator[Frame]:
        images, times = self._beside("image_raw"), self._beside("image_raw_ts")  # as in MVSEC
        if images is not None and times is not None:
            for seconds, image in zip(times[()], images, strict=False):
                yield Frame(1000 * round(seconds * 1e6), image)

    def _open(self, path: Path) -> dict[str, Any]:
        file = self._resources.enter_context(h5py.File(path, "r", rdcc_nbytes=0))  # Chunks are read whole, once.
        return dict(_contents(file, _MAX_DEPTH))

    def _beside(self, name: str) -> Any:
        return self._arrays.get(posixpath.join(posixpath.dirname(self._path), name))

    def _rows_stored(self) -> int:
        datasets = self._table.arrays
        for dataset in datasets:
            _check_readable(dataset)
        self._chunk_rows = max(dataset.chunks[row_axis(dataset)] if dataset.chunks else 1 for dataset in datasets)
        return min(map(_rows_written, datasets))

    def _roles(self, given: str | Sequence[str] | None) -> list[int]:
        is_mvsec = self._path.startswith("/davis/") and not given and not self._table.roles
        return [X, Y, T, P] if is_mvsec else super()._roles(given)

    def _describe(self, unit: str | None) -> None:
        offset, index = self._beside("t_offset"), self._beside("ms_to_idx")
        layout, usual_unit, usual_size = "", None, None
        if self._path.startswith("/davis/"):
            layout, usual_unit, usual_size = "MVSEC", "s", _MVSEC_SIZE
        elif self._path == "/CD/events":
            layout, unit = "Metavision", unit or "us"
        elif self._path.startswith("/prophesee/") or f"{self._path}/ms_map_idx" in self._arrays:
            layout, usual_unit, usual_size = "M3ED", "us", _M3ED_SIZE
            index = self._arrays.get(f"{self._path}/ms_map_idx")
        elif offset is not None or index is not None:  # TUM-VIE, with another sensor, has only the index.
            layout, usual_unit, usual_size = "DSEC", "us", None if offset is None else _DSEC_SIZE
        self.format_name += f", {layout} layout" if layout else ""
        if self.known_size is None and usual_size:
            self.known_size, self.size_is_inferred = usual_size, True
        self._find_unit(unit or self._unit_in_attributes() or self._unit_of_index(index), usual_unit)
        if offset is not None:
            if not is_time(ticks := np.ravel(offset)[:1], self._unit).any():
                raise RadflowError(f"its t_offset is no real time in {self._unit}: give --time-unit")
            self._offset_ns = int(nanoseconds(ticks, self._unit)[0])

    def _unit_in_attributes(self) -> str | None:
        times = self._table.arrays[self._order[0] % len(self._table.arrays)]
        values = (self._arrays.get(f"{times.name}/{name}") for name in ("unit", "units"))
        return unit_named(str(value.astype(str)).lower() for value in values if value is not None)

    def _unit_of_index(self, index: Any) -> str | None:
        """The index gives the row at which each millisecond begins, so it shows how many ticks make one."""
        if index is None or index.ndim != 1:
            return None
        rows, milliseconds = np.unique(index[:100_000], return_index=True)
        usable = np.flatnonzero((rows > 0) & (rows < self._count))
        if len(usable) < 2:
            return None
        first, last = usable[[0, -1]]
        # The row before an entry lies in the millisecond before it. The entry's own row may come after a gap.
        ticks = float(self._rows(int(rows[last]) - 1, 1)[0][0]) - float(self._rows(int(rows[first]) - 1, 1)[0][0])
        power = math.log(ticks / (milliseconds[last] - milliseconds[first]), 1000) if 0 < ticks < math.inf else 0.5
        return _UNIT_BY_TICKS_A_MS.get(round(power)) if abs(power - round(power)) < 0.15 else None


def _contents(node: h5py.HLObject, depth: int) -> Iterator[tuple[str, Any]]:
    """The datasets under a node, and the attributes that we read, by path."""
    for name in _ATTRIBUTES:
        if name in node.attrs:
            yield posixpath.join(node.name, name), np.asarray(node.attrs[name])
    if isinstance(node, h5py.Dataset) and node.shape is not None:
        yield node.name, node
    elif isinstance(node, h5py.Group) and depth and len(node) <= _MAX_MEMBERS:
        for name in node:
            if isinstance(node.get(name, getlink=True), h5py.HardLink | h5py.SoftLink) and (member := node.get(name)):
                yield from _contents(member, depth - 1)


def _check_readable(dataset: h5py.Dataset) -> None:
    if dataset.chunks and math.prod(dataset.chunks) * dataset.dtype.itemsize * 4 > MAX_CHUNK_BYTES:
        raise RadflowError(f"the chunks of {dataset.name} are too large: reduce them with h5repack")
    settings = dataset.id.get_create_plist()
    for code, *_ in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            name = "Prophesee's ECF filter, which comes with OpenEB" if code == _ECF_FILTER else f"HDF5 filter {code}"
            raise RadflowError(f"it is compressed with {name}: set HDF5_PLUGIN_PATH to the folder of that plugin")


def _rows_written(dataset: h5py.Dataset) -> int:
    """A dataset can claim rows that were never written."""
    if dataset.chunks is None:
        return row_count(dataset) if dataset.is_virtual or dataset.id.get_storage_size() else 0
    return min(row_count(dataset), dataset.id.get_num_chunks() * dataset.chunks[row_axis(dataset)])
