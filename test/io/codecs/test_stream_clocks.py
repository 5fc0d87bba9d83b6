"""Lost packets, restarts, and the mapping to ROS time."""

import numpy as np
import pytest
import wire_formats as wire
from wire_formats import ARRAY, EPOCH_NS, PACKET, event_array, packet, rows

from radflow_ros.errors import RadflowError
from radflow_ros.io.clock import HostClock
from radflow_ros.io.codecs.messages import MessageDecoder

MS, S = 10**6, 10**9


def evt3_at(t, seq, stamp_ns=None):
    events = [(t + 1000 * step, step, 1, 1) for step in range(3)]
    return packet("evt3", wire.evt3(events), seq=seq, stamp_ns=EPOCH_NS + t if stamp_ns is None else stamp_ns)


def first_times(decoder, packets):
    return [int(decoder.decode(raw).events.t[0]) for raw in packets]


@pytest.mark.parametrize("is_rejected", [False, True])
def test_after_a_loss_no_event_takes_stale_time_or_line(is_rejected):
    decoder = MessageDecoder(PACKET, stamp="raw")
    decoder.decode(packet("evt3", wire.pack("H", [0x8001, 0x6005, 0x0007, 0x3010, 0x2001])))
    if is_rejected:
        with pytest.raises(RadflowError):
            decoder.decode(b"\0\1")
    words = [0x2002, 0x6001, 0x2003, 0x8002, 0x2004, 0x6009, 0x2005, 0x0008, 0x4FFF, 0x2006]
    events = decoder.decode(packet("evt3", wire.pack("H", words), seq=0 if is_rejected else 4)).events
    assert rows(events) == [((2 * 4096 + 9) * 1000, 6, 8, 0)]
    assert decoder.drops == ({"rejected_packets": 1} if is_rejected else {"lost_packets": 3})


def test_header_stamps_reveal_the_wraps_that_a_long_loss_hides():
    packets = [evt3_at(9 * S, 0), evt3_at(45 * S, 9000), evt3_at(46 * S, 9001)]
    assert first_times(MessageDecoder(PACKET, stamp="raw"), packets) == [9 * S, 45 * S, 46 * S]


@pytest.mark.parametrize("stray", [0x8900, 0x8001])
def test_a_stray_time_high_leaves_no_wrap_behind(stray):
    words = [0x8100, 0x6000, 0x0001, stray, 0x8101, 0x2001]
    assert first_times(MessageDecoder(PACKET), [packet("evt3", wire.pack("H", words))]) == [0x101 * 4096_000]


@pytest.mark.parametrize("stamp", ["raw", "sensor"])
@pytest.mark.parametrize("seqs", [(5, 6, 7), (0, 0, 0)])
def test_a_looping_bag_repeats_its_times(seqs, stamp):
    lap = [evt3_at(t, seq) for t, seq in zip((7 * S, 8 * S, 9 * S), seqs, strict=True)]
    decoder = MessageDecoder(PACKET, stamp=stamp)
    assert first_times(decoder, lap) == first_times(decoder, lap)
    assert decoder.restarts == 1
    assert not decoder.drops


def test_a_restarted_driver_continues_on_ros_time():
    packets = [evt3_at(9 * S, 700), evt3_at(0, 0, stamp_ns=EPOCH_NS + 12 * S)]
    assert first_times(MessageDecoder(PACKET), packets) == pytest.approx([EPOCH_NS + 9 * S, EPOCH_NS + 12 * S], abs=MS)


def test_a_stamp_of_zero_keeps_the_mapping_or_falls_back_on_arrival():
    times = first_times(MessageDecoder(PACKET), [evt3_at(S, 0), evt3_at(2 * S, 1, stamp_ns=0)])
    assert times[1] - times[0] == S
    assert first_times(MessageDecoder(PACKET), [evt3_at(S, 0, stamp_ns=0)]) == [S]
    assert abs(MessageDecoder(PACKET).decode(evt3_at(S, 0, stamp_ns=0), EPOCH_NS).events.t[-1] - EPOCH_NS) < MS


@pytest.mark.parametrize(
    ("header", "expected"),
    [(EPOCH_NS + 5, EPOCH_NS + 5), (0, EPOCH_NS + S), (100 * S, EPOCH_NS + S), (100, EPOCH_NS + S)],
    ids=["the host's", "zero", "an event's time", "seconds as nanoseconds"],
)
def test_stamp_host_takes_a_usable_header_stamp_or_else_arrival(header, expected):
    raw = event_array([(100 * S, 1, 1, 1)], stamp_ns=header)
    assert MessageDecoder(ARRAY, stamp="host").decode(raw, EPOCH_NS + S).events.t.tolist() == [expected]
    assert MessageDecoder(ARRAY).decode(raw, EPOCH_NS + S).events.t.tolist() == [100 * S]


def followed(sensor, stamps):
    """Map packets of 4 ms that begin at the times `sensor`."""
    clock, t = HostClock(), sensor[:, None] + np.array([0, 0, 2 * MS, 4 * MS])
    for times, stamp in zip(t, stamps.tolist(), strict=True):
        clock.map(times, stamp, marks_first=True)
    return t


@pytest.mark.parametrize("drift", [-2e-4, 0, 2e-4])
def test_the_mapping_follows_drift_through_late_and_stray_stamps(drift):
    sensor = np.arange(15_000) * 4 * MS
    truth = EPOCH_NS + sensor + (drift * sensor).astype(np.int64)
    stamps = truth + np.random.default_rng(0).exponential(2 * MS, len(sensor)).astype(np.int64)
    stamps[0] += 10 * MS
    stamps[5000:5200] = stamps[5200]  # a stall
    stamps[7000] -= 3600 * S
    stamps[8000] += 3600 * S
    stamps[9000:9100] = 0
    t = followed(sensor, stamps)
    assert (np.diff(t.ravel()) >= 0).all()
    assert np.abs(t[:, 0] - truth)[1500:].max() < 0.6 * MS
    assert np.abs(np.diff(t[:, 0]) / (4 * MS) - 1).max() <= 0.00501


@pytest.mark.parametrize("step", [-3600 * S, 3600 * S])
def test_a_clock_that_is_set_is_followed(step):
    steady = 7200 * S + np.arange(2000) * 4 * MS
    stepped = steady + step * (np.arange(2000) >= 1000)
    assert np.array_equal(followed(stepped, EPOCH_NS + steady)[:, 0], EPOCH_NS + steady)
    assert np.array_equal(followed(steady, EPOCH_NS + stepped)[1400:, 0], EPOCH_NS + stepped[1400:])
