"""`make demo`: films the real player and node on a recording, and plots odometry in a simulated room.

Arguments are passed on to `play`. With them, there is no odometry.
"""

from __future__ import annotations

import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import cv2
import rclpy
from rclpy.node import Node

from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.protocols.odometry import evaluate_odometry
from radflow_ros.io.writers.atomic import replacing
from radflow_ros.ros.child import started
from radflow_ros.ros.film import Film
from radflow_ros.ros.process import ros_node
from radflow_ros.simulation.inertial.bag import calibration_beside

OUT = Path("out")
VIDEO, STILL, DRIVE = OUT / "demo.mp4", OUT / "demo.png", OUT / "drive.h5"
ROOM, POSES, PLOT = OUT / "room.bag", OUT / "trajectory.txt", OUT / "trajectory.png"
SECONDS_TO_FINISH = 1.5


def film(node: Node, play_arguments: list[str]) -> None:
    with ExitStack() as resources:
        video = resources.enter_context(Film(node, VIDEO))
        flow_node = resources.enter_context(started("flow_node"))
        player = resources.enter_context(started("play", *play_arguments))
        running_at, still_at = time.monotonic(), 0
        while time.monotonic() - running_at < SECONDS_TO_FINISH:
            rclpy.spin_once(node, timeout_sec=0.1)
            if flow_node.poll() is not None or player.poll():
                raise RadflowError("the player or the node failed: its own message is above")
            if player.returncode is None:
                running_at = time.monotonic()
            if video.previews > 2 * still_at:  # So the still comes from the second half, however long it runs.
                still, still_at = video.picture, video.previews
        if not video.previews:
            raise RadflowError("the node published no flow: check the recording with `radflow info`")
    with replacing(STILL) as scratch:
        scratch.write_bytes(cv2.imencode(".png", still)[1].tobytes())
    print(f"The node published {video.previews} estimates: see {VIDEO} and {STILL}")


def plot_odometry() -> None:
    radflow("simulate", "-o", ROOM, "--seconds", "6")
    radflow("odometry", ROOM, "--calibration", calibration_beside(ROOM), "-o", POSES)
    figures = evaluate_odometry(POSES, ROOM, plot=PLOT).figures
    print(f"Odometry was off by {100 * figures['ate']:.1f} cm over {figures['path']:.1f} m: see {PLOT}")


def radflow(*arguments: str | Path) -> None:
    subprocess.run(["radflow", *arguments], check=True)


def main() -> None:
    OUT.mkdir(exist_ok=True)
    play_arguments = sys.argv[1:]
    if not play_arguments:
        radflow("simulate", "-o", DRIVE)
    with ros_node("demo", []) as node:
        film(node, play_arguments or [str(DRIVE)])
    if not play_arguments:
        plot_odometry()


if __name__ == "__main__":
    try:
        main()
    except (RadflowError, subprocess.CalledProcessError) as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        sys.exit("demo: interrupted")
