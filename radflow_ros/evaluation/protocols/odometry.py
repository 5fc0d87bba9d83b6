"""The absolute trajectory error: RMS position error after the rigid alignment that fits best."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.reports.results import Results, Table
from radflow_ros.io.readers.poses import Trajectory, read_poses
from radflow_ros.io.writers.atomic import replacing
from radflow_ros.odometry.calibration import CalibrationFile
from radflow_ros.odometry.camera import Array
from radflow_ros.render.trajectory import plot_trajectory

_LONGEST_GAP = 0.25  # seconds. The truth is not interpolated across more.
_PATH_STEP = 0.05  # seconds. In finer steps, the noise of motion capture would count as travel.
_LEAST_PATH = 1e-3  # metres


def evaluate_odometry(
    estimate: Path, truth: Path, topic: str | None = None, calibration: str | None = None, plot: Path | None = None
) -> Results:
    """With `calibration`, the truth is taken to be the camera's pose, and the IMU's estimate is moved there."""
    found, known = read_poses(estimate), read_poses(truth, topic)
    positions = found.positions
    if calibration:
        t_cam_imu = CalibrationFile(calibration).imu(source=topic or "").T_cam_imu
        camera_in_imu = -t_cam_imu[:3, 3] @ t_cam_imu[:3, :3]
        positions = positions + Rotation.from_quat(found.orientations).apply(camera_in_imu)
    scored = _has_truth(found.seconds, known.seconds)
    if scored.sum() < 3:
        raise RadflowError(
            f"fewer than three poses have a truth: {estimate} {_span(found)}, and {truth} {_span(known)}. "
            f"Both must be in seconds on one clock, and the truth must have a pose every {_LONGEST_GAP} s"
        )
    seconds = found.seconds[scored]
    expected = _at(seconds, known)
    aligned, scale = _aligned(positions[scored], expected)
    errors = np.linalg.norm(aligned - expected, axis=1)
    rms, path = float(np.sqrt(np.square(errors).mean())), _path_length(seconds, expected)
    rows = {
        "ate": ("position error, RMS (m)", rms),
        "ate_percent": ("the same, in % of the path", 100 * rms / path if path > _LEAST_PATH else np.nan),
        "worst": ("largest position error (m)", float(errors.max())),
        "path": ("true path (m)", path),
        "scale": ("estimated size over true size", scale),
        "first_pose": ("first pose after the truth's first (s)", float(found.seconds[0] - known.seconds[0])),
        "coverage": ("share of the truth's time with poses", float(_has_truth(known.seconds, found.seconds).mean())),
        "poses": ("poses scored", len(seconds)),
    }
    if plot:
        with replacing(plot) as scratch:
            title = f"{estimate.name}: {100 * rms:.1f} cm RMS over {path:.1f} m"
            plot_trajectory(scratch, title, seconds, aligned, expected)
    protocol = {
        "estimate": str(estimate),
        "truth": str(truth),
        "alignment": "rotation and translation, no scale",
        "body": "the camera" if calibration else "the same in both files",
    }
    table = Table("Absolute trajectory error", ["figure", "value"], list(rows.values()))
    return Results(f"Odometry: {estimate.name}", {name: row[1] for name, row in rows.items()}, protocol, [table], [])


def _span(trajectory: Trajectory) -> str:
    return f"runs from {trajectory.seconds[0]:.3f} to {trajectory.seconds[-1]:.3f}"


def _has_truth(seconds: Array, true_seconds: Array) -> NDArray[np.bool_]:
    """Whether each time is one of `true_seconds`, or lies in a short gap between two."""
    padded = np.concatenate([[-np.inf], true_seconds, [np.inf]])
    return padded[padded.searchsorted(seconds)] - padded[padded.searchsorted(seconds, "right") - 1] <= _LONGEST_GAP


def _at(seconds: Array, trajectory: Trajectory) -> Array:
    return np.column_stack([np.interp(seconds, trajectory.seconds, axis) for axis in trajectory.positions.T])


def _aligned(positions: Array, expected: Array) -> tuple[Array, float]:
    """Umeyama's method. Also gives the scale of `positions` against `expected`, which is left uncorrected."""
    ours, theirs = positions - positions.mean(axis=0), expected - expected.mean(axis=0)
    left, singular, right = np.linalg.svd(theirs.T @ ours)
    signs = np.array([1, 1, np.linalg.det(left @ right)])
    spread = float(np.square(theirs).sum())
    scale = float(singular @ signs) / spread if spread > _LEAST_PATH**2 else np.nan
    return ours @ (left * signs @ right).T + expected.mean(axis=0), scale


def _path_length(seconds: Array, positions: Array) -> float:
    _, rows = np.unique((seconds - seconds[0]) // _PATH_STEP, return_index=True)
    return float(np.linalg.norm(np.diff(positions[[*rows, -1]], axis=0), axis=1).sum())
