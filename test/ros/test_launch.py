"""launch/flow.launch.py, wherever `ros2` is on the PATH and this package is built."""

import os
import re
import shutil

import cv2
import numpy as np
import pytest
from bag_writing import write_mvsec_bag
from rig import SHIFT, SIZE, moving, pixels, shows

from radflow_ros.resources import MODELS

pytestmark = pytest.mark.skipif(not shutil.which("ros2"), reason="ros2 is not on the PATH")


def launch(rig, **arguments):
    given = [f"{name}:={value}" for name, value in {"namespace": rig.namespace, **arguments}.items()]
    environment = {**os.environ, "ROS_LOG_DIR": str(rig.folder), "DISPLAY": ""}
    return rig.run(["ros2", "launch", "--noninteractive", "radflow_ros", "flow.launch.py", *given], env=environment)


def test_a_bag_gives_flow_and_the_launch_ends_with_it(rig, tmp_path):
    folder = tmp_path / "my flights: #1 [$HOME]"
    folder.mkdir()
    bag = write_mvsec_bag(folder / "a b.bag", moving(seconds=0.5), SIZE)
    model = shutil.copy(MODELS / "small/model.onnx", folder / "it's mine.onnx")
    live_camera = rig.camera("live/events")
    process = launch(rig, bag=bag, events="/davis/right/events", model=model, use_sim_time="true", speed=0.5)
    flows = rig.outputs()
    rig.until(lambda: flows and shows(flows[-1], (-SHIFT[0], SHIFT[1])))
    assert live_camera.get_subscription_count() == 0
    assert rig.ended(process) == 0
    assert "Traceback" not in process.log


def test_a_bag_alone_leaves_a_video_and_a_summary(rig, tmp_path):
    events, params = moving(seconds=0.5), tmp_path / "mine.yaml"
    params.write_text("/**:\n  ros__parameters: {dense: true}\nflow_node:\n  ros__parameters: {rate: 100.0}")
    process = launch(rig, bag=write_mvsec_bag(tmp_path / "a.bag", events, SIZE), params=params, rate=10, speed=0.5)
    assert rig.ended(process) == 0
    estimates = re.search(rf"summary: {len(events):,} events in \d+ packets gave (\d+) estimates", process.log)
    assert 2 <= int(estimates[1]) <= 6
    video = cv2.VideoCapture(re.search(r"watch the flow in (.+\.mp4)", process.log)[1])
    assert video.read()[1].std() > 10
    assert "driver" not in process.log


def test_a_live_camera_is_found_and_ctrl_c_is_clean(rig):
    camera, process = rig.camera("event_camera/events"), launch(rig, frame_id="007", dense="True", output_scale=1)
    flows = rig.outputs()
    assert shows(rig.stream(rig.connected(camera), flows, moving())[-1])
    assert flows[-1].header.frame_id == "007"
    assert np.isfinite(pixels(flows[-1])).all()
    assert process.stop() == 0
    assert "process has finished cleanly" in process.log


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"bag": "absent.bag"}, "absent.bag does not exist"),
        ({"model": "absent.onnx", "respawn": "true"}, "there is no model file absent.onnx"),
        ({"params": "absent.yaml"}, "there is no parameter file absent.yaml"),
        ({"rtae": 30}, "there is no launch argument rtae: did you mean rate?"),
        ({"rate": "fast"}, "rate must be of type float, not 'fast'"),
    ],
)
def test_a_failed_start_ends_the_launch(rig, arguments, cause):
    process = launch(rig, **arguments)
    assert rig.ended(process) != 0
    assert cause in process.log
    assert "Traceback" not in process.log
