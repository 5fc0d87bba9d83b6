"""The odometry node as a real process, over real DDS."""

import shutil

import numpy as np
import pytest
from rig import stamp_ns
from rooms import room

pytest.importorskip("gtsam", reason="the odometry extra is not installed")

from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import Imu
from tf2_msgs.msg import TFMessage

from radflow_ros.evaluation.protocols.odometry import evaluate_odometry
from radflow_ros.ros.messages import stamp

S = 10**9


def odometry_node(rig, calibration):
    return rig.start("odometry_node", ros_args=["-p", f"calibration:={calibration}"])


def last_run(poses):
    """Those since the last restart."""
    steps = np.diff([stamp_ns(pose) for pose in poses], prepend=0)
    return poses[np.flatnonzero(np.abs(steps) > S // 10)[-1] :] if poses else []


def error(poses, bag, folder):
    rows = []
    for pose in poses:
        p, q = pose.pose.pose.position, pose.pose.pose.orientation
        rows.append([stamp_ns(pose) / S, p.x, p.y, p.z, q.x, q.y, q.z, q.w])
    np.savetxt(folder / "poses.txt", rows)
    return evaluate_odometry(folder / "poses.txt", bag).figures["ate"]


def test_a_looping_bag_gives_poses_a_path_and_tf_and_a_logged_restart(rig, tmp_path):
    bag, calibration = room()
    poses, paths = rig.listen(Odometry, "radflow_odometry/odometry"), rig.listen(Path, "radflow_odometry/path")
    transforms = rig.listen(TFMessage, "/tf")
    node = odometry_node(rig, calibration)
    rig.flow_node()  # Its calibration is the bag's camera_info.
    rig.until(lambda: "ready" in node.log)
    rig.start("play", bag, "--loop", "--speed", "0.7")
    run = rig.until(lambda: len(run := last_run(poses)) > 250 and run)

    assert error(run, bag, tmp_path) < 0.04
    assert set(np.diff([stamp_ns(pose) for pose in run])) == {S // 200}
    assert (run[0].header.frame_id, run[0].child_frame_id) == ("odom", "event_camera_imu")
    for covariance in (run[-1].pose.covariance, run[-1].twist.covariance):
        variances = np.linalg.eigvalsh(np.reshape(covariance, (6, 6)))
        assert variances.min() > 0 and variances.max() < 0.1
    by_stamp = {stamp_ns(pose): pose.pose.pose for pose in run}
    moved = next(each.transforms[0] for each in reversed(transforms) if stamp_ns(each.transforms[0]) in by_stamp)
    pose = by_stamp[stamp_ns(moved)]
    assert (moved.transform.translation.y, moved.transform.rotation) == (pose.position.y, pose.orientation)
    step = next(step for step in reversed(paths[-1].poses) if stamp_ns(step) in by_stamp)
    assert step.pose == by_stamp[stamp_ns(step)]
    rig.until(lambda: "time went back" in node.log)
    assert node.stop() == 0


def test_a_missing_imu_is_named_and_a_best_effort_one_is_found(rig):
    poses = rig.listen(Odometry, "radflow_odometry/odometry")
    node = odometry_node(rig, room()[1])
    rig.until(lambda: "no pose: there is no IMU" in node.log)
    imu = rig.camera("event_camera/imu", Imu)
    rig.until(lambda: imu.get_subscription_count() and "(best effort)" in node.log)
    message, times = Imu(), iter(range(S, 1000 * S, S // 1000))
    message.linear_acceleration.y = -9.81

    def lies_still():
        for _ in range(10):
            message.header.stamp = stamp(next(times))
            imu.publish(message)
        return len(poses) > 20

    rig.until(lies_still)
    assert min(np.diff([stamp_ns(pose) for pose in poses])) == S // 250
    position = poses[-1].pose.pose.position
    assert np.abs([position.x, position.y, position.z]).max() < 1e-3


def test_a_calibration_without_the_imu_ends_it_with_one_line(rig, tmp_path):
    (tmp_path / "calib.txt").write_text("200 200 120 90")
    node = odometry_node(rig, tmp_path / "calib.txt")
    assert rig.ended(node) == 1
    (line,) = node.log.splitlines()
    assert "T_cam_imu" in line


@pytest.mark.skipif(not shutil.which("ros2"), reason="ros2 is not on the PATH")
def test_the_launch_file_plays_a_bag_through_both_nodes(rig, tmp_path):
    bag, calibration = room()
    command = ["ros2", "launch", "--noninteractive", "radflow_ros", "odometry.launch.py", f"namespace:={rig.namespace}"]
    refused = rig.run(command)
    assert rig.ended(refused) != 0 and "T_cam_imu" in refused.log

    poses = rig.listen(Odometry, "radflow_odometry/odometry")
    given = (
        f"bag:={bag}",
        f"calibration:={calibration}",
        "loop:=true",
        "speed:=0.7",
        "odom_frame:=1",
        "publish_tf:=false",
        "max_rate:=200",
    )
    process = rig.run([*command, *given])
    run = rig.until(lambda: len(run := last_run(poses)) > 250 and run)
    assert error(run, bag, tmp_path) < 0.04
    assert run[0].header.frame_id == "1"
    assert process.stop() == 0
