"""What `play` publishes, read by ROS's own deserialiser."""

import time

import numpy as np
import pytest
from bag_writing import write_mvsec_bag
from rig import MS, SIZE, moving, stamp_ns

# isort: split
from event_camera_msgs.msg import EventPacket
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, Imu


def rows(packets):
    words = [np.frombuffer(packet.events, "<u8") for packet in packets]
    t = np.concatenate([(each & 0xFFFFFFFF) + packet.time_base for each, packet in zip(words, packets, strict=True)])
    words = np.concatenate(words)
    return np.column_stack([t, words >> 32 & 0xFFFF, words >> 48 & 0x7FFF, words >> 63]).astype(np.int64)


def test_a_ros1_bag_is_played_whole_to_a_late_subscriber(rig, tmp_path):
    events = moving(seconds=0.5)
    player = rig.start("play", write_mvsec_bag(tmp_path / "a flight.bag", events, SIZE), "--speed", 0.4)
    imu, frames = rig.listen(Imu, "davis/left/imu"), rig.listen(Image, "davis/left/image_raw")
    infos, clock = rig.listen(CameraInfo, "davis/left/camera_info"), rig.listen(Clock, "/clock")
    rig.until(lambda: "waiting for a subscriber" in player.log)
    subscribed_at = time.monotonic()
    packets = rig.listen(EventPacket, "davis/left/events")
    rig.until(lambda: packets and stamp_ns(packets[-1]) == events.t[-1] and len(imu) == 100 and len(frames) == 15)
    seconds = time.monotonic() - subscribed_at
    assert seconds > 0.49 / 0.4
    assert rig.ended(player) == 0

    assert np.array_equal(rows(packets), np.column_stack([events.t, events.x, events.y, events.p]))
    assert [packet.seq for packet in packets] == list(range(len(packets)))
    assert max(stamp_ns(packet) - packet.time_base for packet in packets) <= 4 * MS
    assert (packets[0].width, packets[0].height, packets[0].header.frame_id) == (*SIZE, "davis_left")
    assert (imu[0].angular_velocity.z, frames[0].encoding, infos[0].distortion_model) == (0.3, "mono8", "equidistant")
    ticks = [tick.clock.sec * 10**9 + tick.clock.nanosec for tick in clock]
    assert ticks == sorted(ticks)
    assert events.t[0] <= ticks[0] < ticks[-1] <= events.t[-1]
    assert len(ticks) <= 100 * seconds


def test_the_chosen_topic_goes_where_events_is_remapped_with_its_camera_info(rig, tmp_path):
    bag = write_mvsec_bag(tmp_path / "stereo.bag", moving(), SIZE)
    infos, packets = rig.listen(CameraInfo, "cam/camera_info"), rig.listen(EventPacket, "cam/events")
    rig.start("play", bag, "--topic", "/davis/right/events", ros_args=["-r", "events:=cam/events"])
    rig.until(lambda: packets and infos)
    assert packets[0].header.frame_id == infos[0].header.frame_id == "davis_right"


def test_text_is_looped(rig, data):
    packets = rig.listen(EventPacket, "events")
    rig.start("play", data / "ecd_shapes_rotation/events.txt", "--size", "240x180", "--loop")
    rig.until(lambda: sum(len(packet.events) for packet in packets) >= 8 * 2 * 20000)
    first, second = rows(packets)[: 2 * 20000].reshape(2, -1, 4)
    assert np.array_equal(first, second)
    assert first[:, 1:].sum(axis=0).tolist() == [2415079, 2219157, 8560]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give a recording, or --camera"),
        (["absent.bag"], "absent.bag does not exist"),
        (["a.bag", "--speed", "0"], "--speed must be between"),
        (["a.bag", "--camera"], "--camera is live"),
    ],
)
def test_wrong_input_is_one_line(rig, arguments, cause):
    player = rig.start("play", *arguments)
    assert rig.ended(player) == 1
    (line,) = player.log.splitlines()
    assert cause in line
