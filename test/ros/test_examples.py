"""The files of examples/, read as their programs read them."""

import re
from pathlib import Path

import cv2
import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from radflow_ros.odometry.calibration import load_calibration
from radflow_ros.odometry.px4 import HOVER_QUALITY
from radflow_ros.settings import default_frame_id

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_opencv_reads_the_vins_files_as_vins_does():
    settings = cv2.FileStorage(str(EXAMPLES / "vins_fusion.yaml"), cv2.FILE_STORAGE_READ)
    camera = cv2.FileStorage(str(EXAMPLES / settings.getNode("cam0_calib").string()), cv2.FILE_STORAGE_READ)
    assert settings.getNode("body_T_cam0").mat().shape == (4, 4)
    assert (settings.getNode("num_of_cam").real(), settings.getNode("estimate_td").real()) == (1, 1)
    assert camera.getNode("projection_parameters").getNode("fx").real() > 0


def test_robot_localization_fuses_angular_velocity_alone():
    parameters = yaml.safe_load((EXAMPLES / "robot_localization.yaml").read_text())["ekf_filter_node"][
        "ros__parameters"
    ]
    assert parameters["twist0_config"] == [False] * 9 + [True] * 3 + [False] * 3


def test_the_suggested_transform_leads_to_our_optical_frame():
    options = dict(re.findall(r"--([\w-]+) (\S+)", (EXAMPLES / "robot_localization.yaml").read_text()))
    assert options["child-frame-id"] == default_frame_id("/")
    right, down, ahead = Rotation.from_euler("xyz", [float(options["roll"]), 0, float(options["yaw"])]).apply(np.eye(3))
    assert np.allclose([right, down, ahead], [[0, -1, 0], [0, 0, -1], [1, 0, 0]], atol=1e-4)


def test_px4_takes_our_hover_and_needs_no_gyro_from_us():
    values = dict(re.findall(r"^param set (\w+) (\d+)$", (EXAMPLES / "px4.txt").read_text(), re.M))
    assert 0 < int(values["EKF2_OF_QMIN"]) <= HOVER_QUALITY
    assert values["EKF2_OF_GYR_SRC"] == "1"


def test_we_read_the_vins_camera_too():
    assert load_calibration(EXAMPLES / "vins_camera.yaml", (346, 260)).fx == 226
