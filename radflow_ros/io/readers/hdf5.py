"""HDF5 files in the layouts of MVSEC, DSEC and M3ED, and others that hold t, x, y and p likewise."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  registers Blosc, which DSEC uses
import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events, Size, checked_size
from radflow_ros.io.codecs.messages import choose_topic
from radflow_ros.io.limits import MAX_BATCH_EVENTS, MAX_CHUNK_BYTES, MAX_TIME_NS
from radflow_ros.io.readers.text.layout import given_roles
from radflow_ros.io.readers.text.rows import P, T, X, Y
from radflow_ros.io.recording import Frame, Recording
from radflow_ros.io.time_units import NS_EXPONENTS, infer_unit

_COLUMN_NAMES = (("t", "x", "y", "p"), ("ts", "xs", "ys", "ps"))
_MVSEC_ROLES = [X, Y, T, P]
_MVSEC_SIZE, _DSEC_SIZE, _M3ED_SIZE = (346, 260), (640, 480), (1280, 720)
_MAX_DEPTH = 3
_MAX_MEMBERS = 200  # A larger group holds frames.
_SAMPLE_ROWS = 2000
_SEEK_ROWS = 65
_COARSEST_STEP_NS = 100_000
_H5_ERRORS = (OSError, KeyError, ValueError, TypeError, RuntimeError)


class Hdf5Recording(Recording):
    def __init__(self, path: Path, topic: str | None, unit: str | None, columns: str | Sequence[str] | None) -> None:
        super().__init__(str(path), "HDF5")
        try:
            file = self._resources.enter_context(h5py.File(path, "r", rdcc_nbytes=0))  # Chunks are read whole, once.
            self.topics = dict.fromkeys(_event_paths(file, _MAX_DEPTH), "events")
            self.topic = self._choose(topic)
            self._camera = file[self.topic].parent
            self._describe(file[self.topic], unit, columns)
        except BaseException as error:
            self.close()
            if isinstance(error, _H5_ERRORS):
                raise RadflowError(f"cannot read {path} as HDF5 ({error}): check that it is whole") from None
            raise

    def frames(self) -> Iterator[Frame]:
        if "image_raw" in self._camera and "image_raw_ts" in self._camera:  # as in MVSEC
            for seconds, image in zip(self._camera["image_raw_ts"][()], self._camera["image_raw"], strict=False):
                yield Frame(1000 * round(seconds * 1e6), image)

    def _choose(self, wanted: str | None) -> str:
        if not self.topics:
            raise RadflowError(f"{self.name} holds no events: expected a group of t, x, y and p, or an N x 4 `events`")
        matching = [name for name in self.topics if f"/{(wanted or '').strip('/')}/" in f"{name}/" or not wanted]
        if not matching:
            raise RadflowError(f"{self.name} has no events in {wanted}: give --topic one of {', '.join(self.topics)}")
        return choose_topic(matching)

    def _describe(self, node: h5py.HLObject, unit: str | None, columns: str | Sequence[str] | None) -> None:
        beside = node.parent
        layout, fixed_unit, usual_size = "", None, None
        if isinstance(node, h5py.Dataset):
            if node.name.startswith("/davis/"):
                layout, fixed_unit, usual_size = "MVSEC", "s", _MVSEC_SIZE
            elif not columns:
                raise RadflowError(f"{self.name}: the columns of {node.name} have no names: give --columns x,y,t,p")
            roles = given_roles(columns, 4) if columns else _MVSEC_ROLES
            self._datasets, self._order = [node], [roles.index(role) for role in (T, X, Y, P)]
        else:
            self._datasets = [node[name] for name in _column_names(node)]
            if node.name.startswith("/prophesee/") or "ms_map_idx" in node:
                layout, fixed_unit, usual_size = "M3ED", "us", _M3ED_SIZE
            elif "t_offset" in beside or "ms_to_idx" in beside:  # TUM-VIE, with another sensor, has only the latter.
                layout, fixed_unit, usual_size = "DSEC", "us", _DSEC_SIZE if "t_offset" in beside else None
        self.format_name += f", {layout} layout" if layout else ""
        self._count = min(map(self._rows_stored, self._datasets))
        if self._count < max(map(len, self._datasets)):
            self.warn_truncated()
        chunk_rows = max(dataset.chunks[0] if dataset.chunks else 1 for dataset in self._datasets)
        self._block_rows = max(1, MAX_BATCH_EVENTS // chunk_rows) * chunk_rows  # so that a chunk is unpacked once

        times = self._rows(0, _SAMPLE_ROWS)[0]
        unit = self._checked_unit(times, unit) if unit or not fixed_unit else fixed_unit
        self._tick_ns = 10 ** NS_EXPONENTS[unit]
        self._check_precision(times)
        self._offset_ns = int(np.ravel(beside["t_offset"])[0]) * self._tick_ns if "t_offset" in beside else 0
        if abs(self._offset_ns) >= MAX_TIME_NS:
            raise RadflowError(f"{self.name}: its t_offset is no real time in {unit}: give --time-unit")
        stated_size = _stated_size(node)
        self.known_size = stated_size or usual_size
        self.size_is_inferred = stated_size is None and usual_size is not None

    def _rows_stored(self, dataset: h5py.Dataset) -> int:
        """A dataset can claim rows that were never written."""
        if dataset.chunks is None:
            return len(dataset) if dataset.is_virtual or dataset.id.get_storage_size() else 0
        if dataset.chunks[0] * dataset.dtype.itemsize * 4 > MAX_CHUNK_BYTES:
            raise RadflowError(f"{self.name}: the chunks of {dataset.name} are too large: reduce them with h5repack")
        return min(len(dataset), dataset.id.get_num_chunks() * dataset.chunks[0])

    def _checked_unit(self, times: NDArray, stated: str | None) -> str:
        sample = [Decimal(str(time)) for time in times[np.isfinite(times)].tolist()]
        try:
            return infer_unit(sample, stated) if sample else "ns"
        except RadflowError as error:
            raise RadflowError(f"{self.name}: {error}") from None

    def _check_precision(self, times: NDArray) -> None:
        if times.dtype.kind == "f" and len(times):
            step_ns = float(np.spacing(np.sort(np.abs(times))[len(times) // 2])) * self._tick_ns
            if step_ns > _COARSEST_STEP_NS:
                raise RadflowError(
                    f"{self.name}: its {times.dtype} times step by {step_ns / 1e9:.2g} s, which is too coarse: "
                    "export them again as float64 or integers"
                )

    def _rows(self, start: int, stop: int) -> list[NDArray]:
        """t, x, y and p as stored."""
        blocks = [dataset[start : min(stop, self._count)] for dataset in self._datasets]
        return blocks if len(blocks) > 1 else [blocks[0][:, column] for column in self._order]

    def _events(self, start: int, stop: int) -> Events:
        t, x, y, p = self._rows(start, stop)
        real = np.abs(t.astype(np.float64)) < MAX_TIME_NS / self._tick_ns
        if not real.all():
            self.drops["impossible_time"] += int(len(t) - real.sum())
            self.warn("times", "leaving out events whose time is not a number or impossibly large")
            t, x, y, p = t[real], x[real], y[real], p[real]
        return Events.of(_nanoseconds(t, self._tick_ns) + self._offset_ns, x, y, p)

    def _read(self, companions: bool) -> Iterator[Events]:
        row, has_sought = 0, False
        try:
            while row < self._count:
                events = self._events(row, row + self._block_rows)
                row += self._block_rows
                self._share_read = row / self._count
                yield events
                if self.selection.first_ns is not None and not has_sought:
                    row, has_sought = self._seek(row, self.selection.first_ns), True
        except OSError:
            self.warn_truncated()

    def _seek(self, row: int, time_ns: int) -> int:
        """The start of a block, from `row` on, that lies safely before `time_ns`."""

        def time_at(start: int) -> int:
            times = self._events(start, start + _SEEK_ROWS).t
            return int(np.median(times)) if len(times) else MAX_TIME_NS

        starts = range(row, self._count, self._block_rows)
        return row + self._block_rows * max(0, bisect_left(starts, time_ns, key=time_at) - 2)


def _nanoseconds(times: NDArray, tick_ns: int) -> NDArray[np.int64]:
    if times.dtype.kind != "f":
        return times.astype(np.int64) * tick_ns
    fraction, whole = np.modf(times.astype(np.float64))
    # Unix time in a float is good to a quarter of a µs, and the cameras count whole ones: the rest is rounding noise.
    step_ns = np.where(np.abs(whole) * tick_ns > 1e17, min(1000, tick_ns), 1)
    return whole.astype(np.int64) * tick_ns + np.rint(fraction * tick_ns / step_ns).astype(np.int64) * step_ns


def _is_numbers(node: object, shape_after_rows: tuple[int, ...]) -> bool:
    if not isinstance(node, h5py.Dataset):
        return False
    return node.ndim > 0 and node.dtype.kind in "biuf" and node.shape[1:] == shape_after_rows


def _column_names(group: h5py.Group) -> tuple[str, ...]:
    return next((names for names in _COLUMN_NAMES if all(_is_numbers(group.get(name), ()) for name in names)), ())


def _event_paths(group: h5py.Group, depth: int) -> Iterator[str]:
    if _column_names(group):
        yield group.name
    elif depth and len(group) <= _MAX_MEMBERS:
        for name in group:
            if isinstance(group.get(name, getlink=True), h5py.HardLink):
                if isinstance(member := group[name], h5py.Group):
                    yield from _event_paths(member, depth - 1)
                elif name == "events" and _is_numbers(member, (4,)):
                    yield member.name


def _stated_size(node: h5py.HLObject) -> Size | None:
    if isinstance(node, h5py.Group) and "calib/resolution" in node:
        return checked_size(node["calib/resolution"][:2])
    for holder in (node, node.parent, node.file):
        if "width" in holder.attrs and "height" in holder.attrs:
            return checked_size([np.ravel(holder.attrs[side])[0] for side in ("width", "height")])
    return None
