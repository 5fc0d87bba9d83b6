"""What cameras, subscribers and our own code do wrong must not end the node, nor pass unreported."""

import itertools
import signal
import sys

import numpy as np
from rig import EPOCH_NS, MS, SIZE, cut, later, mono, moving, pixels, shows, stamp_ns

# isort: split
from diagnostic_msgs.msg import DiagnosticStatus
from std_srvs.srv import Trigger

from radflow_ros import Events
from radflow_ros.io.codecs.encode import event_packet

SECOND = 1000 * MS


def started(rig, *ros_args, **options):
    camera, node = rig.camera(), rig.flow_node(*ros_args, **options)
    flows = rig.outputs()
    return node, rig.connected(camera), flows


def test_bad_packets_are_counted_and_change_nothing(rig):
    node, camera, flows = started(rig)
    seq, some = itertools.count(), moving()[:50]

    def pack(part):
        """Before each true packet, one of each fault. The true one has a stray at each side, and a stranger."""
        camera.publish(event_packet(some, SIZE, 0, "camera")[:-100])
        camera.publish(mono(some, next(seq), encoding="evt4"))
        camera.publish(mono(some, size=(5000, 5000)))
        camera.publish(mono(some, is_bigendian=True))
        camera.publish(mono(some[:0], next(seq)))
        next(seq)  # lost
        t, x = part.t.copy(), part.x.copy()
        t[100] -= SECOND
        t[200] += SECOND
        x[300] = SIZE[0]
        return mono(Events.of(t, x, part.y, part.p), next(seq))

    results = rig.stream(camera, flows, moving(), pack)
    assert [stamp_ns(flow) for flow in results] == [part.t[-1] for part in cut(moving())[:-1]]
    assert all(shows(flow) for flow in results[5:])
    count = len(results)
    rig.drops(rejected_packets=4 * count, lost_packets=count, stray_time=2 * count, outside_sensor=count)
    assert "rejected a packet: the message is truncated" in node.log
    assert 1 <= node.log.count("rejected a packet") < count
    assert "lost_packets" in node.log
    rig.status(lambda status, values: status.level == DiagnosticStatus.OK or "no events" in status.message)


def test_jumps_resets_and_changes_of_size_start_afresh(rig):
    _, camera, flows = started(rig)

    def resumes(events, shift, size=SIZE):
        results = rig.stream(camera, flows, events, lambda part: mono(part, size=size))
        assert [stamp_ns(flow) for flow in results] == [part.t[-1] for part in cut(events)[:-1]]
        assert (results[0].width, results[0].height) == size
        assert not (np.nan_to_num(pixels(results[0])) @ shift < -0.3 * np.dot(shift, shift)).any()
        assert all(shows(flow, shift) for flow in results[4:])

    forth, back = (200, 0), (-200, 0)
    resumes(moving(shift=forth), forth)
    resumes(moving(shift=back), back)  # Time jumps back.
    resumes(later(moving(shift=forth), 86_400 * SECOND), forth)
    assert rig.call(Trigger, "radflow/reset").success
    resumes(later(moving(shift=back), 86_400 * SECOND + 280 * MS), back)
    resumes(later(moving((173, 131), forth), 86_400 * SECOND + 560 * MS), forth, (173, 131))
    rig.drops(size_changes=1)


def test_streams_without_motion_give_no_flow(rig):
    _, camera, flows = started(rig)
    rng, count = np.random.default_rng(0), 6000
    x, y, p = (rng.integers(0, high, count) for high in (*SIZE, 2))
    x[::3], y[::3] = 40, 30  # a hot pixel
    noise = Events.of(EPOCH_NS + np.arange(count) * 50_000, x, y, p)
    rig.stream(camera, flows, noise)
    for index, length in enumerate([1, 500, 1, 500, 500]):  # one event, and equal timestamps
        part = noise[:length]
        camera.publish(mono(Events.of(np.full(length, noise.t[-1] + index * 20 * MS), part.x, part.y, part.p)))
    rig.until(lambda: stamp_ns(flows[-1]) == noise.t[-1] + 80 * MS)
    assert max((np.hypot(*np.nan_to_num(pixels(flow)).T) > 10).mean() for flow in flows) < 0.005
    _, values = rig.status(lambda status, values: "drops.hot_pixel_events" in values)
    assert "drops.failed_estimates" not in values


def test_a_backlog_is_shed_newest_first_and_reported(rig):
    """The node is held up in its first packet, while 48 MB of a 50 Mev/s burst arrive."""
    gate = rig.folder / "gate"
    prelude = f"""
import os, time
from radflow_ros.io.codecs.messages import MessageDecoder
decode = MessageDecoder.decode
def held(*arguments):
    while not os.path.exists({str(gate)!r}):
        print("held", flush=True)
        time.sleep(0.05)
    return decode(*arguments)
MessageDecoder.decode = held
"""
    reliable = f"qos_overrides.{rig.namespace}/events.subscription.reliability:=reliable"
    camera, node = rig.camera(reliable=True), rig.flow_node("-p", reliable, prelude=prelude, max_window_events=6000)
    flows = rig.outputs()
    rig.connected(camera).publish(mono(moving()[:0]))
    rig.until(lambda: "held" in node.log)
    rng, count = np.random.default_rng(0), 50_000
    for index in range(-120, 0):
        t = EPOCH_NS + index * MS + np.arange(count) * 20
        camera.publish(event_packet(Events.of(t, *(rng.integers(0, high, count) for high in (*SIZE, 2))), SIZE, 0, ""))
    camera.wait_for_all_acked()
    rig.status(lambda status, values: int(values.get("drops.shed_packets", 0)) >= 37)
    gate.touch()
    rig.until(lambda: flows and stamp_ns(flows[-1]) == t[-1])
    assert len(flows) <= 2
    assert not np.isfinite(pixels(flows[-1])).any()
    assert shows(rig.stream(camera, flows, moving())[-1])
    rig.status(lambda status, values: "drops.thinned_windows" in values)


def test_a_flood_of_tiny_packets_gives_flow_at_the_rate(rig):
    _, camera, flows = started(rig)
    events = moving(seconds=0.1)
    for seq, part in enumerate(cut(events, 200_000)):
        camera.publish(event_packet(part, SIZE, seq, "camera"))
    rig.node.destroy_publisher(camera)
    rig.until(lambda: flows and stamp_ns(flows[-1]) > events.t[-1] - 17 * MS)
    assert shows(flows[-1])
    assert len(flows) <= 7


def test_an_exception_in_inference_shows_and_passes(rig):
    switch = rig.folder / "broken"
    prelude = f"""
import os
from radflow_ros.flow.model.iteration import Model
run = Model.run
def failing(model, **inputs):
    if os.path.exists({str(switch)!r}):
        raise MemoryError("out of luck")
    return run(model, **inputs)
Model.run = failing
"""
    node, camera, flows = started(rig, prelude=prelude)
    switch.touch()
    camera.publish(mono(cut(moving())[0]))
    status, values = rig.status(lambda status, values: status.level == DiagnosticStatus.ERROR)
    assert "MemoryError('out of luck')" in status.message
    assert values["drops.failed_estimates"] == "1"
    assert "out of luck" in node.log
    assert rig.status()[0].level == DiagnosticStatus.ERROR  # until an estimate succeeds

    switch.unlink()
    assert shows(rig.stream(camera, flows, later(moving(), 300 * MS))[-1])
    rig.status(lambda status, values: status.level != DiagnosticStatus.ERROR)


def test_an_exception_in_one_output_leaves_the_others_and_the_estimator(rig):
    switch = rig.folder / "broken"
    prelude = f"""
import os
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.flow.result import FlowResult
sigma_at, create = FlowResult.sigma_at, FlowEstimator.__init__
def failing(result, size):
    if os.path.exists({str(switch)!r}):
        raise ValueError("no sigma today")
    return sigma_at(result, size)
def announced(estimator, size, *arguments, **options):
    print("a new estimator for", size, flush=True)
    create(estimator, size, *arguments, **options)
FlowResult.sigma_at, FlowEstimator.__init__ = failing, announced
"""
    switch.touch()
    camera, node = rig.camera(), rig.flow_node(prelude=prelude)
    sigmas, previews, flows = (rig.outputs(name) for name in ("sigma", "preview", "flow"))
    assert shows(rig.stream(rig.connected(camera), flows, moving())[-1])
    rig.until(lambda: previews and previews[-1].header == flows[-1].header)
    status, values = rig.drops(failed_outputs=len(flows))
    assert status.level == DiagnosticStatus.ERROR
    assert "radflow/sigma failed: ValueError('no sigma today')" in status.message
    assert "drops.failed_estimates" not in values
    assert node.log.count(f"a new estimator for {SIZE}") == 1
    assert not sigmas

    switch.unlink()
    rig.stream(camera, flows, later(moving(), 300 * MS))
    rig.until(lambda: sigmas)
    rig.status(lambda status, values: status.level != DiagnosticStatus.ERROR)


def test_nothing_is_computed_without_a_subscriber(rig):
    prelude = """
from radflow_ros.flow.result import FlowResult
FlowResult.sigma = property(lambda result: print("sigma was computed", flush=True))
"""
    camera, node = rig.camera(), rig.flow_node(prelude=prelude)
    rig.connected(camera).publish(mono(cut(moving())[0]))
    _, values = rig.status(lambda status, values: float(values["events_per_second"]) > 0)
    assert values["estimates_per_second"] == "0.0"
    assert "network_ms" not in values

    flows, parts = rig.outputs(), (later(cut(moving())[0], index * SECOND) for index in itertools.count(1))
    rig.node.create_timer(0.1, lambda: camera.publish(mono(next(parts))))
    rig.until(lambda: flows)
    status, values = rig.status(lambda status, values: "network_ms" in values)
    assert {"decode_ms", "buffer_ms", "voxel_ms", "publish_ms", "latency_ms"} <= values.keys()
    assert (values["device"], values["precision"], values["size"]) == ("cpu", "FP32", "160x120")
    assert status.hardware_id == f"{rig.namespace}/events"
    assert "sigma was computed" not in node.log


def test_a_frozen_subscriber_stops_nothing(rig):
    _, camera, flows = started(rig)
    program = f"""
import rclpy
from sensor_msgs.msg import Image
rclpy.init()
node = rclpy.create_node("frozen")
node.create_subscription(Image, "{rig.namespace}/radflow/flow", lambda _: print("got", flush=True), 1)
try:
    rclpy.spin(node)
except BaseException:
    pass
"""
    subscriber = rig.run([sys.executable, "-c", program])
    size = (346, 260)  # Its images do not fit one datagram, and soon fill the subscriber's queue.
    events, passes = moving(size), itertools.count()

    def one_pass():
        return rig.stream(camera, flows, later(events, next(passes) * SECOND), lambda part: mono(part, size=size))

    rig.until(lambda: one_pass() and "got" in subscriber.log)
    subscriber.popen.send_signal(signal.SIGSTOP)
    assert all(shows(one_pass()[-1]) for _ in range(5))
    subscriber.stop(signal.SIGKILL)  # Thawed after this long, its DDS sometimes hangs on shutdown.
