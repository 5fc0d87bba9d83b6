"""`make demo`: the real player and node on a recording, filmed by a subscriber. Arguments are passed on to `play`."""

from __future__ import annotations

import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
import rclpy
from rclpy.node import Node
from sensor_msgs.msg import Image

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S
from radflow_ros.events.timestamp_filter import GAP_NS
from radflow_ros.io.writers.atomic import replacing
from radflow_ros.render.video import VideoWriter
from radflow_ros.ros.child import started
from radflow_ros.ros.process import ros_node

OUT = Path("out")
VIDEO, STILL, DRIVE = OUT / "demo.mp4", OUT / "demo.png", OUT / "drive.h5"
FRAME_RATE = 60
SECONDS_TO_FINISH = 1.5


class Film:
    """Each preview stays on screen until the next one's stamp, so that the video runs at the recording's speed."""

    def __init__(self, resources: ExitStack) -> None:
        self._resources = resources
        self._video: VideoWriter | None = None
        self._stamp_ns = 0
        self._frames_owed = 0.0
        self.previews = 0

    def add(self, message: Image) -> None:
        picture = np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, 3)
        stamp_ns = message.header.stamp.sec * NS_PER_S + message.header.stamp.nanosec
        if self._video is None:
            self._video = self._resources.enter_context(VideoWriter(VIDEO, (message.width, message.height), FRAME_RATE))
        step_ns, self._stamp_ns = stamp_ns - self._stamp_ns, stamp_ns
        self._frames_owed += step_ns / NS_PER_S * FRAME_RATE if self.previews and 0 < step_ns < GAP_NS else 1
        while self._frames_owed > 0.5:
            self._video.write(picture)
            self._frames_owed -= 1
        self.previews += 1
        if self.previews.bit_count() == 1:  # The last of these lies in the second half, however long it runs.
            self.still = picture


def film(node: Node, play_arguments: list[str]) -> int:
    with ExitStack() as resources:
        result = Film(resources)
        node.create_subscription(Image, "/radflow/preview", result.add, 100)
        flow_node = resources.enter_context(started("flow_node"))
        player = resources.enter_context(started("play", *play_arguments))
        running_at = time.monotonic()
        while time.monotonic() - running_at < SECONDS_TO_FINISH:
            rclpy.spin_once(node, timeout_sec=0.1)
            if flow_node.poll() is not None or player.poll():
                raise RadflowError("the player or the node failed: its own message is above")
            if player.returncode is None:
                running_at = time.monotonic()
        if not result.previews:
            raise RadflowError("the node published no flow: check the recording with `radflow info`")
    with replacing(STILL) as scratch:
        scratch.write_bytes(cv2.imencode(".png", result.still)[1].tobytes())
    return result.previews


def main() -> None:
    OUT.mkdir(exist_ok=True)
    play_arguments = sys.argv[1:]
    if not play_arguments:
        subprocess.run(["radflow", "simulate", "-o", DRIVE], check=True)
        play_arguments = [str(DRIVE)]
    with ros_node("demo", []) as node:
        previews = film(node, play_arguments)
    print(f"The node published {previews} estimates: see {VIDEO} and {STILL}")


if __name__ == "__main__":
    try:
        main()
    except (RadflowError, subprocess.CalledProcessError) as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        sys.exit("demo: interrupted")
