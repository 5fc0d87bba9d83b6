"""The files of examples/, read as their programs read them."""

from pathlib import Path

import cv2
import yaml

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
