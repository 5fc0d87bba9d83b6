"""EVT 2.1, AEDAT 2.0 and 3.1, Event Stream, what faery writes, and the choice of a reader by content."""

import struct

import faery
import numpy as np
import pytest
import wire_formats as wire
from bag_writing import write_ros1_bag
from hypothesis import given
from hypothesis import strategies as st
from reading import cut, read, read_damaged, size_of
from rosbags import rosbag2
from wire_formats import CLOUD, EPOCH_NS, STORES, point_cloud, random_events, rows

from radflow_ros.errors import RadflowError

DAVIS = (346, 260)
ROWS = rows(random_events(1500, DAVIS, first_ns=5_118_000))
AEDAT2 = b"#!AER-DAT2.0\r\n#\r\n# AEChip: eu.seebetter.ini.chips.davis.Davis346red\r\n"
AEDAT3 = b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DAVIS346B\r\n#!END-HEADER\r\n"
EVT21 = b"% evt 2.1\n% geometry 346x260\n"
# header, encoder, bits of the µs counter
FORMATS = {
    "EVT 2.1": (b"% format EVT21;endianness=little;height=260;width=346\n% end\n", wire.evt21, 34),
    "EVT 2.1 legacy": (b"% endianness legacy\n" + EVT21, lambda events: wire.evt21(events, legacy=True), 34),
    "EVT 2.1 legacy, not stated": (EVT21, lambda events: wire.evt21(events, legacy=True), 34),
    "AEDAT 2.0": (AEDAT2, lambda events: wire.aedat2(events, DAVIS), 32),
    "AEDAT 3.1": (AEDAT3, wire.aedat3, 31),
}


@pytest.mark.parametrize("name", FORMATS)
def test_files_round_trip_over_their_wrap(tmp_path, name):
    header, encode, bits = FORMATS[name]

    @given(st.integers(1, 300), st.integers(1, 5000), st.integers(1, 3000))
    def check(count, step_us, before_wrap_us):
        events = rows(random_events(count, DAVIS, 1000 * (2**bits - before_wrap_us), step_us, seed=count))
        (tmp_path / "a").write_bytes(header + encode(events))
        assert read(tmp_path / "a") == events

    check()
    assert size_of(tmp_path / "a") == DAVIS


@pytest.mark.parametrize("name", FORMATS)
def test_files_truncated_or_arbitrary(tmp_path, name, caplog):
    header, encode, _ = FORMATS[name]
    (tmp_path / "a").write_bytes(header + encode(ROWS)[: -9 if name == "AEDAT 3.1" else -1])
    assert read(tmp_path / "a") == ROWS[:-1]
    assert "truncated" in caplog.text

    @given(st.binary(max_size=300), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 255)), max_size=3))
    def check(data, changes):
        read_damaged(tmp_path / "a", header + encode(ROWS[:2]) + data, changes)

    check()


def test_an_aedat2_file_that_names_no_chip(tmp_path):
    path, events = tmp_path / "a.aedat", rows(random_events(100, (128, 128)))
    dvs128 = [((127 - y) << 8 | (127 - x) << 1 | 1 - p, t // 1000) for t, x, y, p in events]
    path.write_bytes(b"#!AER-DAT2.0\r\n" + b"".join(struct.pack(">II", *record) for record in dvs128))
    assert (read(path), size_of(path)) == (events, (128, 128))
    path.write_bytes(b"#!AER-DAT2.0\r\n" + wire.aedat2(ROWS, DAVIS))
    with pytest.raises(RadflowError, match="--size"):
        read(path)
    assert read(path, size=DAVIS) == ROWS


def test_a_smaller_size_crops_an_aedat2_file_and_does_not_shift_it(tmp_path):
    events = rows(random_events(100, (96, 72)))
    (tmp_path / "a.aedat").write_bytes(AEDAT2 + wire.aedat2(events, DAVIS))
    assert read(tmp_path / "a.aedat", size=(96, 72)) == events


def test_aedat2_data_that_begin_with_a_hash_are_no_header(tmp_path):
    events = [(10_000, 3, 259 - 4 * ord("#"), 1), *ROWS]
    (tmp_path / "a.aedat").write_bytes(AEDAT2 + wire.aedat2(events, DAVIS))
    assert read(tmp_path / "a.aedat") == events


def test_a_stereo_aedat3_file(tmp_path):
    header = AEDAT3.replace(b"#!END", b"#Source 2: DAVIS346B\r\n#!END")
    (tmp_path / "a.aedat").write_bytes(header + wire.aedat3(ROWS[:5], source=2) + wire.aedat3(ROWS))
    assert (read(tmp_path / "a.aedat"), read(tmp_path / "a.aedat", topic="2")) == (ROWS, ROWS[:5])


def write_with_faery(path, events, **options):
    array = np.array([(t // 1000, x, y, p) for t, x, y, p in events], faery.EVENTS_DTYPE)
    faery.events_stream_from_array(array, DAVIS).to_file(path, **options)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.dat", {}), ("a.raw", {"version": "evt3"}), ("a.raw", {"version": "evt2"}), ("a.aedat4", {}), ("a.csv", {})],
)
def test_what_faery_writes_keeps_its_clock_and_size_under_any_name(tmp_path, name, options):
    events = [(t + EPOCH_NS, x, y, p) for t, x, y, p in ROWS]
    path = write_with_faery(tmp_path / name, events, **options).rename(tmp_path / "b.aedat")
    assert (read(path), size_of(path)) == (events, DAVIS)


def test_event_stream_files(tmp_path):
    path = write_with_faery(tmp_path / "a.es", ROWS, zero_t0=False)
    assert (read(path), size_of(path)) == (ROWS, DAVIS)
    whole = read(cut(path, 0.5))
    assert len(whole) > 700
    assert whole == ROWS[: len(whole)]


def test_an_atis_event_stream_gives_its_changes_and_not_its_exposures(tmp_path):
    header = b"Event Stream\2\0\0\2" + struct.pack("<HH", 304, 240)
    events = [(3, 1, 0, 7, 0), (2, 1, 1, 8, 1), (5, 0, 0, 9, 239)]  # µs since the last, ON, exposure, x, y upwards
    data = b"".join(struct.pack("<BHH", step << 2 | on << 1 | exposure, x, y) for step, on, exposure, x, y in events)
    (tmp_path / "a.es").write_bytes(header + data)
    assert read(tmp_path / "a.es") == [(3000, 7, 239, 1), (10_000, 9, 0, 0)]


def test_a_camera_file_whose_times_are_all_equal_is_refused(tmp_path):
    (tmp_path / "a.dat").write_bytes(b"% Version 2\n" + wire.dat([(0, *row[1:]) for row in ROWS]))
    with pytest.raises(RadflowError, match="1,500 events are all equal"):
        read(tmp_path / "a.dat", size=DAVIS)


@pytest.mark.parametrize("ros1", [False, True])
def test_carlas_point_clouds_in_a_bag_beside_a_lidar(tmp_path, ros1):
    lidar = point_cloud(ROWS[:9], ros1, names=("x", "y", "z", "intensity"))
    messages = [(0, "/carla/ego/lidar", CLOUD, lidar)]
    messages += [(at, "/carla/ego/dvs/events", CLOUD, point_cloud(ROWS[at : at + 500], ros1)) for at in (0, 500, 1000)]
    if ros1:
        write_ros1_bag(tmp_path / "bag", messages)
    else:
        with rosbag2.Writer(tmp_path / "bag", version=8, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
            topics = {message[1] for message in messages}
            connections = {topic: writer.add_connection(topic, CLOUD, typestore=STORES[False]) for topic in topics}
            for recorded_ns, topic, _, raw in messages:
                writer.write(connections[topic], recorded_ns, raw)
    assert read(tmp_path / "bag", size=DAVIS) == ROWS
    with pytest.raises(RadflowError, match="--size"):
        read(tmp_path / "bag")
    with pytest.raises(RadflowError, match="holds no events"):
        read(tmp_path / "bag", size=DAVIS, topic="/carla/ego/lidar")
