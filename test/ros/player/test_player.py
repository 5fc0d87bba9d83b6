"""What `play` publishes, read by ROS's own deserialiser."""

import time

import numpy as np
import pytest
from bag_writing import write_mvsec_bag
from mcap.writer import Writer
from rig import MS, SIZE, cut, mono, moving, stamp_ns

# isort: split
from builtin_interfaces.msg import Time
from event_camera_msgs.msg import EventPacket
from geometry_msgs.msg import PoseStamped, TransformStamped
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import serialize_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, Imu
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage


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
    frames = rig.listen(Image, "cam/image_raw")
    rig.start("play", bag, "--topic", "/davis/right/events", ros_args=["-r", "events:=cam/events"])
    rig.until(lambda: packets and infos and frames)
    assert packets[0].header.frame_id == infos[0].header.frame_id == "davis_right"


def test_poses_and_transforms_are_replayed_and_static_ones_reach_a_late_listener(rig, tmp_path):
    def transform(child, t_ns):
        header = Header(stamp=Time(sec=t_ns // 10**9, nanosec=t_ns % 10**9), frame_id="world")
        return TransformStamped(header=header, child_frame_id=child)

    events = moving()
    recorded = [(0, "/tf_static", TFMessage(transforms=[transform("mount", 0)]))]
    for seq, part in enumerate(cut(events)):
        moved = transform("body", t_ns := int(part.t[-1]))
        recorded += [(t_ns, "/dvs/events", mono(part, seq)), (t_ns, "/tf", TFMessage(transforms=[moved]))]
        recorded += [
            (t_ns, "/mocap/pose", PoseStamped(header=moved.header)),
            (t_ns, "/odom", Odometry(header=moved.header)),
        ]
    with (tmp_path / "posed.mcap").open("wb") as file:
        (writer := Writer(file)).start("ros2")
        channels = {}
        for t_ns, topic, message in recorded:
            if topic not in channels:
                type_name = f"{message.__module__.partition('.')[0]}/msg/{type(message).__name__}"
                channels[topic] = writer.register_channel(
                    topic, "cdr", writer.register_schema(type_name, "ros2msg", b"")
                )
            writer.add_message(channels[topic], t_ns, serialize_message(message), t_ns)
        writer.finish()

    poses, odometry, tf = (
        rig.listen(PoseStamped, "mocap/pose"),
        rig.listen(Odometry, "odom"),
        rig.listen(TFMessage, "/tf"),
    )
    clock, static = rig.listen(Clock, "/clock"), []
    player = rig.start("play", tmp_path / "posed.mcap", "--speed", 0.1)
    rig.until(lambda: "waiting for a subscriber" in player.log)
    latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    rig.node.create_subscription(TFMessage, "/tf_static", static.append, latched)
    rig.until(lambda: static)
    assert static[0] == recorded[0][2]
    rig.listen(EventPacket, "dvs/events")
    stamps = [part.t[-1] for part in cut(events)]
    rig.until(lambda: len(poses) == len(odometry) == len(tf) == len(stamps))
    for messages in (poses, odometry, [each.transforms[0] for each in tf]):
        assert [stamp_ns(message) for message in messages] == stamps
    assert clock[0].clock.sec == events.t[0] // 10**9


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
