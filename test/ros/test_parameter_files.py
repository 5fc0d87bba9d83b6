"""Parameter files as people key and save them, read in the end by ROS itself."""

import pytest

pytest.importorskip("rclpy")

from rclpy.node import Node

from radflow_ros.errors import RadflowError
from radflow_ros.ros.parameter_files import with_files_readdressed
from radflow_ros.ros.parameters import Parameters
from radflow_ros.settings import NodeSettings


@pytest.fixture
def settings(ros, tmp_path):
    def read(text, *ros_args, encoding="utf-8"):
        (file := tmp_path / "params.yaml").write_text(text, encoding)
        given = ["--ros-args", "--params-file", str(file), *ros_args]
        with with_files_readdressed(given, "radflow", "flow_node", NodeSettings) as arguments:
            node = Node("radflow", cli_args=arguments, automatically_declare_parameters_from_overrides=True)
        try:
            return Parameters(node, NodeSettings).settings
        finally:
            node.destroy_node()

    return read


def section(key, values="rate: 25.0"):
    return f"{key}:\n  ros__parameters:\n    {values}\n"


@pytest.mark.parametrize("namespace", ["/", "/left"])
@pytest.mark.parametrize("key", ["/**", "radflow", "/radflow", "flow_node", "/flow_node", "/**/flow_node", "'**'"])
def test_each_usual_key_reaches_the_node(settings, key, namespace):
    found = settings(section(key, "rate: 25.0\n    frame_id: '007'\n    model: é b"), "-r", f"__ns:={namespace}")
    assert found == NodeSettings(rate=25, frame_id="007", model="é b")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(settings, encoding):
    assert settings(section("flow_node").replace("\n", "\r\n"), encoding=encoding).rate == 25


def test_each_node_of_a_pair_gets_its_own_section(settings):
    nested = "right:\n  flow_node:\n    ros__parameters: {rate: 35.0}\n"
    text = section("/**", "dense: true") + section("/left/radflow") + nested
    assert settings(text, "-r", "__ns:=/left") == NodeSettings(rate=25, dense=True)
    assert settings(text, "-r", "__ns:=/right") == NodeSettings(rate=35, dense=True)
    assert settings(section("radflow", "dense: true") + section("/left/radflow"), "-r", "__ns:=/left").dense is False
    assert settings(section("front"), "-r", "__node:=front").rate == 25


def test_a_later_argument_overrides_any_section(settings):
    assert settings(section("/**", "dense: true") + section("radflow"), "-p", "rate:=10").rate == 10
    assert settings(section("/**", "model: tiny") + section("flow_node", "model: large")).model == "large"


@pytest.mark.parametrize("text", ["", "# nothing yet", section("ekf_node", "rate: 5\n    two_d_mode: true")])
def test_a_file_with_nothing_for_the_node_changes_nothing(settings, text):
    assert settings(text) == NodeSettings()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (section("radflow_node"), "has parameters for /radflow_node, but this node is /radflow"),
        (section("/**", "use_sim_time: false") + section("/left/radflow"), "has parameters for /left/radflow"),
        (section("flow_node", "rtae: 25.0"), "did you mean rate"),
        ("rate: 25.0", "rate is not under"),
        ("flow_node:\n  ros_parameters:\n    rate: 25.0", "rate is not under"),
        ("flow_node:\n  ros__parameters:\n  rate: 25.0", "rate is not under"),
        ("flow_node:\n\tros__parameters:", "not valid YAML"),
    ],
)
def test_parameters_that_would_be_ignored_are_refused(settings, text, cause):
    with pytest.raises(RadflowError, match=cause):
        settings(text)
