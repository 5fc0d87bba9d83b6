"""From `radflow simulate` through `radflow odometry` to a score."""

import sys

import cv2
import numpy as np
import pytest
import yaml
from rooms import SECONDS, room
from rosbags.highlevel import AnyReader

from radflow_ros.cli.main import main
from radflow_ros.evaluation.protocols.odometry import evaluate_odometry
from radflow_ros.io.readers.formats import open_events
from radflow_ros.odometry.calibration import load_calibration
from radflow_ros.odometry.recorded import choose_imu, recorded_camera

gtsam = pytest.importorskip("gtsam", reason="the odometry extra is not installed")


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    (line,) = capsys.readouterr().err.splitlines()
    assert ended.value.code == 1
    return line


@pytest.mark.parametrize(("options", "first_pose", "metres"), [([], 1.0, 0.02), (["--live"], 2.0, 0.04)])
def test_a_bag_gives_poses_near_the_truth_and_a_plot(tmp_path, options, first_pose, metres):
    bag, calibration = room()
    poses = tmp_path / "poses.txt"
    main(["odometry", str(bag), "--calibration", str(calibration), "-o", str(poses), *options])
    figures = evaluate_odometry(poses, bag).figures
    assert figures["ate"] < metres
    assert figures["path"] > 0.5
    assert figures["first_pose"] < first_pose
    np.testing.assert_allclose(np.diff(np.loadtxt(poses)[:, 0]), 0.005, atol=1e-6)
    assert cv2.imread(str(tmp_path / "poses.png")).std() > 10


def test_the_bags_imu_integrates_to_its_true_poses():
    bag, _ = room()
    with AnyReader([bag]) as reader:
        topics = {connection.topic: connection.msgtype for connection in reader.connections}
        messages = {topic: [] for topic in topics}
        for connection, _, data in reader.messages():
            if connection.topic != "/davis/left/events" or not messages[connection.topic]:
                messages[connection.topic].append(reader.deserialize(data, connection.msgtype))
    assert topics["/davis/left/events"] == "dvs_msgs/msg/EventArray"
    packet = messages["/davis/left/events"][0]
    assert (packet.width, packet.height) == (200, 150) and packet.events[-1].ts == packet.header.stamp
    assert len(messages["/davis/left/imu"]) == SECONDS * 200 + 1

    def xyz(vector):
        return np.array([vector.x, vector.y, vector.z])

    poses = [
        gtsam.Pose3(
            gtsam.Rot3.Quaternion(each.pose.orientation.w, *xyz(each.pose.orientation)), xyz(each.pose.position)
        )
        for each in messages["/davis/left/pose"]
    ]
    motion = gtsam.PreintegratedImuMeasurements(gtsam.PreintegrationParams.MakeSharedU(9.81))
    for sample in messages["/davis/left/imu"][1:61]:
        motion.integrateMeasurement(xyz(sample.linear_acceleration), xyz(sample.angular_velocity), 0.005)
    start = gtsam.NavState(poses[1], (poses[2].translation() - poses[0].translation()) / 0.01)
    error = motion.predict(start, gtsam.imuBias.ConstantBias()).pose().logmap(poses[61])
    assert np.abs(error).max() < 0.015  # what the biases add in 0.3 s


def test_the_bags_camera_info_is_its_calibration():
    bag, calibration = room()
    with open_events(bag) as recording:
        assert recorded_camera(recording) == load_calibration(calibration, recording.size)


def test_what_is_missing_is_named_and_an_earlier_result_stays(tmp_path, capsys, monkeypatch):
    bag, calibration = room()
    poses, no_mount = tmp_path / "poses.txt", tmp_path / "camchain.yaml"
    poses.write_text("earlier")
    content = yaml.safe_load(calibration.read_text())
    del content["cam0"]["T_cam_imu"]
    no_mount.write_text(yaml.safe_dump(content))
    no_imu = tmp_path / "events.h5"
    main(["simulate", "-o", str(no_imu), "--size", "200x150", "--seconds", "0.01", "--shift", "100", "0"])
    usual = "odometry", "-o", poses, "--calibration", calibration
    capsys.readouterr()

    assert "T_cam_imu" in refusal(capsys, "odometry", bag, "-o", poses)
    assert "T_cam_imu" in refusal(capsys, "odometry", bag, "-o", poses, "--calibration", no_mount)
    assert "has no IMU" in refusal(capsys, *usual, no_imu)
    assert "one of /davis/left/imu" in refusal(capsys, *usual, bag, "--imu", "/imu0")
    assert "gave no pose: " in refusal(capsys, *usual, bag, "--duration", "0.3")
    for name in [
        name for name in sys.modules if name.startswith(("radflow_ros.odometry.vio.", "radflow_ros.cli.odom"))
    ]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "gtsam", None)
    assert "gtsam is missing" in refusal(capsys, *usual, bag)
    assert poses.read_text() == "earlier"
    assert sorted(tmp_path.iterdir()) == [no_mount, no_imu, poses]


def test_simulate_keeps_a_calibration_that_is_not_its_own(tmp_path, capsys):
    (tmp_path / "lab-camchain-imucam.yaml").write_text("cam0: mine")
    assert "would overwrite" in refusal(capsys, "simulate", "-o", tmp_path / "lab.bag", "--seconds", "0.1")
    assert "must end in .bag" in refusal(capsys, "simulate", "-o", tmp_path / "lab.h5", "--room", "fast")


@pytest.mark.parametrize(
    ("topics", "events", "chosen"),
    [
        (["/davis/left/imu", "/davis/right/imu", "/visensor/imu"], "/davis/right/events", "/davis/right/imu"),
        (["/davis/left/imu", "/davis/right/imu"], "/playback/davis/right/events", "/davis/right/imu"),
        (["/davis/left/imu", "/davis/right/imu"], "", "/davis/left/imu"),
        (["/imu/data"], "/prophesee/left/events", "/imu/data"),
        (["/imu", "/mavros/imu/data"], "/events", "/imu"),
    ],
)
def test_the_imu_beside_the_events_is_chosen(topics, events, chosen):
    assert choose_imu(topics, events, "--imu") == chosen
