"""How fast each wire format is decoded, from a serialised message to events, beside a plain copy of its bytes."""

from __future__ import annotations

import struct
from collections.abc import Callable
from itertools import islice
from time import perf_counter

import numpy as np

from radflow_ros.benchmark.offline.estimator import copy_seconds
from radflow_ros.evaluation.reports.results import Cell, Table
from radflow_ros.evaluation.timing import Stream, packets
from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.io.codecs.encode import event_packet, message_start, serialised_packet
from radflow_ros.io.codecs.messages import MessageDecoder, warm_up

PACKET, ARRAY = "event_camera_msgs/msg/EventPacket", "dvs_msgs/msg/EventArray"
PACKET_MS = (1, 10)  # Drivers send from 1000 to 100 packets a second.
_MAX_PACKETS, _PASSES = 40, 5
Encoder = Callable[[Events, Size, int], bytes]


def _words(events: Events, line: np.ndarray, place: np.ndarray, base_ns: int, types: tuple[int, ...]) -> bytes:
    """Time and line words where they change, and a word an event. Without vectors, this is the slowest to decode."""
    micros = (events.t - base_ns) // 1000
    values = np.column_stack([micros >> 12 & 0xFFF, micros & 0xFFF, line, place | events.p.astype(int) << 11])
    sent = np.diff(values, axis=0, prepend=-1) != 0
    sent[:, 1] |= sent[:, 0]
    sent[:, 3] = True
    return (values | np.array(types) << 12)[sent].astype("<u2").tobytes()


def evt3_words(events: Events) -> bytes:
    return _words(events, events.y, events.x, 0, (8, 6, 0, 2))


def _evt3(events: Events, size: Size, seq: int) -> bytes:
    return serialised_packet("evt3", evt3_words(events), size, seq, 0, events.t.item(0))


def _libcaer_cmp(events: Events, size: Size, seq: int) -> bytes:
    base_ns = events.t.item(0)
    words = _words(events, events.x, events.y, base_ns, (0, 1, 2, 3))
    return serialised_packet("libcaer_cmp", words, size, seq, base_ns, base_ns)


def _libcaer(events: Events, size: Size, seq: int) -> bytes:
    base_ns, (x, y, p) = events.t.item(0), (column.astype(np.int64) for column in (events.x, events.y, events.p))
    records = 1 | p << 1 | y << 2 | x << 17 | (events.t - base_ns) // 1000 << 32
    return serialised_packet("libcaer", records.tobytes(), size, seq, base_ns, base_ns)


def _event_array(events: Events, size: Size, _seq: int) -> bytes:
    """CDR aligns each field by itself, so all but the first event's x and y follow the last one's polarity."""
    records = np.zeros(len(events), [("s", "<u4"), ("ns", "<u4"), ("p", "<u2"), ("next", "<u2", 2), ("pad", "<u2")])
    (records["s"], records["ns"]), records["p"] = np.divmod(events.t, NS_PER_S), events.p
    records["next"][:-1] = np.column_stack([events.x, events.y])[1:]
    first = struct.pack("<IHH", len(events), events.x[0], events.y[0])
    return message_start(size, events.t.item(-1)) + first + records.tobytes()[:-7]


FORMATS: dict[str, tuple[str, Encoder]] = {
    "evt3": (PACKET, _evt3),
    "libcaer_cmp": (PACKET, _libcaer_cmp),
    "libcaer": (PACKET, _libcaer),
    "mono": (PACKET, lambda events, size, seq: event_packet(events, size, seq, "")),
    "EventArray": (ARRAY, _event_array),
}


def decoding_table(stream: Stream) -> Table:
    warm_up()
    rows: list[list[Cell]] = [
        [name, *(rate for ms in PACKET_MS for rate in _rates(stream, ms, *FORMATS[name]))] for name in FORMATS
    ]
    head = ["format", *(title for ms in PACKET_MS for title in (f"{ms} ms packets", "copy"))]
    return Table(f"Decoding, in Mev/s: {stream.title}", head, rows)


def _rates(stream: Stream, packet_ms: int, type_name: str, encode: Encoder) -> tuple[int, int]:
    parts = islice(packets(stream.events, packet_ms * 1_000_000), _MAX_PACKETS)
    messages, seconds = [encode(part, stream.size, seq) for seq, part in enumerate(parts)], []
    for _ in range(_PASSES):
        decoder, start = MessageDecoder(type_name), perf_counter()
        count = sum(len(decoder.decode(message).events) for message in messages)
        seconds.append(perf_counter() - start)
    copying = sum(copy_seconds(np.frombuffer(message, np.uint8)) for message in messages)
    return round(count / np.median(seconds) / 1e6), round(count / copying / 1e6)
