"""The executables. Each imports only the command that was asked for, and ends a failure with one line."""

from __future__ import annotations

import _thread
import argparse
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from radflow_ros.errors import RadflowError

COMMANDS = {
    "flow": "Estimate the flow in a recording, and write it to HDF5 or video",
    "odometry": "Estimate the camera's trajectory from the events and the IMU in a bag",
    "info": "Describe a recording",
    "simulate": "Write a simulated recording, or a bag with an IMU and true poses",
    "train": "Train a model",
    "export": "Export trained weights to ONNX",
    "study": "Train and score several variants, and tabulate them",
    "evaluate": "Score a model on MVSEC, DSEC, a recording or simulated scenes, or score a trajectory",
    "bench": "Measure rate, latency and memory",
    "film": "Write the running flow node's preview to a video",
    "warm-up": "Compile every kernel now, so that no later start has to",
}

_TRAINING_MODULES = {"torch", "onnx", "onnxscript", "tensorboard", "pydantic"}
_ROS_MODULES = {"rclpy", "rcl_interfaces", "builtin_interfaces", "std_srvs", "ament_index_python"}


def main(argv: Sequence[str] | None = None) -> None:
    """`radflow COMMAND …`"""
    _guarded("radflow", lambda: _choose(argv))


def train(argv: Sequence[str] | None = None) -> None:
    _guarded("train", lambda: _run("train", "train", COMMANDS["train"], *_split_ros_arguments(argv)))


def play(argv: Sequence[str] | None = None) -> None:
    _guarded("play", lambda: _run("play", "play", "Replay a recording as ROS 2 topics", *_split_ros_arguments(argv)))


def flow_node() -> None:
    _guarded("flow_node", lambda: _imported_quickly("radflow_ros.ros.flow_node.node").main())


def odometry_node() -> None:
    _guarded("odometry_node", lambda: _imported_quickly("radflow_ros.ros.odometry_node.node").main())


def _imported_quickly(name: str) -> ModuleType:
    """Imports with the garbage collector off. It would spend a tenth of a second on the libraries' objects."""
    gc.disable()
    module = import_module(name)
    gc.freeze()
    gc.enable()
    return module


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _fail(self.prog, f"{message} (see `{self.prog} --help`)", status=2)


def _choose(argv: Sequence[str] | None) -> None:
    own, ros = _split_ros_arguments(argv)
    parser = _Parser(prog="radflow", description="Dense optical flow from event cameras.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = parser.parse_args(own[:1]).command
    _run(name, f"radflow {name}", COMMANDS[name], own[1:], ros)


def _run(name: str, program: str, summary: str, own: list[str], ros: list[str]) -> None:
    """Run cli/<name>.py. `args.ros_args` is ready for `rclpy.init(args=…)`."""
    command = import_module(f"radflow_ros.cli.{name.replace('-', '_')}")
    parser = _Parser(prog=program, description=f"{summary}.")
    command.add_arguments(parser)
    command.run(parser.parse_args(own, argparse.Namespace(ros_args=ros)))


def _split_ros_arguments(argv: Sequence[str] | None) -> tuple[list[str], list[str]]:
    """Returns our arguments and ROS's. ROS's run from each `--ros-args` to the next `--`, or to the end."""
    own: list[str] = []
    ros: list[str] = []
    inside = False
    for word in sys.argv[1:] if argv is None else argv:
        inside = inside or word == "--ros-args"
        (ros if inside else own).append(word)
        inside = inside and word != "--"
    return own, ros


def _guarded(program: str, job: Callable[[], None]) -> None:
    # Our matrices and images are too small to gain from thread pools. These must be set before the libraries load.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    logging.basicConfig(stream=sys.stderr, format="%(message)s")
    logging.getLogger("radflow_ros").setLevel(logging.INFO)
    # These end the job as Ctrl-C does, so that it removes its partial files. Under nohup, SIGHUP stays ignored.
    endings = [signal.SIGTERM] + [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) is signal.SIG_DFL)
    earlier_handlers = {number: signal.signal(number, signal.default_int_handler) for number in endings}
    earlier_hook, sys.unraisablehook = sys.unraisablehook, _interrupt_again
    try:
        job()
        sys.stdout.flush()
    except RadflowError as error:
        _fail(program, str(error))
    except ModuleNotFoundError as error:
        _fail(program, _how_to_install(error.name or str(error)))
    except BrokenPipeError:  # As in `radflow info FILE | head -1`. /dev/null keeps Python's last flush from failing.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        _fail(program, f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        _fail(program, "interrupted", status=128 + signal.SIGINT)
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)
        sys.unraisablehook = earlier_hook


def _interrupt_again(unraisable: sys.UnraisableHookArgs) -> None:
    """Python drops a Ctrl-C that arrives inside a finaliser, of which h5py runs many. This raises it again."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(0.005, _thread.interrupt_main, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(unraisable)


def _how_to_install(module: str) -> str:
    package = module.partition(".")[0]
    if package in _TRAINING_MODULES:
        way_out = "in radflow_ros's source folder, run `pip install '.[train]'`"
    elif package == "gtsam":
        way_out = "odometry needs it, so in radflow_ros's source folder run `pip install -r requirements-odometry.txt`"
    elif package in _ROS_MODULES or package.endswith("_msgs"):
        way_out = "this needs ROS 2, so source its setup.bash, or without ROS 2 run the command through `dev/ros`"
    else:
        way_out = (
            "in radflow_ros's source folder, run `pip install .`; in a ROS 2 workspace, run "
            "`python3 -m venv --system-site-packages .venv && touch .venv/COLCON_IGNORE && . .venv/bin/activate`, "
            "`pip install -r` with radflow_ros's requirements-ros.txt, and then `python -m colcon build`"
        )
    return f"the Python module {module} is missing: {way_out}"


def _fail(program: str, message: str, status: int = 1) -> NoReturn:
    print(f"{program}: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(status)


if __name__ == "__main__":
    main()
