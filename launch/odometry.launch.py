"""The flow node, and odometry behind its tracks: `ros2 launch radflow_ros odometry.launch.py calibration:=FILE`.

It also takes every argument of flow.launch.py, such as `bag`.
"""

from pathlib import Path

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

ARGUMENTS = {
    "calibration": "Kalibr's camchain-imucam.yaml, or another calibration that says where the IMU is",
    "odom_frame": "The fixed frame of the poses. By default odom",
    "child_frame": "The name under which the IMU's frame is published. By default event_camera_imu",
    "max_rate": "Most poses a second. By default 250",
    "publish_tf": "Also publish the pose on /tf. By default true",
}


def generate_launch_description() -> LaunchDescription:
    declarations = [DeclareLaunchArgument(name, default_value="", description=text) for name, text in ARGUMENTS.items()]
    # Filming would take a core's time from the two nodes.
    declarations.append(DeclareLaunchArgument("video", default_value="false", description="Where to film the flow"))
    flow = PythonLaunchDescriptionSource(str(Path(__file__).with_name("flow.launch.py")))
    return LaunchDescription([*declarations, IncludeLaunchDescription(flow), OpaqueFunction(function=odometry_node)])


def odometry_node(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    # Each has its type stated, or launch would read a path as YAML.
    types = {"calibration": str, "odom_frame": str, "child_frame": str, "max_rate": float, "publish_tf": bool}
    parameters = {
        name: ParameterValue(LaunchConfiguration(name), value_type=kind) for name, kind in types.items() if given[name]
    }
    node = Node(
        package="radflow_ros",
        executable="odometry_node",
        namespace=given["namespace"] or None,
        parameters=[parameters] if parameters else [],
        remappings=[(topic, given[topic]) for topic in ("imu", "events") if given[topic]],
        on_exit=ended,
        output="screen",
    )
    return [node]


def ended(event: ProcessExited, context: LaunchContext) -> list[Action]:
    if context.is_shutdown:
        return []
    if event.returncode != 0:  # An exception is the only way to end launch with a status other than 0.
        raise RuntimeError(f"the odometry node failed with exit code {event.returncode}: its own message is above")
    return [Shutdown(reason="the odometry node has ended")]
