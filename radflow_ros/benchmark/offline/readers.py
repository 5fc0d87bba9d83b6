"""How fast files are read into checked events, beside each format's usual library, which gives the stored numbers."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat
from typing import Any, NamedTuple

import faery
import h5py
import hdf5plugin
import numpy as np
import scipy.io
from rosbags.rosbag1 import Reader

from radflow_ros.benchmark.offline.decoders import evt3_words
from radflow_ros.evaluation.reports.results import Cell, Table
from radflow_ros.evaluation.timing import Stream
from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.io.readers.formats import open_events
from radflow_ros.io.writers.mvsec_bag import MvsecBag
from radflow_ros.io.writers.recording_file import write_recording

MOST_EVENTS, MOST_LINES = 5_000_000, 500_000
_PASSES = 3


class Format(NamedTuple):
    suffix: str
    write: Callable[[Path, Size, Events], object]
    library: str
    read: Callable[[Path], object]  # with that library


def _columns(events: Events) -> dict[str, Any]:
    return {"t": events.t / NS_PER_S, "x": events.x, "y": events.y, "p": events.p}


def _write_dsec(path: Path, _size: Size, events: Events) -> None:
    with h5py.File(path, "w") as file:
        file["t_offset"] = 0
        for name, column in (_columns(events) | {"t": (events.t // 1000).astype(np.uint32)}).items():
            file.create_dataset(f"events/{name}", data=column, **hdf5plugin.Blosc(cname="zstd", clevel=1))


def _write_mvsec(path: Path, _size: Size, events: Events) -> None:
    with h5py.File(path, "w") as file:
        file["davis/left/events"] = np.column_stack([events.x, events.y, events.t / NS_PER_S, events.p])


def _write_text(path: Path, _size: Size, events: Events) -> None:
    np.savetxt(path, np.column_stack([*_columns(events).values()]), "%.9f %d %d %d")


def _write_raw(path: Path, size: Size, events: Events) -> None:
    path.write_bytes("% evt 3.0\n% geometry {}x{}\n% end\n".format(*size).encode() + evt3_words(events))


def _write_bag(path: Path, size: Size, events: Events) -> None:
    bag = MvsecBag(size, 0)
    bag.write(path, bag.events([events]))


def _with_h5py(path: Path) -> None:
    with h5py.File(path) as file:
        for column in file["events" if "events" in file else "davis/left"].values():
            _ = column[()]


def _with_numpy(path: Path) -> None:
    with np.load(path) as file:
        deque(file.values(), 0)


def _with_rosbags(path: Path) -> None:
    with Reader(path) as reader:
        deque(reader.messages(), 0)


FORMATS = {
    "HDF5, DSEC's Blosc": Format(".h5", _write_dsec, "h5py", _with_h5py),
    "HDF5, gzip": Format(".h5", lambda path, size, events: write_recording(path, size, [events]), "h5py", _with_h5py),
    "HDF5, MVSEC's floats": Format(".h5", _write_mvsec, "h5py", _with_h5py),
    "NumPy": Format(".npz", lambda path, _, events: np.savez(path, **_columns(events)), "NumPy", _with_numpy),
    "MATLAB": Format(
        ".mat", lambda path, _, events: scipy.io.savemat(path, _columns(events)), "SciPy", scipy.io.loadmat
    ),
    "text": Format(".txt", _write_text, "NumPy", np.loadtxt),
    "EVT 3.0": Format(".raw", _write_raw, "faery", lambda path: deque(faery.events_stream_from_file(path), 0)),
    "ROS 1 bag": Format(".bag", _write_bag, "rosbags, undecoded", _with_rosbags),
}


def reading_table(stream: Stream) -> Table:
    rows: list[list[Cell]] = []
    for name, kind in FORMATS.items():
        events = stream.events[: MOST_LINES if name == "text" else MOST_EVENTS]
        events = Events((events.t - events.t[0]) // 1000 * 1000, events.x, events.y, events.p)
        with TemporaryDirectory() as folder:
            kind.write(path := Path(folder, f"events{kind.suffix}"), stream.size, events)
            jobs = partial(_with_ours, path, stream.size), partial(kind.read, path)
            ours, theirs = (len(events) / min(repeat(job, number=1, repeat=_PASSES)) / 1e6 for job in jobs)
        rows.append([name, f"{ours:.1f}", f"{theirs:.1f}", kind.library])
    return Table(f"Reading, in Mev/s: {stream.title}", ["format", "ours", "usual library", "which is"], rows)


def _with_ours(path: Path, size: Size) -> None:
    with open_events(path, size) as recording:
        deque(recording, 0)
