"""Scoring a trajectory, on errors that are known."""

import cv2
import numpy as np
import pytest

from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.protocols.odometry import evaluate_odometry
from radflow_ros.io.readers.poses import read_poses

EPOCH = 1.5e9
HEADER = "timestamp tx ty tz qx qy qz qw"


def circle(seconds, radius=2.0):
    """Once round in ten seconds, facing outwards."""
    angle, zeros = seconds * np.pi / 5, np.zeros_like(seconds)
    position = radius * np.cos(angle), radius * np.sin(angle), zeros
    return np.column_stack([EPOCH + seconds, *position, zeros, zeros, np.sin(angle / 2), np.cos(angle / 2)])


def saved(path, rows):
    np.savetxt(path, rows, "%.6f")
    return path


@pytest.fixture
def truth(tmp_path):
    return saved(tmp_path / "truth.txt", circle(np.arange(-1, 11, 0.01)))


@pytest.mark.parametrize("seed", range(3))
def test_a_rigid_motion_is_forgiven_and_a_wrong_scale_is_not(tmp_path, truth, seed):
    rng = np.random.default_rng(seed)
    rows = circle(np.arange(0.003, 10, 0.02), radius=2.1)
    rows[:, 1:4] = rows[:, 1:4] @ cv2.Rodrigues(rng.normal(size=3))[0] + rng.normal(size=3)
    figures = evaluate_odometry(saved(tmp_path / "a $\\b$.txt", rows), truth, plot=tmp_path / "plot.png").figures
    expected = {"ate": 0.1, "worst": 0.1, "path": 4 * np.pi, "ate_percent": 2.5 / np.pi, "scale": 1.05, "first_pose": 1}
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=0.005)
    assert figures["coverage"] == pytest.approx(10 / 12, abs=0.01)
    assert (tmp_path / "plot.png").stat().st_size > 1000


def test_a_gap_in_the_truth_is_not_scored(tmp_path):
    rows = circle(np.arange(0, 10, 0.01))
    truth = saved(tmp_path / "truth.txt", np.delete(rows, slice(300, 600), axis=0))
    figures = evaluate_odometry(saved(tmp_path / "poses.txt", rows), truth).figures
    assert figures["poses"] == 700
    assert figures["ate"] < 1e-6


def test_with_a_calibration_the_truth_is_the_cameras(tmp_path, truth):
    calibration = tmp_path / "camchain.yaml"  # The camera is 0.5 m along the IMU's x.
    calibration.write_text("cam0:\n  T_cam_imu: [[0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, -0.5], [0, 0, 0, 1]]")
    poses = saved(tmp_path / "poses.txt", circle(np.arange(0, 10, 0.02), radius=1.5))
    assert evaluate_odometry(poses, truth, calibration=str(calibration)).figures["ate"] < 1e-4


def test_another_clock_is_refused(tmp_path, truth):
    rows = circle(np.arange(0, 10, 0.02))
    rows[:, 0] -= EPOCH
    with pytest.raises(RadflowError, match="on one clock"):
        evaluate_odometry(saved(tmp_path / "poses.txt", rows), truth)


@pytest.mark.parametrize(
    "as_saved",
    [
        lambda text: f"# {HEADER}\n\n{text}\n\n",
        lambda text: "\ufeff" + f"{HEADER.upper()}\n{text},,,,,,,\n".replace(" ", ",").replace("\n", "\r\n"),
        lambda text: "Flight 3\n" + f"{HEADER}\n{text}".replace(" ", ";").replace(".", ","),
        lambda text: text.replace(" ", "\t"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_poses(tmp_path, truth, as_saved):
    (tmp_path / "saved.csv").write_bytes(as_saved(truth.read_text()).encode())
    for found, expected in zip(read_poses(tmp_path / "saved.csv"), read_poses(truth), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no pose"),
        ("1 0 0 0 0 0 0 1\n2 0 0 0 0 0 1\n", "line 2"),
        ("1 0 0 0 0 0 0 1 9\n", "line 1"),
        ("n/a 0 0 0 0 0 0 1\n2 0 0 0 0 0 0 1\n", "line 1"),
        ("2 0 0 0 0 0 0 1\n1 0 0 0 0 0 0 1\n", "time goes back"),
        ("1 0 0 0 1 5 5 5\n", "unit quaternion"),
        ("t x y z qw qx qy qz\n1 0 0 0 1 0 0 0\n", "must be in the order"),
    ],
)
def test_a_file_that_is_not_tum_is_refused(tmp_path, text, cause):
    (tmp_path / "poses.txt").write_text(text)
    with pytest.raises(RadflowError, match=cause):
        read_poses(tmp_path / "poses.txt")
