"""Prophesee's, iniVation's and HDF5 files, and the choice of a reader."""

import struct
import sys

import dv_processing as dv
import h5py
import hdf5plugin
import numpy as np
import pytest
import wire_formats as wire
from hypothesis import given
from hypothesis import strategies as st
from reading import cut, read, read_damaged, size_of
from wire_formats import EPOCH_NS, random_events, rows

from radflow_ros.errors import RadflowError
from radflow_ros.io.readers.arrays import recording as arrays
from radflow_ros.io.readers.formats import open_camera

DAVIS = (346, 260)
EVENTS = random_events(3000, DAVIS, EPOCH_NS)
ROWS = rows(EVENTS)
# header, encoder, bits of the µs counter
PROPHESEE = {
    "evt3.raw": (b"% format EVT3;height=260;width=346\n% end\n", wire.evt3, 24),
    "evt2.RAW": (b"% evt 2.0\r\n% geometry 346x260\r\n", wire.evt2, 34),
    "cd.dat": (b"% Data file containing CD events.\n% Version 2\n% Height 260\n% Width 346\n", wire.dat, 32),
}


@pytest.mark.parametrize("name", PROPHESEE)
def test_prophesee_files_round_trip_over_their_wrap(tmp_path, name):
    header, encode, bits = PROPHESEE[name]

    @given(st.integers(1, 300), st.integers(1, 5000), st.integers(1, 3000))
    def check(count, step_us, before_wrap_us):
        events = rows(random_events(count, DAVIS, 1000 * (2**bits - before_wrap_us), step_us))
        (tmp_path / name).write_bytes(header + encode(events))
        assert read(tmp_path / name) == events

    check()
    assert size_of(tmp_path / name) == DAVIS


@pytest.mark.parametrize("name", PROPHESEE)
def test_prophesee_files_truncated_or_arbitrary(tmp_path, name, caplog):
    header, encode, _ = PROPHESEE[name]
    events = rows(random_events(100, DAVIS))
    (tmp_path / name).write_bytes(header + encode(events)[:-1])
    assert read(tmp_path / name) == events[:-1]
    assert "truncated" in caplog.text

    @given(st.binary(max_size=300), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 255)), max_size=2))
    def check(data, changes):
        read_damaged(tmp_path / name, header + encode(events[:1]) + data, changes)

    check()


def test_data_that_begin_with_a_percent_sign_are_no_header(tmp_path):
    events = [(0x25 * 4096_000 + 10_000, 1, 10, 1)]
    (tmp_path / "a.raw").write_bytes(b"% evt 3.0\n" + wire.evt3(events))
    assert read(tmp_path / "a.raw", size=DAVIS) == events


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.raw", b"% evt 3.0\n", "--size"),
        ("a.raw", b"% format EVT4;height=320;width=320\n", "evt4"),
        ("a.raw", b"% evt 3.0\n% geometry 9000x9000\n", "1 to 4096"),
        ("a.raw", b"a photograph", "not a Prophesee"),
        ("a.dat", b"a photograph", "not a Prophesee"),
        ("a.dat", b"% Version 2\n\x0e\x08", "no pixel events"),
        ("a.aedat4", b"<html>", "not an AEDAT 4"),
        ("a.aedat", b"#!AER-DAT1.0\r\n", "not of version 2.0, 3.1 or 4.0"),
        ("a.aedat4", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        ("a.es", b"<html>" * 9, "not a readable Event Stream"),
        ("a.npy", b"<html>", "as NumPy"),
        ("a.mat", b"<html>" * 99, "as MATLAB"),
        ("a.zip", b"PK\3\4", "truncated"),
        ("a.aedat4", b"#!AER-DAT4.0\r\n\1", "truncated"),
        ("a.bag", b"<html>", "not a ROS 1 bag"),
        ("a.mcap", b"<html></html>", "not an MCAP"),
        ("a.db3", b"<html>" * 100, "not a readable ROS 2 bag"),
        ("a.h5", b"<html>", "as HDF5"),
        ("a.mp4", b"video", "no known format"),
        ("a.bag", b"", "is empty"),
        ("a.bag", None, "does not exist"),
        (".", None, "not a ROS 2 bag"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(RadflowError, match=cause) as caught:
        read(tmp_path / name)
    assert "\n" not in str(caught.value)


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "radflow_ros.io.readers.inivation.aedat4", raising=False)
    monkeypatch.setitem(sys.modules, "faery", None)
    (tmp_path / "a.aedat4").write_bytes(b"#")
    with pytest.raises(RadflowError, match="pip install faery"):
        read(tmp_path / "a.aedat4")


def stores(event_rows):
    for start in range(0, len(event_rows), 100):
        store = dv.EventStore()
        for t, x, y, p in event_rows[start : start + 100]:
            store.push_back(t // 1000, x, y, bool(p))
        yield store


def test_aedat4_stereo_and_truncated(tmp_path, caplog):
    path = tmp_path / "a.aedat4"
    cameras = (dv.io.MonoCameraWriter.EventOnlyConfig(name, DAVIS) for name in ("DAVIS_2", "DAVIS_1"))
    writer = dv.io.StereoCameraWriter(str(path), *cameras)
    writer.left.setPackagingCount(100)
    for store in stores(ROWS):
        writer.left.writeEvents(store)
    writer.right.writeEvents(next(stores(ROWS)))
    del writer
    assert (read(path), size_of(path)) == (ROWS, DAVIS)
    assert read(path, topic="DAVIS_1") == ROWS[:100]
    with pytest.raises(RadflowError, match="one of DAVIS_2, DAVIS_1"):
        read(path, topic="other")
    assert not caplog.messages
    path.write_bytes(path.read_bytes()[:-20])  # within the index
    assert read(path) == ROWS
    whole = read(cut(path, 0.6))
    assert len(whole) > 1000
    assert whole == ROWS[: len(whole)]
    assert "truncated" in caplog.text


@pytest.mark.parametrize("compression", ["NONE", "LZ4", "ZSTD"])
def test_a_damaged_aedat4_packet_is_passed_over(tmp_path, compression, caplog):
    path = tmp_path / "a.aedat4"
    config = dv.io.MonoCameraWriter.EventOnlyConfig("DAVIS_1", DAVIS, getattr(dv.CompressionType, compression))
    writer = dv.io.MonoCameraWriter(str(path), config)
    writer.setPackagingCount(100)
    for store in stores(ROWS):
        writer.writeEvents(store)
    del writer
    assert read(path) == ROWS
    assert not caplog.messages
    content = bytearray(path.read_bytes())
    at = 18 + struct.unpack_from("<I", content, 14)[0]
    for _ in range(3):
        at += 8 + struct.unpack_from("<I", content, at + 4)[0]
    content[at + 15 : at + 45] = b"\x7f" * 30
    path.write_bytes(content)
    assert read(path) == ROWS[:300] + ROWS[400:]
    assert "damaged" in caplog.text


class StandInCamera:
    """Has the methods of dv-processing's cameras that we use, as no camera is attached."""

    def __init__(self):
        self.batches = [None, *stores(ROWS)]
        self.getCameraName = lambda: "DAVIS346_1"
        self.getEventResolution = lambda: DAVIS
        self.isRunning = lambda: bool(self.batches)
        self.getNextEventBatch = lambda: self.batches.pop(0)


def test_a_camera_gives_its_events_until_it_is_unplugged(monkeypatch):
    assert set(vars(StandInCamera())) - set(dir(dv.io.camera.CameraInputBase)) == {"batches"}
    monkeypatch.setattr(dv.io.camera, "open", StandInCamera)
    received = []
    with open_camera() as camera, pytest.raises(RadflowError, match="DAVIS346_1 has stopped"):
        assert camera.size == DAVIS
        for events in camera:
            received += rows(events)
    assert received == ROWS


def write_h5(path, datasets, **options):
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, **(options if np.size(values) > 100 else {}))
    return path


def columns(group, t, events=EVENTS):
    return {f"{group}/t": t, f"{group}/x": events.x.astype("u2"), f"{group}/y": events.y, f"{group}/p": events.p}


def dsec(events=EVENTS):
    micros = (events.t - EPOCH_NS) // 1000
    return {**columns("events", micros.astype("u4"), events), "t_offset": EPOCH_NS // 1000, "ms_to_idx": [0]}


def test_mvsec_hdf5(tmp_path):
    left = np.column_stack([EVENTS.x, EVENTS.y, EVENTS.t // 1000 / 1e6, 2 * EVENTS.p - 1])
    path = write_h5(tmp_path / "a.hdf5", {"davis/left/events": left, "davis/right/events": left[:10]})
    assert (read(path), size_of(path)) == (ROWS, DAVIS)
    assert read(path, topic="right") == read(path, topic="/davis/right/events") == ROWS[:10]
    with pytest.raises(RadflowError, match="float32 times step by"):
        read(write_h5(path, {"davis/left/events": left.astype("f4")}))
    left[5, 2] = np.nan
    assert read(write_h5(path, {"davis/left/events": left})) == ROWS[:5] + ROWS[6:]


def test_dsec_hdf5(tmp_path):
    path = write_h5(tmp_path / "a.h5", dsec(), **hdf5plugin.Blosc("zstd"))
    assert (read(path), size_of(path)) == (ROWS, (640, 480))
    with h5py.File(path, "a") as file:
        file.attrs.update(width=346, height=260)
    assert size_of(path) == DAVIS
    with pytest.raises(RadflowError, match="check that it is whole"):
        read(cut(path, 0.5))


def test_a_larger_sensor_in_dsecs_layout_asks_for_its_size(tmp_path):
    events = random_events(500, (1280, 720), EPOCH_NS)
    path = write_h5(tmp_path / "a.h5", dsec(events))
    with pytest.raises(RadflowError, match="--size"):
        read(path)
    assert read(path, size=(1280, 720)) == rows(events)


def test_m3ed_hdf5(tmp_path):
    cameras = {**columns("prophesee/left", EVENTS.t // 1000), **columns("prophesee/right", EVENTS.t // 1000 + 1)}
    path = write_h5(tmp_path / "a.h5", {**cameras, "prophesee/left/calib/resolution": DAVIS}, compression="lzf")
    assert (read(path), size_of(path)) == (ROWS, DAVIS)


def test_other_hdf5_layouts_ask_for_what_they_leave_open(tmp_path):
    events = random_events(500, DAVIS)
    path = write_h5(tmp_path / "a.h5", {"events": np.array(rows(events))[:, ::-1]})
    options = {}
    for option, value in {"columns": "pyxt", "time_unit": "ns", "size": DAVIS}.items():
        with pytest.raises(RadflowError, match="--" + option.replace("_", "-")):
            read(path, **options)
        options[option] = value
    assert read(path, **options) == rows(events)
    with pytest.raises(RadflowError, match="holds no events"):
        read(write_h5(path, {"flow": np.zeros((3, 4))}))


def test_hdf5_rows_that_were_never_written_are_not_read(tmp_path, caplog):
    path = write_h5(tmp_path / "a.h5", dsec(), chunks=(1000,), maxshape=(None,))
    with h5py.File(path, "a") as file:
        for column in file["events"].values():
            column.resize((10**12,))
    assert read(path) == ROWS
    assert "truncated" in caplog.text


def test_hdf5_seeks_to_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "MAX_BATCH_EVENTS", 100)
    path = write_h5(tmp_path / "a.h5", dsec())
    with h5py.File(path, "a") as file:
        file["events/x"][500:2000] = 5000  # an error, if it were read
    assert read(path, start=0.025) == [row for row in ROWS if row[0] >= EPOCH_NS + 25_000_000]
