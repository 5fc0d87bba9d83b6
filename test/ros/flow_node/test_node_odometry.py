"""Calibration, tracks, twist and the flow for PX4, from the real node over DDS."""

import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
from bag_writing import write_mvsec_bag
from rig import EPOCH_NS, MS, SHIFT, SIZE, later, mono, moving, pixels, shows, stamp_ns

# isort: split
from geometry_msgs.msg import TwistWithCovarianceStamped
from mavros_msgs.msg import OpticalFlowRad
from px4_msgs.msg import SensorOpticalFlow
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, Imu, PointCloud, Range
from std_msgs.msg import Bool, Header

from radflow_ros import Events
from radflow_ros.odometry.tracking.tracker import Tracks
from radflow_ros.ros import cdr
from radflow_ros.ros.messages import stamp
from radflow_ros.simulation.rigid import rotation_with_object

FOCAL, CENTRE = 400.0, (79.5, 59.5)
OMEGA = np.array([0.3, -0.5, 0.2])


@pytest.fixture
def calibration(tmp_path):
    path = tmp_path / "calib.txt"
    path.write_text(f"{FOCAL} {FOCAL} {CENTRE[0]} {CENTRE[1]}\n")
    return path


def info(size=SIZE, focal=FOCAL):
    k = [focal, 0.0, (size[0] - 1) / 2, 0.0, focal, (size[1] - 1) / 2, 0.0, 0.0, 1.0]
    return CameraInfo(width=size[0], height=size[1], k=k, distortion_model="plumb_bob", d=[0.0] * 5)


@cache
def turning():
    return rotation_with_object((240, 180), 1.0, OMEGA, seed=1)


def test_a_consumer_that_integrates_the_twist_recovers_the_rotation(rig, tmp_path):
    shot, file = turning(), tmp_path / "calib.txt"
    file.write_text(f"{shot.camera.fx} {shot.camera.fy} {shot.camera.cx} {shot.camera.cy}")
    events = later(shot.clip.events(), EPOCH_NS)
    rig.flow_node(calibration=file)
    twists = rig.outputs("twist", TwistWithCovarianceStamped)
    rig.start("play", write_mvsec_bag(tmp_path / "turning.bag", events, shot.camera.size), "--speed", 0.5)
    rig.until(lambda: twists and stamp_ns(twists[-1]) == events.t[-1])

    times = (np.array([stamp_ns(twist) for twist in twists]) - EPOCH_NS) / 1e9
    rates = np.array([[getattr(twist.twist.twist.angular, axis) for axis in "xyz"] for twist in twists])
    turned = np.eye(3)
    for seconds, rate in zip(np.diff(times), (rates[1:] + rates[:-1]) / 2, strict=True):
        turned = turned @ cv2.Rodrigues(rate * seconds)[0]
    true = OMEGA * (times[-1] - times[0])
    assert times[-1] - times[0] > 0.7
    assert np.linalg.norm(cv2.Rodrigues(turned)[0].ravel() - true) < 0.03 * np.linalg.norm(true)
    variances = np.diag(twists[-1].twist.covariance.reshape(6, 6))
    assert (variances[:3] >= 1e6).all()
    assert ((variances[3:] > 0) & (variances[3:] < 0.1)).all()


def test_tracks_last_follow_the_motion_and_restart_with_time(rig, calibration):
    camera = rig.camera()
    node = rig.flow_node(calibration=calibration, time_offset=0.25, tracks_rate=25)
    frames, restarts, flows = rig.outputs("tracks", PointCloud), rig.outputs("restart", Bool), rig.outputs()
    rig.stream(rig.connected(camera), flows, moving(seconds=0.5))
    rig.until(lambda: len(frames) >= 11)
    assert not restarts
    assert {stamp_ns(frame) - 250 * MS for frame in frames} < {stamp_ns(flow) for flow in flows}
    assert np.diff([stamp_ns(frame) for frame in frames]).mean() == pytest.approx(40 * MS, rel=0.1)

    before, after = (np.array([channel.values for channel in frame.channels]).T for frame in frames[8:11:2])
    shared, first, second = np.intersect1d(before[:, 0], after[:, 0], return_indices=True)
    seconds = (stamp_ns(frames[10]) - stamp_ns(frames[8])) / 1e9
    assert len(shared) > 20
    assert np.median(after[second, 2:4] - before[first, 2:4], axis=0) == pytest.approx(
        np.multiply(SHIFT, seconds), abs=0.5
    )
    assert np.median(after[:, 4:6], axis=0) == pytest.approx(np.divide(SHIFT, FOCAL), abs=0.03)
    points = np.array([[point.x, point.y, point.z] for point in frames[10].points])
    assert points == pytest.approx(np.column_stack([(after[:, 2:4] - CENTRE) / FOCAL, np.ones(len(after))]), abs=1e-5)

    rig.stream(camera, flows, moving())
    rig.until(lambda: restarts)
    assert [restart.data for restart in restarts] == [True]
    assert node.log.count("the events' time jumped") == 1


def test_a_silent_stop_gives_a_twist_at_rest_and_no_restart_but_a_jump_does(rig, calibration):
    camera, events = rig.camera(), moving(shift=(60, -40), seconds=0.6)
    rig.flow_node(calibration=calibration)
    frames, restarts, flows = rig.outputs("tracks", PointCloud), rig.outputs("restart", Bool), rig.outputs()
    twists = rig.outputs("twist", TwistWithCovarianceStamped)
    first, second = (events[part] for part in (events.t < EPOCH_NS + 300 * MS, events.t >= EPOCH_NS + 280 * MS))
    rig.stream(rig.connected(camera), flows, first)

    def has_rested():
        camera.publish(mono(Events.empty()))
        return twists and stamp_ns(twists[-1]) > EPOCH_NS + 1300 * MS

    rig.until(has_rested)
    rate, ids = twists[-1].twist.twist.angular, set(frames[-1].channels[0].values)
    assert (rate.x, rate.y, rate.z) == (0, 0, 0)
    assert twists[-1].twist.covariance[-1] < 0.02**2

    rig.stream(camera, flows, later(second, 1200 * MS))
    rig.until(lambda: stamp_ns(frames[-1]) > EPOCH_NS + 1700 * MS)
    assert not restarts
    assert len(ids & set(frames[-1].channels[0].values)) > len(ids) / 2 > 5

    rig.stream(camera, flows, later(events, 60_000 * MS))
    rig.until(lambda: restarts)


@pytest.mark.parametrize(
    ("layout", "row"),
    [("vins-mono", [7, 1, 2, 5, 6]), ("esvio", [14, 1, 2, 5, 6]), ("vins-fusion", [7, 0, 1, 2, 5, 6, 0, 0, 0])],
)
def test_each_estimator_finds_its_channels_by_position(layout, row):
    tracks = Tracks(0, False, np.array([7]), *np.arange(1.0, 7).reshape(3, 1, 2))
    message = deserialize_message(cdr.tracks(tracks, layout, 0, ""), PointCloud)
    assert [channel.values[0] for channel in message.channels] == row
    assert [(point.x, point.y, point.z) for point in message.points] == [(3, 4, 1)]


def test_camera_info_is_asked_for_once_refused_for_another_size_and_scaled_with_the_images(rig):
    camera, infos_in = rig.camera(), rig.node.create_publisher(CameraInfo, "camera_info", 10)
    node = rig.flow_node(output_scale=0.5)
    twists, infos = rig.outputs("twist", TwistWithCovarianceStamped), rig.outputs("camera_info", CameraInfo)
    previews, flows = rig.outputs("preview"), rig.outputs()
    rig.connected(camera)
    rig.until(infos_in.get_subscription_count)

    def stream_with(message):
        infos_in.publish(message)
        rig.status()
        rig.stream(camera, flows, moving())
        rig.until(lambda: all(each and each[-1].header == flows[-1].header for each in (infos, previews)))

    stream_with(CameraInfo(width=SIZE[0], height=SIZE[1]))
    assert shows(flows[-1], np.divide(SHIFT, 2))
    assert (
        pixels(flows[-1]).shape[:2] == pixels(previews[-1]).shape[:2] == (infos[-1].height, infos[-1].width) == (60, 80)
    )
    assert not infos[-1].k.any()
    assert node.log.count("radflow/twist cannot work without a calibration") == 1

    stream_with(info(focal=float(SIZE[0])))  # what dv-ros2 makes up
    assert "in place of the driver's made-up one" in node.log
    assert not twists
    assert not infos[-1].k.any()

    stream_with(info((346, 260)))
    assert node.log.count("the calibration is for a sensor of 346x260, but the events come from one of 160x120") == 1
    assert not twists
    assert not infos[-1].k.any()

    stream_with(info())
    assert infos[-1].k.tolist() == [200, 0, 39.5, 0, 200, 29.5, 0, 0, 1]
    rig.until(lambda: twists)
    rig.status(lambda status, values: "calibration" not in status.message)


def test_a_range_gives_the_twist_its_scale(rig, calibration):
    camera, ranges = rig.camera(), rig.node.create_publisher(Range, "radflow/range", 10)
    rig.flow_node(calibration=calibration)
    twists = rig.outputs("twist", TwistWithCovarianceStamped)
    rig.connected(camera)
    rig.until(ranges.get_subscription_count)
    flows = rig.outputs()

    def linear_variance(metres):
        def pack(part):
            ranges.publish(Range(min_range=0.1, max_range=8.0, range=metres))
            return mono(part)

        rig.stream(camera, flows, moving(), pack)
        rig.until(lambda: twists and twists[-1].header == flows[-1].header)
        return twists[-1].twist.covariance[0]

    assert linear_variance(9.0) >= 1e6
    assert linear_variance(2.0) < 10
    twist = twists[-1].twist.twist  # A shift may be either, but together they must explain it.
    explained = -twist.linear.x / 2 - twist.angular.y, -twist.linear.y / 2 + twist.angular.x
    assert explained == pytest.approx(np.divide(SHIFT, FOCAL), abs=0.03)


def test_px4_gets_sums_without_overlap_and_hears_of_a_hover(rig, calibration):
    camera, shift = rig.camera(), (60, -40)
    rig.flow_node(calibration=calibration)
    direct, mavros = rig.outputs("px4_flow", SensorOpticalFlow), rig.outputs("mavros_flow", OpticalFlowRad)
    flows, events = rig.outputs(), moving(shift=shift, seconds=0.6)
    rig.stream(rig.connected(camera), flows, events)
    end_us = stamp_ns(flows[-1]) // 1000

    def hovered():
        camera.publish(mono(Events.empty()))
        return len(mavros) >= len(direct) > 0 and direct[-1].timestamp > end_us + 600_000

    rig.until(hovered)
    stamps, spans = np.array([[each.timestamp_sample, each.integration_timespan_us] for each in direct]).T
    assert np.array_equal(np.diff(stamps), spans[1:])
    good = [each for each in direct if each.quality > 100]
    seconds = sum(each.integration_timespan_us for each in good) / 1e6
    assert seconds > 0.3
    assert sum(each.pixel_flow for each in good) == pytest.approx(np.multiply(shift, seconds / FOCAL), rel=0.05)
    assert (direct[-1].quality, direct[-1].pixel_flow.tolist()) == (50, [0, 0])
    assert np.isnan(direct[-1].delta_angle).all()
    assert not direct[-1].delta_angle_available
    assert not direct[-1].distance_available
    for px4, ros in zip(direct, mavros, strict=False):
        assert [ros.integrated_x, -ros.integrated_y] == px4.pixel_flow.tolist()
        assert (ros.integration_time_us, ros.quality, ros.distance) == (px4.integration_timespan_us, px4.quality, -1)


def test_px4_gets_the_cameras_gyro_in_its_own_axes(rig, tmp_path):
    file = tmp_path / "camchain-imucam.yaml"
    file.write_text(f"""cam0:
      intrinsics: [{FOCAL}, {FOCAL}, {CENTRE[0]}, {CENTRE[1]}]
      distortion_model: radtan
      distortion_coeffs: [0, 0, 0, 0]
      resolution: {list(SIZE)}
      T_cam_imu: [[-1, 0, 0, 0], [0, 1, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]]
      timeshift_cam_imu: 2.0""")
    camera, imu = rig.camera("davis/events"), rig.camera("davis/imu", Imu)
    rig.flow_node(calibration=file)
    direct, mavros = rig.outputs("px4_flow", SensorOpticalFlow), rig.outputs("mavros_flow", OpticalFlowRad)
    flows = rig.outputs()
    rig.stream(rig.connected(camera), flows, later(moving(), -300 * MS))
    rig.until(imu.get_subscription_count)
    assert not any(each.delta_angle_available for each in direct)

    # The camera turns just as the image shows, and about its axis too.
    optical = SHIFT[1] / FOCAL, -SHIFT[0] / FOCAL, 0.5
    for t_ns in range(EPOCH_NS + 1950 * MS, EPOCH_NS + 2350 * MS, 5 * MS):
        message = Imu(header=Header(stamp=stamp(t_ns)))
        rate = message.angular_velocity
        rate.x, rate.y, rate.z = -optical[0], optical[1], -optical[2]
        imu.publish(message)
    rig.status()
    rig.stream(camera, flows, moving())
    rig.until(lambda: stamp_ns(mavros[-1]) // 1000 == direct[-1].timestamp == stamp_ns(flows[-1]) // 1000)
    px4, ros = direct[-1], mavros[-1]
    assert px4.delta_angle_available
    assert px4.delta_angle[:2] == pytest.approx(px4.pixel_flow, rel=0.1)
    assert px4.delta_angle[2] == pytest.approx(0.5 * px4.integration_timespan_us / 1e6, rel=0.001)
    assert [ros.integrated_xgyro, -ros.integrated_ygyro, -ros.integrated_zgyro] == px4.delta_angle.tolist()


def test_the_example_consumer_reads_the_flow(rig):
    camera, example = rig.camera(), Path(__file__).parents[3] / "examples/flow_consumer.py"
    rig.flow_node()
    consumer = rig.run([sys.executable, example, "--ros-args", "-r", f"__ns:={rig.namespace}"])
    rig.until(lambda: rig.node.count_subscribers(f"{rig.namespace}/radflow/flow"))
    rig.stream(rig.connected(camera), rig.outputs(), moving())
    rig.until(lambda: "px/s" in consumer.log)
    assert consumer.stop() == 0
    right, _, _, down, *_ = consumer.log.splitlines()[-1].partition("]: ")[2].split()
    assert float(right) > 0 > float(down)
