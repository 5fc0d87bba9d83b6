"""Parameters, and how the node starts and ends."""

import signal
from dataclasses import asdict

import numpy as np
import pytest
from rig import MS, cut, later, mono, moving, pixels, stamp_ns

# isort: split
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter

from radflow_ros import Events
from radflow_ros.resources import CONFIG
from radflow_ros.settings import NodeSettings


def change(rig, **values):
    parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
    return rig.call(SetParameters, "radflow/set_parameters", parameters=parameters).results


def test_parameters_are_described_and_apply_live_or_not_at_all(rig):
    camera, node = rig.camera(), rig.flow_node("--params-file", CONFIG / "flow.yaml", rate=100)
    flows = rig.outputs()
    names = list(asdict(NodeSettings()))
    answer = rig.call(DescribeParameters, "radflow/describe_parameters", names=names)
    described = dict(zip(names, answer.descriptors, strict=True))
    assert all(descriptor.description for descriptor in described.values())
    live = {"rate", "dense", "max_window_events", "output_scale", "tracks_rate", "time_offset"}
    assert {name for name in names if not described[name].read_only} == live
    assert described["rate"].floating_point_range[0].to_value == 1000
    assert described["max_window_events"].integer_range[0].from_value == 1000

    refused = change(rig, rate=0, dense="yes", device="cpu", max_window_events=5)
    assert [result.successful for result in refused] == [False] * 4
    assert refused[0].reason == "rate must be between 0.1 and 1000, not 0"

    left = moving()[moving().x < 80]
    assert np.isnan(pixels(rig.stream(rig.connected(camera), flows, left)[-1])[:, 120:]).all()
    assert all(result.successful for result in change(rig, dense=True, rate=10))
    flows.clear()
    events = later(left, 1000 * MS)
    for part in cut(events, 5 * MS):
        camera.publish(mono(part))
    rig.until(lambda: flows and stamp_ns(flows[-1]) >= events.t[0] + 200 * MS)
    assert len(flows) <= 2
    assert np.isfinite(pixels(flows[-1])).all()

    node.popen.send_signal(signal.SIGINT)  # The terminal's Ctrl-C, and launch's after it.
    assert node.stop(signal.SIGINT) == 0
    assert "Traceback" not in node.log


def test_host_stamps_follow_the_headers(rig):
    (params := rig.folder / "params.yaml").write_text("flow_node:\n  ros__parameters:\n    stamp: host")
    camera, node = rig.camera(), rig.flow_node("--params-file", params)
    flows, offset_ns = rig.outputs(), 1000 * 10**9

    def pack(part: Events):
        packet = mono(part)
        packet.header.stamp.sec, packet.header.stamp.nanosec = divmod(int(part.t[-1]) + offset_ns, 10**9)
        return packet

    rig.stream(rig.connected(camera), flows, moving(), pack)
    assert abs(stamp_ns(flows[-1]) - offset_ns - cut(moving())[-2].t[-1]) < MS
    assert node.stop(signal.SIGTERM) == 0
    assert "stamp: host" not in node.log
    assert "Traceback" not in node.log


@pytest.mark.parametrize(
    ("ros_args", "cause"),
    [
        (["-p", "rtae:=30"], "there is no parameter rtae: did you mean rate?"),
        (["-p", "rate:=fast"], "rate must be of type float"),
        (["-p", "rate:=-1"], "rate must be between"),
        (["-p", "width:=346"], "set both, or neither"),
        (["-p", "device:=cuda"], "device cuda is not "),
        (["-p", f"model:={__file__}"], "is not a radflow model"),
        (["-p", "calibration:=absent.yaml"], "absent.yaml: No such file"),
        (["-p", f"calibration:={CONFIG / 'flow.yaml'}"], "no `camera_matrix`, `cam0`"),
        (["--params-file", "absent.yaml"], "absent.yaml"),
    ],
)
def test_a_wrong_start_is_one_line(rig, ros_args, cause):
    node = rig.flow_node(*ros_args, prelude="import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''")
    assert rig.ended(node) == 1
    (line,) = node.log.splitlines()
    assert cause in line
