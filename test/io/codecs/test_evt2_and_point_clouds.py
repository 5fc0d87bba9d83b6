import pytest
import wire_formats as wire
from hypothesis import given
from hypothesis import strategies as st
from test_message_decoding import SOME, decodes_or_refuses, later, streams
from wire_formats import ARRAY, CLOUD, EPOCH_NS, PACKET, SIZE, packet, point_cloud, rows

from radflow_ros.errors import RadflowError
from radflow_ros.io.codecs.messages import MessageDecoder, UnknownSize, event_topics

ENCODERS = {
    "little": ("evt21", wire.evt21),
    "legacy": ("evt21", lambda events: wire.evt21(events, legacy=True)),
    "evt2": ("evt2", lambda events: wire.evt2(events) + b"\0\0\0\xe0" * (len(wire.evt2(events)) // 4 % 2)),
}


@pytest.mark.parametrize("form", ENCODERS)
@given(streams(), st.integers(2**34 - 300_000, 2**34 - 1), st.lists(st.integers(0, 60), max_size=8))
def test_evt2_round_trips_over_a_wrap_however_it_is_cut(form, events, first_us, cuts):
    encoding, encode = ENCODERS[form]
    events = later([(0, 5, 5, 0), *events], 1000 * first_us)
    stream, edges = encode(events), [0, *sorted(8 * cut for cut in cuts), None]
    decoder = MessageDecoder(PACKET, stamp="raw")
    packets = [packet(encoding, stream[edges[k] : edges[k + 1]], seq=k) for k in range(len(edges) - 1)]
    assert [row for raw in packets for row in rows(decoder.decode(raw).events)] == events


def test_evt21_is_mapped_to_ros_time_and_takes_no_stale_time_after_a_loss():
    decoder = MessageDecoder(PACKET)
    first = decoder.decode(packet("evt21", wire.evt21([*SOME, (6000, 640, 0, 1)]), stamp_ns=EPOCH_NS)).events
    assert abs(first.t - EPOCH_NS).max() < 10_000
    events = [(10**6, 1, 1, 1), (2 * 10**6, 2, 2, 1)]
    assert decoder.decode(packet("evt21", wire.evt21(events)[8:], seq=5)).events.x.tolist() == [2]
    assert decoder.drops == {"outside_sensor": 1, "lost_packets": 4}


def test_an_evt21_packet_of_too_many_events_is_refused():
    with pytest.raises(RadflowError, match="over the limit"):
        MessageDecoder(PACKET).decode(packet("evt21", wire.pack("I", [2**32 - 1, 0]) * (2**20 + 1)))


@given(streams(), st.booleans(), st.sampled_from(["<f8", "<i8"]))
def test_carlas_point_clouds_round_trip(events, ros1, t_type):
    events = later(events, 12_345_678_901)
    decoded = MessageDecoder(CLOUD, ros1, SIZE).decode(point_cloud(events, ros1, t_type))
    assert (rows(decoded.events), decoded.frame_id) == (events, "dvs")


def test_a_point_cloud_needs_a_size_and_fields_of_events():
    with pytest.raises(UnknownSize):
        MessageDecoder(CLOUD).decode(point_cloud(SOME))
    decoder = MessageDecoder(CLOUD, size=(10, 10))
    assert rows(decoder.decode(point_cloud(SOME)).events) == [SOME[0], SOME[2]]
    with pytest.raises(RadflowError, match=r"holds no events.*intensity"):
        decoder.decode(point_cloud(SOME, names=("x", "y", "z", "intensity")))
    with pytest.raises(RadflowError, match="not whole nanoseconds"):
        decoder.decode(point_cloud([(0.5, 1, 1, 1), SOME[0]]))
    with pytest.raises(RadflowError, match="not a polarity"):
        decoder.decode(point_cloud([(5, 1, 1, 2)]))


def test_a_lidars_cloud_is_no_event_topic():
    carla = {"/carla/ego/lidar": CLOUD, "/carla/ego/front/events": CLOUD, "/events_image": "sensor_msgs/msg/Image"}
    assert event_topics(carla) == ["/carla/ego/front/events"]
    assert event_topics({**carla, "/camera": ARRAY}) == ["/camera"]


@given(st.binary(max_size=200), st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), max_size=4))
def test_arbitrary_bytes_give_events_or_our_error(payload, changes):
    for encoding in ("evt21", "evt2"):
        decodes_or_refuses(MessageDecoder(PACKET), packet(encoding, wire.evt21(SOME) + payload[: len(payload) & ~7]))
    raw, decoder = bytearray(point_cloud(SOME)), MessageDecoder(CLOUD, size=SIZE)
    for at, value in changes:
        raw[at % len(raw)] = value
        decodes_or_refuses(decoder, bytes(raw))
    decodes_or_refuses(decoder, payload)
