"""Every real recording against the figures that independent readers gave."""

import numpy as np
import pytest
from wire_formats import PACKET, packet

from radflow_ros.events.batch import Events
from radflow_ros.io.codecs.messages import MessageDecoder
from radflow_ros.io.codecs.packet_header import read_packet_header
from radflow_ros.io.readers import prophesee
from radflow_ros.io.readers.bags.ros2 import SqliteBag
from radflow_ros.io.readers.formats import open_events
from radflow_ros.io.readers.text import source as text

VGA, HD, DAVIS = (640, 480), (1280, 720), (346, 260)
EVENTS_1 = (VGA, 343474, 7139845000, 9218023000, 116731888, 80879209, 125183)
EVENTS_2 = (DAVIS, 571266, 1744227144732712000, 1744227145732708000, 118469679, 78763572, 211043)
# size, count, first and last ns, sum of x, sum of y, ON
FIGURES = {
    "ecd_boxes_rotation/events.txt": (None, 30000, 13582595999, 13595874999, 3945726, 2879457, 13540),
    "ecd_shapes_rotation/events.txt": (None, 20000, 2097134001, 2195729000, 2415079, 2219157, 8560),
    "ecd_slider_depth/events_chunk.txt": (None, 50000, 3811000, 174156000, 5741863, 5095686, 21147),
    "bags/test_events_1": EVENTS_1,
    "bags/test_events_1/test_events_1.db3": EVENTS_1,
    "bags/test_events_1/metadata.yaml": EVENTS_1,
    "bags/test_events_1.bag": EVENTS_1,
    "bags/test_data_evt3_trigger": (HD, 82469, 14224870000, 15476187000, 42078718, 31656267, 41439),
    "bags/test_data_libcaer_rollover": (
        *(VGA, 334331, 1702309120762236018, 1702309122762222018),
        *(111651612, 82801007, 181908),
    ),
    "bags/test_events_2": EVENTS_2,
    "bags/test_events_2/test_events_2_0.mcap": EVENTS_2,
    "bags/test_data_mono_cd": (VGA, 100, 0, 99000, 34450, 26450, 50),
    "aedat4/demo-01.aedat4": (DAVIS, 319512, 1643243628737093000, 1643243629248083000, 52911189, 50906193, 166736),
    "prophesee/evt2_sample.raw": (VGA, 539481, 1317888000, 1367888000, 171811022, 110162026, 367855),
    "prophesee/evt3_sample.raw": (HD, 219596, 11718656000, 11727457000, 159113225, 85638051, 115532),
    "prophesee/sample_ncars.dat": (None, 2009, 0, 99952000, 93457, 40463, 1350),
}
TIME_SUMS = {  # ns, modulo 2**64
    "bags/test_events_1": 2851601611994000,
    "bags/test_events_1.bag": 2851601611994000,
    "bags/test_data_evt3_trigger": 1222326831810000,
    "bags/test_data_libcaer_rollover": 15762826572202229126,
    "bags/test_events_2": (335555680277000 + 571266 * 1744227144732712000) % 2**64,
    "bags/test_data_mono_cd": 4950000,
}


def check(name, size, events):
    sums = (int(column.sum()) for column in (events.x, events.y, events.p))
    assert (size, len(events), events.t[0], events.t[-1], *sums) == FIGURES[name]
    if name in TIME_SUMS:
        assert sum(events.t.tolist()) % 2**64 == TIME_SUMS[name]


@pytest.mark.parametrize("name", FIGURES)
def test_counts_and_sums_also_on_a_second_reading(data, name, caplog):
    with open_events(data / name, need_size=False) as recording:
        for _ in range(2):
            check(name, recording.known_size, Events.joined(list(recording)))
            assert recording.progress == 1
            assert not recording.drops
    assert not caplog.messages


@pytest.mark.parametrize("name", [name for name in FIGURES if name.startswith(("prophesee", "ecd"))])
def test_files_read_in_awkward_blocks(data, name, monkeypatch):
    monkeypatch.setattr(prophesee, "_BLOCK_BYTES", 8 * 127)
    monkeypatch.setattr(text, "_BLOCK_BYTES", 10_007)
    with open_events(data / name, need_size=False) as recording:
        check(name, recording.known_size, Events.joined(list(recording)))


@pytest.mark.parametrize("name", ["bags/test_events_1", "bags/test_data_evt3_trigger"])
def test_evt3_cut_into_packets_anywhere(data, name):
    bag = SqliteBag(next((data / name).glob("*.db3")), pytest.fail)
    messages = [message.data for message in bag.messages(bag.topics)]
    bag.close()
    packet_headers = [read_packet_header(raw, ros1=False, structs=False) for raw in messages]
    stream = b"".join(raw[at.start : at.start + at.length] for raw, at in zip(messages, packet_headers, strict=True))
    anywhere = np.random.default_rng(0).integers(0, len(stream) // 2, 1000)
    cuts = 2 * np.sort([*range(300), *anywhere, len(stream) // 2])
    size, decoder = FIGURES[name][0], MessageDecoder(PACKET, stamp="raw")
    packets = (packet("evt3", stream[cuts[k] : cuts[k + 1]], size=size, seq=k) for k in range(len(cuts) - 1))
    check(name, size, Events.joined([decoder.decode(raw).events for raw in packets]))


@pytest.mark.parametrize("name", ["bags/test_events_1", "bags/test_events_1.bag", "bags/test_data_evt3_trigger"])
def test_evt3_on_ros_time_keeps_its_order_and_pace(data, name):
    with open_events(data / name, ros_time=True) as mapped, open_events(data / name) as own:
        t, sensor_t = (Events.joined(list(recording)).t for recording in (mapped, own))
    assert t[0] > 1.6e18
    assert (np.diff(t) >= 0).all()
    assert np.ptp(t - sensor_t) < 0.005 * np.ptp(sensor_t)


@pytest.mark.parametrize(
    ("name", "unit", "figures"),
    [
        ("evbench_pan_tilt/seq_0003_e.mat", "us", (321343, 422035707000, 423160417000, 35297785, 30574607, 116923)),
        ("mvsec_indoor_flying1/truth.npz", None, (37187, 24 * 10**9, 24224350000, 8501204, 4981092, 25381)),
    ],
)
def test_real_matlab_and_numpy_files(data, name, unit, figures):
    with open_events(data / name, time_unit=unit, need_size=False) as recording:
        events = Events.joined(list(recording))
    assert (len(events), events.t[0], events.t[-1], events.x.sum(), events.y.sum(), events.p.sum()) == figures


def test_a_fifth_column_is_skipped_when_named(data):
    path = data / "mvsec_indoor_flying1" / "events.txt"
    with open_events(path, size=(1000, 1000), columns="t,x,y,_,p") as recording:
        events = Events.joined(list(recording))
    table = np.loadtxt(path)
    table = table[(table[:, 1:3] > -0.5).all(axis=1)]
    assert len(events) == len(table)
    assert np.abs(events.x - table[:, 1]).max() <= 0.5
    assert np.array_equal(events.t, np.rint(table[:, 0] * 1e9))
