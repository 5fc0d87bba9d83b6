import struct
import tracemalloc

import numpy as np
import pytest
import wire_formats as wire
from hypothesis import given
from hypothesis import strategies as st
from wire_formats import ARRAY, EPOCH_NS, PACKET, SIZE, event_array, packet, rows

from radflow_ros.errors import RadflowError
from radflow_ros.io.codecs import packet_header
from radflow_ros.io.codecs.encode import event_packet
from radflow_ros.io.codecs.messages import MessageDecoder, choose_topic, is_event_type

ENCODERS = {"mono": wire.mono, "libcaer": wire.libcaer, "libcaer_cmp": wire.libcaer_cmp}
SOME = [(1000, 1, 2, 1), (2000, 639, 479, 0), (5000, 0, 0, 1)]
frame_ids = st.text("abé/_", max_size=9)


@st.composite
def streams(draw):
    """Events on whole µs, with runs along rows and columns that encode as vectors."""
    t, events = 0, []
    for _ in range(draw(st.integers(0, 12))):
        t += 1000 * draw(st.sampled_from([0, 1, 4095, 4096, 100_000]))
        x, y, p = draw(st.tuples(st.integers(0, 599), st.integers(0, 439), st.integers(0, 1)))
        along_x = draw(st.booleans())
        steps = sorted(draw(st.sets(st.integers(0, 40), min_size=1, max_size=10)))
        events += [(t, x + step * along_x, y + step * (not along_x), p) for step in steps]
    return events


def later(events, ns):
    return [(t + ns, x, y, p) for t, x, y, p in events]


def message(encoding, events, **fields):
    """(type, bytes) in any encoding, or for None as an array of structs."""
    if encoding is None:
        return ARRAY, event_array(events, **fields)
    return PACKET, packet(encoding, {**ENCODERS, "evt3": wire.evt3}[encoding](events), **fields)


every_encoding = pytest.mark.parametrize("encoding", [None, "evt3", *ENCODERS])


@given(streams(), st.booleans(), frame_ids)
def test_arrays_of_structs_round_trip(events, ros1, frame_id):
    events = later(events, EPOCH_NS + 123)
    decoded = MessageDecoder(ARRAY, ros1).decode(event_array(events, ros1, stamp_ns=EPOCH_NS + 7, frame_id=frame_id))
    assert rows(decoded.events) == events
    assert (decoded.size, decoded.frame_id, decoded.stamp_ns) == (SIZE, frame_id, EPOCH_NS + 7)


@pytest.mark.parametrize("count", [1, 700, 20_000])
def test_later_packets_leave_the_events_of_earlier_ones_alone(count):
    decoder, sent = (
        MessageDecoder(PACKET),
        [rows(wire.random_events(count, seed=seed)) for seed in range(min(40, 60_000 // count))],
    )
    decoded = [decoder.decode(packet("libcaer_cmp", wire.libcaer_cmp(events))).events for events in sent]
    assert [rows(events) for events in decoded] == sent


@given(streams(), st.sampled_from(sorted(ENCODERS)), st.booleans(), frame_ids)
def test_packets_round_trip(events, encoding, ros1, frame_id):
    base = EPOCH_NS + 123
    events = later(events, base)
    raw = packet(encoding, ENCODERS[encoding](events, base), ros1, frame_id=frame_id, base=base)
    decoded = MessageDecoder(PACKET, ros1).decode(raw)
    assert (rows(decoded.events), decoded.size, decoded.frame_id) == (events, SIZE, frame_id)


@given(streams(), st.integers(2**24 - 300_000, 2**24 - 1), st.lists(st.integers(0, 200), max_size=12), st.booleans())
def test_evt3_round_trips_over_a_wrap_however_it_is_cut(events, first_us, cuts, ros1):
    events = later(events, 1000 * first_us)
    stream = wire.evt3(events, high=(first_us >> 12) - 1)
    edges = [0, *sorted(2 * cut for cut in cuts), len(stream) + 400]
    decoder = MessageDecoder(PACKET, ros1, stamp="raw")
    packets = [packet("evt3", stream[edges[k] : edges[k + 1]], ros1, seq=k) for k in range(len(edges) - 1)]
    assert [row for raw in packets for row in rows(decoder.decode(raw).events)] == events
    assert not decoder.drops


def test_libcaer_wraps_within_a_packet_but_not_for_an_unsorted_event():
    events = [(1000 * (2**31 + step), 1, 2, 1) for step in (-5, -6, -1, 0, 3)]
    assert rows(MessageDecoder(PACKET).decode(packet("libcaer", wire.libcaer(events))).events) == events


def test_libcaer_events_marked_invalid_are_left_out():
    data = bytearray(wire.libcaer(SOME))
    data[8] &= 0xFE
    assert rows(MessageDecoder(PACKET).decode(packet("libcaer", bytes(data))).events) == [SOME[0], SOME[2]]


@given(streams(), st.integers(-(10**12), EPOCH_NS), frame_ids, st.integers(0, 2**64 - 1))
def test_the_players_packets_keep_every_nanosecond(events, offset, frame_id, seq):
    events = [(t + offset + x % 7, x, y, p) for t, x, y, p in events]
    raw = event_packet(wire.batch(events), SIZE, seq, frame_id)
    assert rows(MessageDecoder(PACKET).decode(raw).events) == events
    if offset >= 0:
        times = [event[0] for event in events] or [0]
        data = wire.mono(events, min(times))
        assert raw == packet("mono", data, stamp_ns=max(times), frame_id=frame_id, seq=seq, base=min(times))


def test_a_packet_too_long_to_encode_is_refused():
    with pytest.raises(RadflowError, match=r"cannot span 5\.0 s"):
        event_packet(wire.batch([(0, 0, 0, 0), (5 * 10**9, 0, 0, 0)]), SIZE, 0, "")


def decodes_or_refuses(decoder, raw):
    try:
        found = decoder.decode(raw, EPOCH_NS)
    except RadflowError as error:
        assert "\n" not in str(error)
    else:
        width, height = found.size
        assert all(0 <= x < width and 0 <= y < height and p in (0, 1) for _, x, y, p in rows(found.events))


@every_encoding
@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), max_size=4), st.booleans())
def test_changed_bytes_give_events_or_our_error(encoding, changes, ros1):
    type_name, whole = message(encoding, SOME, ros1=ros1, stamp_ns=EPOCH_NS)
    raw, decoder = bytearray(whole), MessageDecoder(type_name, ros1, stamp="host")
    for at, value in changes:
        raw[at % len(raw)] = value
        decodes_or_refuses(decoder, bytes(raw))
    assert len(decoder.decode(whole).events) == len(SOME)


@given(st.lists(st.binary(max_size=200), max_size=4), st.sampled_from(["evt3", *ENCODERS]), st.booleans())
def test_arbitrary_bytes_give_events_or_our_error(payloads, encoding, ros1):
    decoder = MessageDecoder(PACKET, ros1)
    for payload in payloads:
        decodes_or_refuses(decoder, packet(encoding, payload[: len(payload) // 8 * 8], ros1))
        decodes_or_refuses(decoder, payload)
        decodes_or_refuses(MessageDecoder(ARRAY, ros1), payload)


@every_encoding
@pytest.mark.parametrize("ros1", [False, True])
def test_a_message_cut_anywhere_is_rejected_and_counted(encoding, ros1):
    type_name, raw = message(encoding, SOME, ros1=ros1)
    decoder = MessageDecoder(type_name, ros1)
    for length in range(len(raw)):
        with pytest.raises(RadflowError, match="truncated"):
            decoder.decode(raw[:length])
    assert decoder.drops == {"rejected_packets": len(raw)}


@pytest.mark.parametrize("encoding", [None, "mono"])
def test_a_count_that_lies_allocates_nothing(encoding):
    type_name, raw = message(encoding, [])
    tracemalloc.start()
    with pytest.raises(RadflowError, match="truncated"):
        MessageDecoder(type_name).decode(raw[:-4] + struct.pack("<I", 2**32 - 1))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100_000


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (packet("evt9", b"\0\0"), "unknown encoding 'evt9'"),
        (packet("evt3", b"\0\0", big_endian=True), "big-endian"),
        (b"\0\0" + packet("evt3", b"")[2:], "big-endian"),
        (packet("mono", b"\0" * 9), "truncated"),
        (packet("mono", b"", size=(5000, 10)), "1 to 4096"),
        (packet("mono", b"", size=(0, 0)), "width and height"),
        (packet("mono", b"", base=2**62), "time_base"),
        (packet("evt3", b"\xff\x4f" * 2_800_000), "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_rejection_names_its_cause(raw, cause):
    with pytest.raises(RadflowError, match=cause):
        MessageDecoder(PACKET).decode(raw)


def test_a_message_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(packet_header, "MAX_MESSAGE_BYTES", 1 << 20)
    with pytest.raises(RadflowError, match="limit of 1 MiB"):
        MessageDecoder(PACKET).decode(packet("mono", bytes(1 << 20)))


@every_encoding
def test_events_outside_the_sensor_are_dropped_and_counted(encoding):
    type_name, raw = message(encoding, [(0, 640, 0, 1), *SOME, (6000, 5, 479, 1), (6000, 5, 480, 1)])
    decoder = MessageDecoder(type_name)
    assert rows(decoder.decode(raw).events) == [*SOME, (6000, 5, 479, 1)]
    assert decoder.drops == {"outside_sensor": 2}


@every_encoding
def test_the_given_size_serves_only_messages_that_state_none(encoding):
    type_name, raw = message(encoding, SOME, size=(0, 0))
    decoder = MessageDecoder(type_name, size=(700, 500))
    decoded = decoder.decode(raw)
    assert (rows(decoded.events), decoded.size) == (SOME, (700, 500))
    assert decoder.decode(message(encoding, SOME)[1]).size == SIZE


@every_encoding
def test_an_empty_packet_gives_no_events(encoding):
    type_name, raw = message(encoding, [], stamp_ns=EPOCH_NS)
    assert len(MessageDecoder(type_name, stamp="host").decode(raw).events) == 0


def test_triggers_and_unknown_words_are_no_events():
    others = wire.pack("H", [word_type << 12 | 0x123 for word_type in (1, 7, 9, 10, 11, 12, 13, 14, 15)])
    stream = wire.evt3(SOME)
    decoder = MessageDecoder(PACKET)
    assert rows(decoder.decode(packet("evt3", stream[:8] + others + stream[8:])).events) == SOME
    assert len(decoder.decode(packet("trigger", bytes(16))).events) == 0


def test_a_polarity_of_minus_one_is_off():
    raw = event_array([(0, 1, 1, 1)])
    assert MessageDecoder(ARRAY).decode(raw[:-1] + b"\xff").events.p.tolist() == [0]


def test_packets_own_their_arrays():
    decoder = MessageDecoder(PACKET)
    first, second = (decoder.decode(packet("mono", wire.mono(SOME))).events for _ in range(2))
    assert first.t.flags.writeable
    assert not np.shares_memory(first.t, second.t)


def test_the_family_is_told_by_package():
    for package in ("dvs_msgs", "prophesee_event_msgs", "dv_ros_msgs", "dv_ros2_msgs"):
        assert rows(MessageDecoder(f"{package}/EventArray").decode(event_array(SOME)).events) == SOME
    old_name = MessageDecoder("event_array_msgs/msg/EventArray")
    assert rows(old_name.decode(packet("mono", wire.mono(SOME))).events) == SOME
    assert not is_event_type("other_msgs/msg/EventArray")
    with pytest.raises(RadflowError, match="not an event message"):
        MessageDecoder("sensor_msgs/msg/Image")


def test_the_only_or_the_left_topic_is_chosen():
    assert choose_topic(["/a"]) == "/a"
    assert choose_topic(["/davis/right/events", "/davis/left/events"]) == "/davis/left/events"
    assert choose_topic(["/camRight/events", "/camLeft/events"]) == "/camLeft/events"
    with pytest.raises(RadflowError, match=r"/front/right/events, /rear/left/events.*--topic"):
        choose_topic(["/rear/left/events", "/front/right/events"])
