import sqlite3
import struct

import numpy as np
import pytest
import wire_formats as wire
import zstandard
from bag_writing import ROS1, mvsec_messages, ros1_event_array, write_mvsec_bag, write_ros1_bag
from hypothesis import given
from hypothesis import strategies as st
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from reading import cut, peak_memory, read, read_damaged, size_of
from rosbags import rosbag2
from rosbags.typesys import get_types_from_msg
from wire_formats import ARRAY, EPOCH_NS, PACKET, SIZE, STORES, packet, random_events, rows

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events
from radflow_ros.io.readers.bags.bag import TF, Bag, deserialised
from radflow_ros.io.readers.formats import open_events

DAVIS = (346, 260)
EVENTS = random_events(20_000, DAVIS, EPOCH_NS + 1, step_us=30)
ROWS = rows(EVENTS)
PARTS = [ROWS[start : start + 500] for start in range(0, len(ROWS), 500)]
PACKETS = [
    (part[-1][0], packet("mono", wire.mono(part, part[0][0]), base=part[0][0], seq=seq))
    for seq, part in enumerate(PARTS)
]


def write_ros2_bag(path, packets=PACKETS, storage="SQLITE3", compression=None):
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/camera/events", PACKET, typestore=STORES[False])
        for recorded_ns, raw in packets:
            writer.write(connection, recorded_ns, raw)
    return path


def write_mcap(path, packets=PACKETS, **options):
    """With no message definition."""
    with path.open("wb") as file:
        writer = McapWriter(file, chunk_size=10_000, **options)
        writer.start("ros2")
        channel = writer.register_channel("/camera/events", "cdr", writer.register_schema(PACKET, "", b""))
        for recorded_ns, raw in packets:
            writer.add_message(channel, recorded_ns, raw, recorded_ns)
        writer.finish()
    return path


def array_messages(events, topic="/events", size=DAVIS, count=500):
    parts = (events[start : start + count] for start in range(0, len(events), count))
    return [(int(part.t[-1]), topic, ARRAY, ros1_event_array(part, size, 0)) for part in parts]


def write_small_chunks(path, compression=None):
    return write_ros1_bag(path, array_messages(EVENTS), compression, chunk_bytes=10_000)


WRITERS = {
    "plain.bag": write_small_chunks,
    "bz2.bag": lambda path: write_small_chunks(path, "bz2"),
    "lz4.bag": lambda path: write_small_chunks(path, "lz4"),
    "zstd.mcap": write_mcap,
    "lz4.mcap": lambda path: write_mcap(path, compression=CompressionType.LZ4),
    "unchunked.mcap": lambda path: write_mcap(path, use_chunking=False),
    "file.db3": lambda path: next(write_ros2_bag(path.with_suffix("")).glob("*.db3")).rename(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_bag_file_whole_and_truncated(tmp_path, name, caplog):
    path = WRITERS[name](tmp_path / name)
    assert read(path) == ROWS
    assert not caplog.messages
    whole = read(cut(path, 0.7))
    assert 0.5 * len(ROWS) < len(whole) < 0.85 * len(ROWS)
    assert whole == ROWS[: len(whole)]
    assert ["truncated" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_bags_give_events_or_our_error(tmp_path, name):
    path = WRITERS[name](tmp_path / name)
    content = path.read_bytes()
    places = st.floats(0, 1) | st.floats(0, 0.04) | st.floats(0.98, 1)  # Headers and indexes lie at the ends.

    @given(st.lists(st.tuples(places, st.integers(0, 255)), max_size=6), st.just(1) | st.floats(0.0001, 1))
    def check(changes, share):
        read_damaged(path, content[: int(share * len(content))], changes)

    check()


def test_a_ros1_bag_whose_recorder_was_killed(tmp_path, caplog):
    content = write_ros1_bag(tmp_path / "a.bag", array_messages(EVENTS)).read_bytes()
    at = content.index(b"index_pos=") + len(b"index_pos=")
    content = bytearray(content[:at] + bytes(8) + content[at + 8 : len(content) // 2])
    size_at = content.index(b"size=", 4096) + len(b"size=")
    content[size_at : size_at + 8] = bytes(8)  # the chunk's two lengths
    (tmp_path / "a.bag.active").write_bytes(content)
    assert read(tmp_path / "a.bag.active") == ROWS[:9500]
    assert "truncated" in caplog.text


def test_a_chunk_over_the_limit_is_refused(tmp_path):
    content = bytearray(write_small_chunks(tmp_path / "a.bag", "bz2").read_bytes())
    struct.pack_into("<I", content, content.index(b"size=", 4096) + len(b"size="), 2**32 - 1)
    (tmp_path / "a.bag").write_bytes(content)
    with pytest.raises(RadflowError, match="limit of 512 MiB"):
        read(tmp_path / "a.bag")


@pytest.mark.parametrize("compression", [None, "FILE", "MESSAGE"])
@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
def test_ros2_folders(tmp_path, storage, compression):
    assert read(write_ros2_bag(tmp_path / "bag", storage=storage, compression=compression)) == ROWS


def test_a_split_bag_is_read_in_the_order_of_its_numbers(tmp_path, caplog):
    for index in range(20):
        write_mcap(tmp_path / f"run_{index}.mcap", PACKETS[2 * index : 2 * index + 2])
    (tmp_path / "run_20.mcap").touch()
    (tmp_path / "run_3.mcap.zstd").write_bytes(zstandard.compress((tmp_path / "run_3.mcap").read_bytes()))
    assert read(tmp_path) == ROWS
    assert "run_20.mcap" in caplog.text
    write_mcap(tmp_path / "other_0.mcap")
    with pytest.raises(RadflowError, match="several bags"):
        read(tmp_path)


def test_messages_still_in_the_write_ahead_log_are_read(tmp_path):
    path = next(write_ros2_bag(tmp_path / "bag", PACKETS[:-1]).glob("*.db3"))
    recorder = sqlite3.connect(path, isolation_level=None)
    recorder.execute("PRAGMA journal_mode = WAL")
    recorder.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", PACKETS[-1])
    assert read(path) == ROWS
    recorder.close()


def test_a_stereo_bag_gives_the_left_unless_told(tmp_path):
    path = write_mvsec_bag(tmp_path / "a.bag", EVENTS)
    with open_events(path) as recording:
        assert (recording.topic, recording.frame_id, recording.size) == ("/davis/left/events", "davis_left", DAVIS)
    assert read(path) == ROWS
    assert read(path, topic="davis/right/events") == [(t, 345 - x, y, p) for t, x, y, p in ROWS]
    with pytest.raises(RadflowError, match="one of /davis/left/events, /davis/right/events"):
        read(path, topic="/davis/left/imu")


def test_a_bag_without_events_says_what_it_holds(tmp_path):
    messages = [message for message in mvsec_messages(EVENTS) if message[1] == "/davis/left/imu"]
    with pytest.raises(RadflowError, match=r"no event topic.*/davis/left/imu"):
        read(write_ros1_bag(tmp_path / "a.bag", messages))


@pytest.mark.parametrize("order", [lambda message: message[0], lambda message: message[1]], ids=["time", "topic"])
def test_companions_come_between_the_events_as_cdr(tmp_path, order):
    messages = mvsec_messages(EVENTS)
    with open_events(write_ros1_bag(tmp_path / "a.bag", sorted(messages, key=order), chunk_bytes=50_000)) as recording:
        items = list(recording.with_companions())
    assert rows(Events.joined([item for item in items if isinstance(item, Events)])) == ROWS
    times = [item.t[-1] if isinstance(item, Events) else item.stamp_ns for item in items]
    assert np.diff(times).min() > -100_000
    companions = [item for item in items if not isinstance(item, Events)]
    expected = [(t, topic) for t, topic, kind, _ in messages if "left" in topic and kind != ARRAY]
    assert sorted((item.stamp_ns, item.topic) for item in companions) == sorted(expected)
    last = {item.topic[12:]: STORES[False].deserialize_cdr(item.data, item.type_name) for item in companions}
    assert (last["imu"].angular_velocity.z, last["image_raw"].width, last["camera_info"].k[0]) == (0.3, 346, 226)


def test_a_selection_keeps_its_companions_and_the_last_camera_info(tmp_path):
    messages = [item for item in mvsec_messages(EVENTS) if "info" not in item[1] or item[0] == EVENTS.t[0]]
    with open_events(write_ros1_bag(tmp_path / "a.bag", messages), start=0.11, duration=0.1) as recording:
        companions = [item for item in recording.with_companions() if not isinstance(item, Events)]
    assert companions[0].topic == "/davis/left/camera_info"
    seconds = [(item.stamp_ns - EPOCH_NS) / 1e9 for item in companions if item.topic.endswith("imu")]
    assert 0.075 < min(seconds) <= 0.115
    assert 0.2 < max(seconds) < 0.245


def test_a_size_of_zero_is_taken_from_camera_info_or_asked_for(tmp_path):
    sizeless = array_messages(EVENTS, "/davis/left/events", size=(0, 0))
    info = [message for message in mvsec_messages(EVENTS) if message[1] == "/davis/left/camera_info"]
    assert size_of(write_ros1_bag(tmp_path / "a.bag", info + sizeless)) == DAVIS
    assert read(tmp_path / "a.bag") == ROWS
    with pytest.raises(RadflowError, match="--size"):
        read(write_ros1_bag(tmp_path / "b.bag", sizeless))
    assert read(tmp_path / "b.bag", size=DAVIS) == ROWS


def test_bad_packets_are_left_out_and_reported(tmp_path, caplog):
    packets = list(PACKETS)
    packets[0] = (packets[0][0], packets[0][1][:-3])
    packets[5] = (packets[5][0], packet("mono", bytes(8), size=(64, 48), seq=5))
    with open_events(write_mcap(tmp_path / "a.mcap", packets)) as recording:
        assert rows(Events.joined(list(recording))) == ROWS[500:2500] + ROWS[3000:]
        assert recording.size == SIZE
        assert recording.drops == {"rejected_packets": 1, "packets_of_another_size": 1}
    assert "truncated" in caplog.text
    assert "64x48" in caplog.text
    with pytest.raises(RadflowError, match="unknown encoding 'h264'"):
        read(write_mcap(tmp_path / "b.mcap", [(1, packet("h264", b""))]))


def test_memory_does_not_grow_with_length(tmp_path):
    def peak(count):
        path = write_ros1_bag(tmp_path / f"{count}.bag", array_messages(random_events(count, DAVIS)), "lz4", 100_000)
        return peak_memory(path, count)

    peak(1000)  # loads the decoder
    assert peak(500_000) < 1.2 * peak(50_000)


def tf_message(stamp_ns, child):
    def make(name, *fields):
        return ROS1.types[name.replace("/", "/msg/")](*fields)

    header = make("std_msgs/Header", 0, make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), "world")
    place, turn = make("geometry_msgs/Vector3", 1.0, 2.0, 3.0), make("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
    transform = make("geometry_msgs/TransformStamped", header, child, make("geometry_msgs/Transform", place, turn))
    return struct.pack("<I", 1) + bytes(ROS1.serialize_ros1(transform, transform.__msgtype__))


def test_any_topic_can_be_read_alone_or_between_the_events(tmp_path):
    ROS1.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
    static = [(EPOCH_NS, "/tf_static", TF, tf_message(EPOCH_NS - 5, child)) for child in ("imu", "lens")]
    path = write_ros1_bag(tmp_path / "a.bag", static + array_messages(EVENTS))
    with Bag(path) as bag:
        assert bag.topics == {"/tf_static": TF, "/events": ARRAY}
        alone = list(bag.messages(["/tf_static"]))
    assert [message.stamp_ns for message in alone] == [EPOCH_NS - 5] * 2
    assert [deserialised(message).transforms[0].child_frame_id for message in alone] == ["imu", "lens"]
    with open_events(path, start=0.2) as recording:
        recording.companions["/tf_static"] = TF
        assert list(recording.with_companions())[:2] == alone


@pytest.mark.parametrize("has_metadata", [False, True])
def test_rosbag2s_newer_names_for_split_files(tmp_path, has_metadata):
    names = [f"{index}_run_2026_01_31-23_{59 - index // 6:02}_{index % 6:02}.mcap" for index in range(20)]
    for index, name in enumerate(names):
        write_mcap(tmp_path / name, PACKETS[2 * index : 2 * index + 2])
    if has_metadata:
        write_mcap(tmp_path / "flow.mcap", PACKETS[:1])  # not listed, so no part of the bag
        (tmp_path / "metadata.yaml").write_text(f"rosbag2_bagfile_information:\n  relative_file_paths: {names}\n")
    assert read(tmp_path) == ROWS
