"""The live benchmark: that it runs, and its arithmetic. How fast this machine is, is not tested."""

import re
import sys

import numpy as np
import pytest
from rig import SIZE

from radflow_ros.benchmark.live.measurement import Arrival, Burst, Measurement
from radflow_ros.benchmark.live.packet_sequence import soak_sequence
from radflow_ros.benchmark.live.report import report
from radflow_ros.evaluation.timing import simulated_stream
from radflow_ros.io.codecs.messages import MessageDecoder


def test_bench_measures_the_real_node(rig):
    arguments = ["bench", "--size", "160x120", "--seconds", "2", "--rate", "20", "--events", "0.6", "--stalled"]
    bench = rig.run([sys.executable, "-m", "radflow_ros.cli.main", *arguments, "--model", "tiny"])
    assert rig.ended(bench) == 0
    assert all(word in bench.log for word in ("160x120", "stalled", "libcaer_cmp", "total/DIS"))
    assert 0 < float(re.search(r"output rate +\| ([\d.]+) Hz", bench.log)[1]) <= 22
    assert 50 < int(re.search(r"memory +\| (\d+) MB", bench.log)[1]) < 500


def test_the_soak_holds_a_gap_lost_packets_and_a_burst():
    sequence = soak_sequence(simulated_stream(SIZE, 100_000, 300_000))
    decoder = MessageDecoder("event_camera_msgs/msg/EventPacket")
    counts = np.array([len(decoder.decode(packet.data).events) for packet in sequence])
    steps = np.diff([packet.t_ns for packet in sequence], prepend=sequence[0].t_ns) / 1e9
    in_burst = np.array([packet.burst_events > 0 for packet in sequence])
    assert steps.min() >= 0
    assert ((steps > 0.5) & (steps < 1)).sum() == 1
    assert decoder.drops["lost_packets"] > 10
    assert counts[in_burst].sum() / steps[in_burst].sum() == pytest.approx(50e6, rel=1e-4)


def test_the_report_sets_bursts_apart():
    def latency(sent):
        return 0.2 if 4 <= sent < 4.795 else 2**-7

    rates = {"events_per_second": "1e6", "estimates_per_second": "65"}
    measurement = Measurement(
        ended_at=10,
        cpu_seconds=4,
        peak_bytes=300_000_000,
        resident_bytes=[200_000_000] * 10,
        arrivals=[Arrival(sent, sent + latency(sent)) for sent in np.arange(640) / 64],
        bursts=[Burst(4, 4.5, 25_000_000)],
        reports=[{"size": "8x8", "precision": "FP32", "device": "cpu", **rates, "drops.late": "3"}],
    )
    rows = report(measurement)
    assert rows["output rate"] == "64.0 Hz received, 65.0 Hz published"
    assert (rows["CPU"], rows["drops"]) == ("40% of a core; 0.0% when idle", "late 3")
    assert rows["latency"] == "median 7.8 ms, 99th percentile 7.8 ms"
    assert (rows["bursts"], rows["after each burst"]) == ("1, sent at 50.0 Mev/s", "0.30 s")
