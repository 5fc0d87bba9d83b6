"""The flow node, on a live camera or on a recording: `ros2 launch radflow_ros flow.launch.py [bag:=FILE]`."""

import os
import sys
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path

import yaml
from ament_index_python.packages import get_package_share_directory, get_packages_with_prefixes
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, RegisterEventHandler, Shutdown, TimerAction
from launch.event_handlers import OnProcessExit
from launch.events.process import ProcessExited
from launch.launch_description_sources import get_launch_description_from_python_launch_file
from launch.logging import launch_config
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

PACKAGE = "radflow_ros"
SHARE = Path(get_package_share_directory(PACKAGE))
DEFAULT_FILE = SHARE / "config" / "flow.yaml"
# The node's parameters, with their defaults. They come from the file, as launch runs outside our virtual environment.
PARAMETERS = {**yaml.safe_load(DEFAULT_FILE.read_bytes())["/**"]["ros__parameters"], "use_sim_time": False}
PLAYER_OPTIONS = {
    "speed": "Play the recording at this many times real time",
    "start": "Begin this many seconds into the recording",
    "duration": "Play this many seconds of the recording",
    "size": "WIDTHxHEIGHT, for a recording that does not state it",
    "time_unit": "s, ms, us or ns, for a recording that does not state it",
    "columns": "The order of the columns, such as t,x,y,p, for a recording that does not state it",
}
ARGUMENTS = {
    "events": "The camera's topic, or the one to take from the bag. By default the only one, or the left",
    "imu": "The camera's IMU topic. By default the one beside the events",
    "bag": "A recording to play, in any format that we read. By default a live camera is expected",
    "loop": "true to play the recording again and again",
    **PLAYER_OPTIONS,
    "video": "Where to write a video of the preview, or false. By default a recording's goes to launch's log folder",
    "rviz": "true or false. By default RViz shows a recording's flow, if it is installed and there is a display",
    "namespace": "The namespace of everything that is started",
    "respawn": "true to start the node again if it crashes",
    "params": "A parameter file, in place of the package's config/flow.yaml",
    **{
        name: f"The node's parameter, in place of the file's (normally {value!r})" for name, value in PARAMETERS.items()
    },
}
QOS_PREFIX = "qos_overrides."
LAUNCH_OWN = ("launch-prefix", "launch-prefix-filter", "sigterm_timeout", "sigkill_timeout", "emulate_tty")
REFUSALS = (1, 2)  # The exit codes of wrong input, which starting again would not mend.
SECONDS_TO_FINISH = 2.0


def generate_launch_description() -> LaunchDescription:
    declarations = [DeclareLaunchArgument(name, default_value="", description=text) for name, text in ARGUMENTS.items()]
    return LaunchDescription([*declarations, OpaqueFunction(function=actions)])


def actions(context: LaunchContext) -> list[Action]:
    refuse_unknown_arguments(context)
    given = context.launch_configurations
    return [*flow_node(given), *player(given), *film(given), *rviz(given)]


def refuse_unknown_arguments(context: LaunchContext) -> None:
    """Only if the user launched one of our files. Another package's file that includes this one has arguments too."""
    files = [Path(word) for word in sys.argv if word.endswith(".launch.py") and ":=" not in word]
    ours = files and Path(__file__).with_name(files[0].name)
    if not (ours and ours.is_file() and (PACKAGE in sys.argv or files[0].resolve() == ours.resolve())):
        return
    known = [each.name for each in get_launch_description_from_python_launch_file(str(ours)).get_launch_arguments()]
    for name in (word.partition(":=")[0] for word in context.argv):
        if name not in (*known, *LAUNCH_OWN) and not name.startswith(QOS_PREFIX):
            near = get_close_matches(name, known, n=1)
            way_out = f"did you mean {near[0]}?" if near else "--show-args lists them"
            raise RuntimeError(f"there is no launch argument {name}: {way_out}")


def flow_node(given: dict[str, str]) -> list[Action]:
    file = Path(given["params"] or DEFAULT_FILE).expanduser()
    if not file.is_file():  # launch would only warn, and run on the defaults.
        raise RuntimeError(f"there is no parameter file {file}: check params:=")
    overrides = {name: typed(given, name, type(default)) for name, default in PARAMETERS.items() if given[name]}
    overrides |= {name: yaml.safe_load(text) for name, text in given.items() if name.startswith(QOS_PREFIX)}
    topics = {"events": playback_topic(given) if given["bag"] else given["events"], "imu": given["imu"]}
    respawn = is_on(given, "respawn")
    node = Node(
        package=PACKAGE,
        executable="flow_node",
        name="radflow",
        namespace=given["namespace"] or None,
        parameters=[file, overrides] if overrides else [file],
        remappings=[(name, topic) for name, topic in topics.items() if topic],
        respawn=respawn,
        respawn_delay=1.0,
        output="screen",
    )

    def ended(event: ProcessExited) -> list[Action]:
        if respawn and event.returncode not in REFUSALS:
            return []
        fail_unless_clean("the flow node", event)
        return [Shutdown(reason="the flow node has ended")]

    return watched(node, ended)


def player(given: dict[str, str]) -> list[Action]:
    if not given["bag"]:
        return []
    options = {"topic": given["events"], **{name.replace("_", "-"): given[name] for name in PLAYER_OPTIONS}}
    arguments = [absolute(given["bag"]), *(f"--{option}={value}" for option, value in options.items() if value)]
    node = Node(
        package=PACKAGE,
        executable="play",
        namespace=given["namespace"] or None,
        arguments=[*arguments, "--loop"] if is_on(given, "loop") else arguments,
        remappings=[("events", playback_topic(given))],
        output="screen",
    )

    def ended(event: ProcessExited) -> list[Action]:
        fail_unless_clean("the player", event)
        if is_on(given, "rviz"):
            return []
        return [TimerAction(period=SECONDS_TO_FINISH, actions=[Shutdown(reason="the recording has ended")])]

    return watched(node, ended)


def film(given: dict[str, str]) -> list[Action]:
    """By default only of a recording that ends, so that the file cannot grow for ever."""
    video = given["video"].lower()
    if video in ("false", "0") or not (video or (given["bag"] and not is_on(given, "loop"))):
        return []
    file = given["video"]
    if video in ("", "true", "1"):
        file = str(Path(launch_config.log_dir, f"{given['namespace']}/flow.mp4".strip("/").replace("/", "_")))
    node = Node(
        package=PACKAGE,
        executable="radflow",
        exec_name="film",
        namespace=given["namespace"] or None,
        arguments=["film", absolute(file)],
        output="screen",
    )
    return watched(node, lambda event: fail_unless_clean("filming", event))


def rviz(given: dict[str, str]) -> list[Action]:
    can_show = os.environ.get("DISPLAY") and "rviz2" in get_packages_with_prefixes()
    if not (is_on(given, "rviz") if given["rviz"] else given["bag"] and can_show):
        return []
    layout = ["-d", str(SHARE / "examples" / "flow.rviz")]
    return [Node(package="rviz2", executable="rviz2", namespace=given["namespace"] or None, arguments=layout)]


def watched(node: Node, ended: Callable[[ProcessExited], list[Action] | None]) -> list[Action]:
    """Start the node, and call `ended` if it exits before the launch does."""
    handler = OnProcessExit(
        target_action=node, on_exit=lambda event, context: None if context.is_shutdown else ended(event)
    )
    return [RegisterEventHandler(handler), node]


def playback_topic(given: dict[str, str]) -> str:
    """It cannot be a live camera's topic. It ends in the bag's own name, which chooses from a stereo calibration."""
    return f"playback/{given['events'].strip('/')}" if given["events"] else "events"


def fail_unless_clean(who: str, event: ProcessExited) -> None:
    """An exception is the only way to end launch with a status other than 0."""
    if event.returncode != 0:
        raise RuntimeError(f"{who} failed with exit code {event.returncode}: its own message is above")


def typed(given: dict[str, str], name: str, kind: type) -> object:
    if kind is str:  # Without a stated type, launch would read a path as YAML.
        return ParameterValue(os.path.expanduser(given[name]), value_type=str)  # noqa: PTH111
    try:
        return is_on(given, name) if kind is bool else kind(given[name])
    except ValueError:
        raise RuntimeError(f"{name} must be of type {kind.__name__}, not {given[name]!r}") from None


def is_on(given: dict[str, str], name: str) -> bool:
    value = given[name].lower()
    if value not in ("true", "1", "false", "0", ""):
        raise RuntimeError(f"{name} must be true or false, not {given[name]!r}")
    return value in ("true", "1")


def absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())
