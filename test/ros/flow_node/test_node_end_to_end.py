"""The real player and the real node, over DDS."""

import signal

import numpy as np
import pytest
from bag_writing import write_mvsec_bag
from rig import EPOCH_NS, MS, SIZE, moving, pixels, shows, stamp_ns

from radflow_ros import Events


@pytest.fixture
def bag(tmp_path):
    return write_mvsec_bag(tmp_path / "moving.bag", moving(seconds=0.5), SIZE)


def test_an_mvsec_bag_gives_the_true_direction_and_speed(rig, data, tmp_path):
    truth = np.load(data / "mvsec_indoor_flying1/truth.npz")
    events = Events.of(np.rint(truth["t"] * 1e9).astype(np.int64) + EPOCH_NS, truth["x"], truth["y"], truth["p"])
    rig.flow_node()
    flows, sigmas, previews = rig.outputs("flow"), rig.outputs("sigma"), rig.outputs("preview")
    player = rig.start("play", write_mvsec_bag(tmp_path / "indoor_flying1_data.bag", events))
    assert rig.ended(player) == 0
    end_ns = int(events.t[-1])
    rig.until(lambda: all(images and stamp_ns(images[-1]) == end_ns for images in (flows, sigmas, previews)))

    flow, sigma, preview = (pixels(images[-1]) for images in (flows, sigmas, previews))
    assert (flows[-1].encoding, flow.dtype, flow.shape) == ("32FC2", np.float32, (260, 346, 2))
    assert (sigmas[-1].encoding, sigma.dtype, sigma.shape) == ("32FC1", np.float32, (260, 346))
    assert (previews[-1].encoding, preview.shape) == ("bgr8", (260 + 22, 346, 3))  # with the legend
    assert flows[-1].header == sigmas[-1].header == previews[-1].header
    assert flows[-1].header.frame_id == "davis_left"
    assert np.array_equal(np.isnan(sigma), np.isnan(flow[..., 0]))

    newest = events.t > end_ns - 30 * MS
    found, true = flow[events.y[newest], events.x[newest]], truth["flow_instant"][newest]
    known = np.isfinite(found[:, 0])
    assert known.mean() > 0.7
    found, true = (complex(*vectors[known].mean(axis=0)) for vectors in (found, true))
    assert abs(np.angle(found / true, deg=True)) < 10
    assert abs(found / true) == pytest.approx(1, abs=0.2)


def test_a_libcaer_driver_bag_gives_flow_on_its_own_clock(rig, data):
    rig.flow_node()
    flows = rig.outputs()
    rig.start("play", data / "bags/test_events_2")
    rig.until(lambda: flows and stamp_ns(flows[-1]) > 1744227145732708000 - MS)
    assert np.isfinite(pixels(flows[-1])).mean() > 0.2
    _, values = rig.status()
    assert not {"drops.lost_packets", "drops.rejected_packets"} & values.keys()


def test_images_of_an_odd_length_arrive_whole(rig, tmp_path):
    size = (347, 261)
    events = moving(size)
    rig.flow_node()
    outputs = [rig.outputs(name) for name in ("flow", "sigma", "preview")]
    rig.start("play", write_mvsec_bag(tmp_path / "odd.bag", events, size))
    rig.until(lambda: all(images and stamp_ns(images[-1]) == events.t[-1] for images in outputs))
    assert [pixels(images[-1]).shape for images in outputs] == [(261, 347, 2), (261, 347), (283, 347, 3)]
    assert shows(outputs[0][-1])


def test_half_speed_gives_the_same_flow(rig, bag):
    rig.flow_node()
    flows = rig.outputs()
    rig.start("play", bag, "--speed", 0.5)
    rig.until(lambda: flows and stamp_ns(flows[-1]) == moving(seconds=0.5).t[-1])
    assert shows(flows[-1])
    assert len(flows) <= 0.5 * 60 + 1  # The rate is in sensor time.


def test_loops_pauses_and_restarts_of_either_side(rig, bag):
    node = rig.flow_node(use_sim_time="true")
    flows = rig.outputs()
    player = rig.start("play", bag, "--loop")

    def flow_returns():
        flows.clear()
        rig.until(lambda: flows and shows(flows[-1]))

    flow_returns()
    rig.until(lambda: (np.diff([stamp_ns(flow) for flow in flows]) < 0).any())
    flow_returns()

    player.popen.send_signal(signal.SIGSTOP)  # /clock stands still, and diagnostics must not.
    rig.status(lambda status, values: values["state"] == "waiting for events")
    rig.status(lambda status, values: values["packets_per_second"] == "0.0")
    player.popen.send_signal(signal.SIGCONT)
    flow_returns()

    assert player.stop() == 0
    rig.status(lambda status, values: values["state"] == "waiting for events")
    player = rig.start("play", bag, "--loop")
    flow_returns()

    assert node.stop() == 0
    rig.until(lambda: not rig.node.count_publishers(f"{rig.namespace}/radflow/flow"))
    rig.flow_node()
    rig.outputs("sigma")
    flow_returns()
    assert player.stop(signal.SIGTERM) == 0
    assert "Traceback" not in node.log + player.log
