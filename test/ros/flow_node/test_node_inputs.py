"""Finding the camera, and taking what each driver sends."""

import cv2
import numpy as np
import pytest
import wire_formats
from rig import EPOCH_NS, MS, SIZE, cut, later, mono, moving, pixels, shows, stamp_ns

# isort: split
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus
from dvs_msgs.msg import Event, EventArray
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_msgs.msg import String


def event_array(events):
    items = [
        Event(x=x, y=y, ts=Time(sec=t // 10**9, nanosec=t % 10**9), polarity=bool(p))
        for t, x, y, p in wire_formats.rows(events)
    ]
    return EventArray(width=SIZE[0], height=SIZE[1], events=items)


def test_the_left_of_a_dvs_msgs_stereo_pair_is_found(rig):
    right, left = (rig.camera(f"davis/{side}/events", EventArray) for side in ("right", "left"))
    outside = rig.camera("/elsewhere/events", EventArray)
    node = rig.flow_node()
    flows = rig.outputs()
    rig.stream(rig.connected(left), flows, moving(seconds=0.16), event_array)
    assert shows(flows[-1])
    assert flows[-1].header.frame_id == f"{rig.namespace[1:]}/event_camera_optical_frame"  # They name none.
    assert right.get_subscription_count() == outside.get_subscription_count() == 0
    assert f"listening to {rig.namespace}/davis/left/events (dvs_msgs/msg/EventArray)" in node.log

    rig.node.destroy_publisher(left)  # Another driver takes over, with another topic and type.
    rig.node.destroy_publisher(right)
    rig.stream(rig.connected(rig.camera("event_camera/events")), flows, moving(shift=(0, 200)))
    assert shows(flows[-1], (0, 200))


def test_every_encoding_gives_the_flow_stamped_at_the_newest_event(rig):
    rig.flow_node("-r", "events:=camera/events")
    flows, camera = rig.outputs(), rig.connected(rig.camera("camera/events"))
    for index, encoding in enumerate(["libcaer_cmp", "libcaer", "mono", "evt3", "evt21"]):
        shift = [(150, 0), (0, 150), (-150, 0), (0, -150), (150, 0)][index]
        events = later(moving(shift=shift, seconds=0.2), index * 1000 * MS)

        def pack(part, encoding=encoding):
            first_ns, encode = int(part.t[0]), getattr(wire_formats, encoding)
            if encoding.startswith("evt"):  # The sensor's clock has an origin of its own.
                data, first_ns, stamp = encode(wire_formats.rows(later(part, -EPOCH_NS))), 0, first_ns
            else:
                data, stamp = encode(wire_formats.rows(part), first_ns), first_ns + 11 * MS
            return wire_formats.packet(encoding, data, size=SIZE, stamp_ns=stamp, base=first_ns)

        results = rig.stream(camera, flows, events, pack)
        assert shows(results[-1], shift), encoding
        assert abs(stamp_ns(results[-1]) - cut(events)[-2].t[-1]) < MS, encoding
        assert results[-1].header.frame_id == "camera"


def test_carlas_point_cloud_is_found_and_a_lidar_is_not_taken_for_it(rig):
    lidar, camera = (rig.camera(topic, PointCloud2) for topic in ("carla/lidar", "carla/dvs/events"))
    info = rig.camera("carla/dvs/camera_info", CameraInfo)
    rig.flow_node()
    flows = rig.outputs()
    rig.connected(camera)
    rig.until(info.get_subscription_count)
    info.publish(CameraInfo(width=SIZE[0], height=SIZE[1]))
    rig.status()
    rig.stream(camera, flows, moving(seconds=0.16), lambda part: wire_formats.point_cloud(wire_formats.rows(part)))
    assert shows(flows[-1])
    assert not lidar.get_subscription_count()


def test_several_cameras_are_listed_and_none_is_taken(rig):
    front, rear = rig.camera("front/events"), rig.camera("rear/events")
    node = rig.flow_node()
    status, _ = rig.status(lambda status, values: status.level == DiagnosticStatus.ERROR)
    assert all(word in status.message for word in ("front/events", "rear/events", "events:=TOPIC"))
    assert front.get_subscription_count() == rear.get_subscription_count() == 0
    assert node.log.count("several event topics") == 1

    rig.node.destroy_publisher(rear)
    rig.connected(front)


def test_silence_is_explained_and_a_given_topic_is_kept_to(rig):
    camera = rig.camera("real/events")
    rig.node.create_publisher(String, "events", 1)
    node = rig.flow_node("-r", "events:=events")
    status, _ = rig.status(lambda status, values: status.level == DiagnosticStatus.WARN)
    assert f"{rig.namespace}/real/events (event_camera_msgs/msg/EventPacket, best_effort, volatile)" in status.message
    assert f"{rig.namespace}/events (std_msgs/msg/String, reliable, volatile)" in status.message
    assert status.message in node.log
    assert camera.get_subscription_count() == 0


def test_a_far_clock_is_kept_and_reported_and_the_end_of_the_events_blames_no_driver(rig):
    camera, node = rig.camera(), rig.flow_node()
    flows, events = rig.outputs(), moving(seconds=0.16)

    def an_hour_behind(part):
        packet = mono(part)
        packet.header.stamp.sec, packet.header.stamp.nanosec = divmod(int(part.t[0]) + 3600 * 10**9, 10**9)
        return packet

    rig.stream(rig.connected(camera), flows, events, an_hour_behind)
    assert stamp_ns(flows[-1]) == cut(events)[-2].t[-1]
    status, _ = rig.status(lambda status, values: "3600 s behind the header stamps" in status.message)
    assert status.level == DiagnosticStatus.WARN
    rig.node.destroy_publisher(camera)
    rig.until(lambda: "their publisher has ended" in node.log)
    assert node.stop() == 0
    assert node.log.count("`stamp: host`") == 1
    assert f"gave {len(flows)} estimates; left out: " in node.log.splitlines()[-1]
    assert "start the" not in node.log


def test_the_preview_lies_on_grey_frames_and_has_a_compressed_twin(rig):
    camera, frames = rig.camera("dvs/events"), rig.camera("dvs/image_raw", Image)
    rig.flow_node()
    flows = rig.outputs()
    rig.connected(camera)
    rig.status()
    assert not frames.get_subscription_count()
    previews, twins = rig.outputs("preview"), rig.outputs("preview/compressed", CompressedImage)
    rig.until(frames.get_subscription_count)

    ramp = bytes(range(SIZE[0])) * SIZE[1]
    frame = Image(width=SIZE[0], height=SIZE[1], encoding="mono8", step=SIZE[0], data=ramp)
    frame.header.stamp.sec = EPOCH_NS // 10**9
    frames.publish(frame)
    rig.status()
    rig.stream(camera, flows, moving()[moving().x < 80])
    rig.until(lambda: all(each and each[-1].header == flows[-1].header for each in (previews, twins)))
    fresh, stale = (pixels(previews[index])[: SIZE[1], 120:] for index in (2, -1))
    assert fresh.mean() > stale.mean() + 30
    twin = cv2.imdecode(np.array(twins[-1].data), cv2.IMREAD_COLOR)
    assert np.abs(twin.astype(int) - pixels(previews[-1])).mean() < 12
    assert len(twins[-1].data) < len(previews[-1].data) / 5


def test_a_missing_message_package_is_named(rig):
    rig.camera("dvs/events", EventArray)
    node = rig.flow_node(prelude="import sys; sys.modules['dvs_msgs'] = None")
    status, _ = rig.status(lambda status, values: status.level == DiagnosticStatus.ERROR)
    assert "needs the package dvs_msgs" in status.message
    assert node.log.count("needs the package dvs_msgs") == 1


@pytest.mark.parametrize("source", ["parameters", "camera_info"])
def test_a_driver_that_states_no_size(rig, source):
    camera, info = rig.camera("dvs/events"), rig.node.create_publisher(CameraInfo, "dvs/camera_info", 1)
    parameters = {"width": SIZE[0], "height": SIZE[1]} if source == "parameters" else {}
    node = rig.flow_node(frame_id="optical", **parameters)
    flows = rig.outputs()
    rig.connected(camera)
    if source == "camera_info":
        sending = rig.node.create_timer(0.05, lambda: camera.publish(mono(moving()[:0], size=(0, 0))))
        status, _ = rig.status(lambda status, values: status.level == DiagnosticStatus.ERROR)
        assert "width and height" in status.message
        info.publish(CameraInfo(width=SIZE[0], height=SIZE[1]))
        rig.status(lambda status, values: values["size"] == "160x120")
        sending.cancel()
        assert node.log.count("[ERROR]") == 1
    rig.stream(camera, flows, moving(), lambda part: mono(part, size=(0, 0)))
    assert shows(flows[-1])
    assert flows[-1].header.frame_id == "optical"
