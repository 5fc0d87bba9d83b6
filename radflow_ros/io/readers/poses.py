"""Poses over time, from a text file in TUM's format or from a bag."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S
from radflow_ros.io.codecs.messages import choose_topic
from radflow_ros.io.readers.bags.bag import Bag, deserialised
from radflow_ros.io.readers.signatures import kind_by_content

COLUMNS = "t x y z qx qy qz qw"
_POSE, _ODOMETRY = "geometry_msgs/msg/PoseStamped", "nav_msgs/msg/Odometry"
_MAX_LINE = 1000  # characters


class Trajectory(NamedTuple):
    seconds: NDArray[np.float64]  # (N,) rising
    positions: NDArray[np.float64]  # (N, 3) in metres
    orientations: NDArray[np.float64]  # (N, 4) unit quaternions: x, y, z, w


def read_poses(path: Path, topic: str | None = None) -> Trajectory:
    """`topic` chooses in a bag."""
    is_bag = path.is_dir() or kind_by_content(path) in ("ros1", "sqlite", "mcap", "zstd")
    rows = np.array(_bag_rows(path, topic) if is_bag else _text_rows(path)).reshape(-1, 8)
    rows = rows[np.isfinite(rows).all(axis=1)]  # Motion capture writes NaN while it cannot see the body.
    if not len(rows):
        raise RadflowError(f"{path} holds no pose: expected lines of `{COLUMNS}`, or a bag")
    if (back := np.flatnonzero(np.diff(rows[:, 0]) < 0)).size:
        raise RadflowError(f"{path}: time goes back after {rows[back[0], 0]:.3f} s: give one pass, in order of time")
    lengths = np.linalg.norm(rows[:, 4:], axis=1, keepdims=True)
    if np.abs(lengths - 1).max() > 0.02:
        raise RadflowError(f"{path}: the last four numbers are not always a unit quaternion: expected `{COLUMNS}`")
    return Trajectory(rows[:, 0], rows[:, 1:4], rows[:, 4:] / lengths)


def _text_rows(path: Path) -> list[list[float]]:
    """Lines of words above the first pose are titles or a header."""
    rows: list[list[float]] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
            if "\0" in line:
                raise RadflowError(f"{path} is neither a bag nor UTF-8 text")
            has_decimal_commas = ";" in line or ("\t" in line.strip() and ",\t" not in line)
            data, _, comment = (line.replace(",", ".") if has_decimal_commas else line).partition("#")
            cells = re.findall(r"""[^\s,;"']+""", data)
            try:
                values = [float(cell) for cell in cells]
            except ValueError:
                values = []
            if len(values) == 8:
                rows.append(values)
            elif cells and (rows or sum(cell.lstrip("-.")[:1].isdigit() for cell in cells) > 3):
                raise RadflowError(f"{path}, line {number}: expected the eight numbers `{COLUMNS}`")
            elif not rows:
                _check_header(path, re.findall(r"""[^\s,;"']+""", (data + comment).lower()))
    return rows


def _check_header(path: Path, names: list[str]) -> None:
    axes = "".join(name[-1] for name in names if re.fullmatch(r"\w{0,12}[xyzw]", name))
    if len(names) == 8 and len(axes) == 7 and (axes != "xyzxyzw" or names[0][-1] in "xyzw"):
        raise RadflowError(f"{path}: the columns must be in the order `{COLUMNS}`, unlike `{' '.join(names)}`")


def _bag_rows(path: Path, wanted: str | None) -> list[list[float]]:
    with Bag(path) as bag:
        topic = _pose_topic(path, bag.topics, wanted)
        rows = []
        for message in bag.messages([topic]):
            pose = deserialised(message).pose
            pose = pose.pose if message.type_name == _ODOMETRY else pose
            p, q = pose.position, pose.orientation
            rows.append([message.stamp_ns / NS_PER_S, p.x, p.y, p.z, q.x, q.y, q.z, q.w])
    return rows


def _pose_topic(path: Path, topics: dict[str, str], wanted: str | None) -> str:
    choices = sorted(name for name, type_name in topics.items() if type_name in (_POSE, _ODOMETRY))
    if not choices:
        raise RadflowError(f"{path} has no topic of {_POSE} or {_ODOMETRY}")
    if wanted:
        fitting = [name for name in choices if name.strip("/") == wanted.strip("/")]
    else:  # MVSEC has its best poses on `pose`, beside a drifting `odometry` of the same type.
        fitting = [name for name in choices if name.endswith("/pose")] or choices
    try:
        return choose_topic(fitting)
    except RadflowError:
        raise RadflowError(f"{path}: choose the true poses with --topic, from {', '.join(choices)}") from None
