"""A simulated sequence as MVSEC ships one: a bag, and Kalibr's calibration beside it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import yaml
from scipy.spatial.transform import Rotation

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S, Events
from radflow_ros.io.writers.atomic import replacing
from radflow_ros.io.writers.mvsec_bag import FOLDER, MvsecBag
from radflow_ros.odometry.camera import Camera
from radflow_ros.simulation.inertial.imu import T_CAM_IMU, ImuModel, imu_pose, imu_samples
from radflow_ros.simulation.rigid import Shot

ORIGIN_NS = 1_500_000_000 * NS_PER_S
_TITLE = "# Written by radflow simulate\n"


def calibration_beside(bag: Path) -> Path:
    return bag.with_name(f"{bag.stem}-camchain-imucam.yaml")


def write_sequence(path: Path, shot: Shot, batches: Iterable[Events], imu: ImuModel, seed: int) -> None:
    """`batches` are the shot's events. The true poses are the IMU's."""
    camera, seconds = shot.camera, shot.clip.seconds
    samples = imu_samples(shot.path, seconds, imu, seed)
    poses = ((sample.t_ns, imu_pose(shot.path, sample.t_ns / NS_PER_S)) for sample in samples)
    bag = MvsecBag(camera.size, ORIGIN_NS)
    camchain, beside = _camchain(camera), calibration_beside(path)
    # The user names only the bag, so a real calibration may lie under this name.
    if beside.is_file() and not beside.read_bytes().startswith(_TITLE.encode()):
        raise RadflowError(f"writing {path} would overwrite the calibration {beside}: give the bag another name")
    with replacing(beside) as calibration, replacing(path) as scratch:
        calibration.write_text(camchain)
        bag.write(
            scratch,
            bag.camera_info(camera.matrix, camera.lens, camera.distortion, seconds),
            bag.imu(samples),
            bag.poses((t_ns, pose[:3, 3], Rotation.from_matrix(pose[:3, :3]).as_quat()) for t_ns, pose in poses),
            bag.events(batches),
        )


def _camchain(camera: Camera) -> str:
    entry = {
        "T_cam_imu": T_CAM_IMU.tolist(),
        "timeshift_cam_imu": 0.0,
        "camera_model": "pinhole",
        "intrinsics": [camera.fx, camera.fy, camera.cx, camera.cy],
        "distortion_model": "radtan",
        "distortion_coeffs": list(camera.distortion[:4]),
        "resolution": list(camera.size),
        "rostopic": f"{FOLDER}/image_raw",
    }
    return _TITLE + yaml.safe_dump({"cam0": entry}, default_flow_style=None, width=120)
