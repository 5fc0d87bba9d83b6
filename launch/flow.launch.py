"""The flow node, on a live camera or on a recording: `ros2 launch radflow_ros flow.launch.py [bag:=FILE]`."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, RegisterEventHandler, Shutdown, TimerAction
from launch.event_handlers import OnProcessExit
from launch.events.process import ProcessExited
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

PACKAGE = "radflow_ros"
ARGUMENTS = {  # name: (default, description)
    "events": ("", "The camera's topic, or the one to take from the bag. By default the only one, or the left"),
    "bag": ("", "A recording to play, in any format that we read. By default a live camera is expected"),
    "size": ("", "WIDTHxHEIGHT, for a recording that does not state it"),
    "loop": ("false", "Play the recording again and again"),
    "speed": ("1.0", "Play the recording at this many times real time"),
    "params": ("", "A parameter file, in place of the package's config/flow.yaml"),
    "model": ("", "tiny, small, large or the path of a model.onnx, in place of the parameter file's"),
    "device": ("", "auto, cpu, cuda or tensorrt, in place of the parameter file's"),
    "calibration": ("", "A calibration file, in place of the driver's camera_info"),
    "namespace": ("", "The namespace of the node and the player"),
    "use_sim_time": ("", "Take ROS time from /clock, in place of the parameter file's choice"),
    "respawn": ("false", "Start the node again if it crashes"),
    "rviz": ("false", "Start RViz too"),
}
REFUSALS = (1, 2)  # The exit codes of wrong input, which starting again would not mend.
SECONDS_TO_FINISH = 2.0


def generate_launch_description() -> LaunchDescription:
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=actions)])


def actions(context: LaunchContext) -> list[Action]:
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    started = [*flow_node(given), *(player(given) if given["bag"] else [])]
    if is_on(given, "rviz"):
        layout = ["-d", str(Path(get_package_share_directory(PACKAGE), "examples", "flow.rviz"))]
        started.append(
            Node(package="rviz2", executable="rviz2", namespace=given["namespace"] or None, arguments=layout)
        )
    return started


def flow_node(given: dict[str, str]) -> list[Action]:
    file = Path(given["params"] or Path(get_package_share_directory(PACKAGE), "config", "flow.yaml")).expanduser()
    if not file.is_file():  # launch would only warn, and run on the defaults.
        raise RuntimeError(f"there is no parameter file {file}: check params:=")
    # Typed, or launch would read a path as YAML.
    texts = [name for name in ("model", "device", "calibration") if given[name]]
    overrides = {name: ParameterValue(given[name], value_type=str) for name in texts}
    if given["use_sim_time"]:
        overrides["use_sim_time"] = is_on(given, "use_sim_time")
    topic = playback_topic(given) if given["bag"] else given["events"]
    respawn = is_on(given, "respawn")
    node = Node(
        package=PACKAGE,
        executable="flow_node",
        name="radflow",
        namespace=given["namespace"] or None,
        parameters=[file, overrides] if overrides else [file],
        remappings=[("events", topic)] if topic else [],
        respawn=respawn,
        respawn_delay=1.0,
        output="screen",
    )

    def ended(event: ProcessExited, context: LaunchContext) -> list[Action]:
        if context.is_shutdown or (respawn and event.returncode not in REFUSALS):
            return []
        fail_unless_clean("the flow node", event)
        return [Shutdown(reason="the flow node has ended")]

    return [RegisterEventHandler(OnProcessExit(target_action=node, on_exit=ended)), node]


def player(given: dict[str, str]) -> list[Action]:
    options = {"--topic": given["events"], "--size": given["size"], "--speed": given["speed"]}
    arguments = [str(Path(given["bag"]).expanduser().absolute())]
    arguments += [f"{option}={value}" for option, value in options.items() if value]
    arguments += ["--loop"] if is_on(given, "loop") else []
    node = Node(
        package=PACKAGE,
        executable="play",
        namespace=given["namespace"] or None,
        arguments=arguments,
        remappings=[("events", playback_topic(given))],
        output="screen",
    )

    def ended(event: ProcessExited, context: LaunchContext) -> list[Action]:
        if context.is_shutdown:
            return []
        fail_unless_clean("the player", event)
        if is_on(given, "rviz"):
            return []
        return [TimerAction(period=SECONDS_TO_FINISH, actions=[Shutdown(reason="the recording has ended")])]

    return [RegisterEventHandler(OnProcessExit(target_action=node, on_exit=ended)), node]


def playback_topic(given: dict[str, str]) -> str:
    """Apart from any live camera. It keeps the bag's name for the camera, by which a stereo calibration is read."""
    return f"playback/{given['events'].strip('/')}" if given["events"] else "events"


def fail_unless_clean(who: str, event: ProcessExited) -> None:
    """An exception is the one way to end launch with a status other than 0."""
    if event.returncode != 0:
        raise RuntimeError(f"{who} failed with exit code {event.returncode}: its own message is above")


def is_on(given: dict[str, str], name: str) -> bool:
    value = given[name].lower()
    if value not in ("true", "1", "false", "0"):
        raise RuntimeError(f"{name} must be true or false, not {given[name]!r}")
    return value in ("true", "1")
