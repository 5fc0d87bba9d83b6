"""Starting and ending a ROS 2 process: its arguments, its transport and its signals."""

from __future__ import annotations

import os
import shutil
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from radflow_ros.errors import RadflowError
from radflow_ros.resources import CONFIG

_END_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SHARED_MEMORY = Path("/dev/shm")
_ROOM_FOR_PROFILE = 48 << 20  # Bytes, for one of the profile's segments each in the player and the node.


@contextmanager
def ros_node(name: str, ros_args: Sequence[str]) -> Iterator[Node]:
    """Start ROS, and yield a node. Python keeps the signals, so that ROS never shuts down under a running thread."""
    for option, file in pairwise(ros_args):
        if option == "--params-file" and not Path(file).is_file():
            raise RadflowError(f"there is no parameter file {file}: check the path")
    _enlarge_shared_memory()
    try:
        try:
            rclpy.init(args=[name, *ros_args], signal_handler_options=SignalHandlerOptions.NO)
            node = Node(name, automatically_declare_parameters_from_overrides=True)
        except Exception as error:  # rclpy has no common base for these.
            reason = " ".join(str(error).partition(", at /")[0].split())
            raise RadflowError(f"ROS did not start: {reason}; check what follows --ros-args") from error
        try:
            yield node
        finally:
            node.destroy_node()
    finally:
        rclpy.try_shutdown()


def spin_until_signalled(node: Node) -> None:
    """Return after Ctrl-C or SIGTERM, at the node's next timer and never in the middle of a callback."""
    signals: list[int] = []
    for number in _END_SIGNALS:
        signal.signal(number, lambda number, _frame: signals.append(number))
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while not signals:
        executor.spin_once()
    executor.remove_node(node)


@contextmanager
def ending_quietly() -> Iterator[None]:
    """Ctrl-C and SIGTERM end the block as a success. Only the first counts: launch repeats the terminal's Ctrl-C."""

    def interrupt(*_: object) -> None:
        for number in _END_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in _END_SIGNALS:
        signal.signal(number, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        pass
    finally:
        for number in _END_SIGNALS:
            signal.signal(number, signal.SIG_IGN)


def is_remapped(node: Node, topic: str, ros_args: Sequence[str]) -> bool:
    """Whether the user remapped this topic. `events:=events` counts too."""
    changed = node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True)
    return bool(changed) or any(word.startswith(f"{topic}:=") for word in ros_args)


def beside(topic: str, name: str) -> str:
    """The topic `name` in the folder of `topic`."""
    folder, slash, _ = topic.rpartition("/")
    return folder + slash + name


def _enlarge_shared_memory() -> None:
    """Select config/fastdds.xml, unless the user has a profile or there is no room, as in a small container."""
    own = any(
        os.environ.get(f"{name}_DEFAULT_PROFILES_FILE") or Path(f"DEFAULT_{name}_PROFILES.xml").exists()
        for name in ("FASTRTPS", "FASTDDS")
    )
    if not own and _SHARED_MEMORY.is_dir() and shutil.disk_usage(_SHARED_MEMORY).free >= _ROOM_FOR_PROFILE:
        name = "FASTRTPS" if os.environ.get("ROS_DISTRO") in ("humble", "iron", "jazzy") else "FASTDDS"
        os.environ[f"{name}_DEFAULT_PROFILES_FILE"] = str(CONFIG / "fastdds.xml")
