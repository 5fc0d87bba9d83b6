"""Encoders written from the formats' descriptions, sharing no code with the decoders. Events are (t ns, x, y, p)."""

import struct
from itertools import groupby

import numpy as np
from bag_writing import EVENT, EVENT_ARRAY
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from radflow_ros.events.batch import Events

ARRAY = "dvs_msgs/msg/EventArray"
PACKET = "event_camera_msgs/msg/EventPacket"
CLOUD = "sensor_msgs/msg/PointCloud2"
SIZE = (640, 480)
EPOCH_NS = 1_700_000_000 * 10**9

_PACKET_FIELDS = (
    "std_msgs/Header header\nuint32 height\nuint32 width\nuint64 seq\nuint64 time_base\n"
    "string encoding\nbool is_bigendian\nuint8[] events"
)
STORES = {True: get_typestore(Stores.ROS1_NOETIC), False: get_typestore(Stores.ROS2_HUMBLE)}
for _store in STORES.values():
    _store.register(get_types_from_msg(EVENT.format(time="builtin_interfaces/Time"), "dvs_msgs/msg/Event"))
    _store.register(get_types_from_msg(EVENT_ARRAY, ARRAY))
    _store.register(get_types_from_msg(_PACKET_FIELDS, PACKET))


def rows(events):
    return list(zip(events.t.tolist(), events.x.tolist(), events.y.tolist(), events.p.tolist(), strict=True))


def batch(event_rows):
    return Events.of(*np.array(event_rows, np.int64).reshape(-1, 4).T)


def random_events(count, size=SIZE, first_ns=0, step_us=20, seed=0):
    """In time order, on whole microseconds after `first_ns`."""
    rng = np.random.default_rng(seed)
    micros = np.cumsum(rng.integers(0, step_us, count))
    t = first_ns + 1000 * (micros - micros[0])
    return Events.of(t, rng.integers(0, size[0], count), rng.integers(0, size[1], count), rng.integers(0, 2, count))


def _time(store, ns):
    return store.types["builtin_interfaces/msg/Time"](*divmod(ns, 10**9))


def _serialised(type_name, ros1, stamp_ns, frame_id, size, *fields):
    store = STORES[ros1]
    header = store.types["std_msgs/msg/Header"](*[0] * ros1, _time(store, stamp_ns), frame_id)
    message = store.types[type_name](header, size[1], size[0], *fields)
    return bytes((store.serialize_ros1 if ros1 else store.serialize_cdr)(message, type_name))


def event_array(events, ros1=False, size=SIZE, stamp_ns=0, frame_id="camera"):
    store = STORES[ros1]
    items = [store.types["dvs_msgs/msg/Event"](x, y, _time(store, t), bool(p)) for t, x, y, p in events]
    return _serialised(ARRAY, ros1, stamp_ns, frame_id, size, items)


def packet(encoding, data, ros1=False, size=SIZE, stamp_ns=0, frame_id="camera", seq=0, base=0, big_endian=False):
    fields = (seq, base, encoding, big_endian, np.frombuffer(data, np.uint8))
    return _serialised(PACKET, ros1, stamp_ns, frame_id, size, *fields)


def pack(code, values):
    return struct.pack(f"<{len(values)}{code}", *values)


def mono(events, base=0):
    return pack("Q", [t - base | x << 32 | y << 48 | p << 63 for t, x, y, p in events])


def libcaer(events, base=0):
    return pack("Q", [1 | p << 1 | y << 2 | x << 17 | (t - base) // 1000 % 2**31 << 32 for t, x, y, p in events])


def _line_words(places, polarity, single, vector_base, vectors):
    """Rising places become vectors, of the (type, bits) in `vectors` in turn; any others, single events."""
    if len(places) < 2 or sorted(set(places)) != places:
        return [single << 12 | polarity << 11 | place for place in places]
    words, base = [vector_base << 12 | polarity << 11 | places[0]], places[0]
    while base <= places[-1]:
        word_type, bits = vectors[(len(words) - 1) % len(vectors)]
        words.append(word_type << 12 | sum(1 << place - base for place in places if 0 <= place - base < bits))
        base += bits
    return words


def evt3(events, high=None):
    """Like a sensor, gives every time-high from `high` on, and repeats neither time nor line."""
    words, low, line = [], None, None
    for (t, y, p), group in groupby(events, lambda event: (event[0] // 1000, event[2], event[3])):
        while high is None or high < t >> 12:
            high, low = t >> 12 if high is None else high + 1, None
            words.append(0x8000 | high & 0xFFF)
        words += [0x6000 | t & 0xFFF] * (low != t & 0xFFF) + [y] * (line != y)
        low, line = t & 0xFFF, y
        words += _line_words([event[1] for event in group], p, 2, 3, [(4, 12), (4, 12), (5, 8)])
    return pack("H", words)


def libcaer_cmp(events, base=0):
    words, high, low, line = [], 0, 0, None
    for (t, x, p), group in groupby(events, lambda event: ((event[0] - base) // 1000, event[1], event[3])):
        words += [t >> 12] * (high != t >> 12) + [0x1000 | t & 0xFFF] * (low != t & 0xFFF) + [0x2000 | x] * (line != x)
        high, low, line = t >> 12, t & 0xFFF, x
        words += _line_words([event[2] for event in group], p, 3, 4, [(5, 8)])
    return pack("H", words)


def evt2(events):
    words = []
    for high, group in groupby(events, lambda event: event[0] // 1000 >> 6):
        words.append(8 << 28 | high % 2**28)
        words += [p << 28 | t // 1000 % 64 << 22 | x << 11 | y for t, x, y, p in group]
    return pack("I", words)


def dat(events):
    return b"\x0c\x08" + pack("Q", [t // 1000 % 2**32 | x << 32 | y << 46 | p << 60 for t, x, y, p in events])


def evt21(events, legacy=False):
    """Events of one time, row and polarity in the same 32 columns share a word, if their columns rise."""
    pairs, high = [], None
    for (t, block, y, p), group in groupby(events, lambda e: (e[0] // 1000, e[1] // 32, e[2], e[3])):
        if t >> 6 != high:
            high = t >> 6
            pairs.append((8 << 28 | high % 2**28, 0))
        bits = [1 << event[1] % 32 for event in group]
        masks = [sum(bits)] if sorted(set(bits)) == bits else bits
        pairs += [(p << 28 | t % 64 << 22 | 32 * block << 11 | y, mask) for mask in masks]
    return pack("I", [half for pair in pairs for half in (pair if legacy else pair[::-1])])


def aedat2(events, size):
    """A DAVIS's records, with a sample of a frame and a trigger after the first event."""
    records = [((size[1] - 1 - y) << 22 | (size[0] - 1 - x) << 12 | p << 11, t // 1000) for t, x, y, p in events]
    records[1:1] = [(1 << 31 | 5 << 22 | 77, records[0][1]), (1 << 10 | 4, records[0][1])]
    return b"".join(struct.pack(">II", address, micros % 2**32) for address, micros in records)


def aedat3(events, source=1):
    """Packets of up to 100 events and one unused place, each after a packet of IMU samples."""
    data = b""
    for (wraps, _), group in groupby(enumerate(events), lambda item: (item[1][0] // 1000 >> 31, item[0] // 100)):
        part = [event for _, event in group]
        data += struct.pack("<HH6I", 3, source, 36, 4, wraps, 1, 1, 1) + b"\xff" * 36
        data += struct.pack("<HH6I", 1, source, 8, 4, wraps, len(part) + 1, len(part), len(part))
        data += libcaer(part) + b"\xff" * 8
    return data


def point_cloud(events, ros1=False, t_type="<f8", names=("x", "y", "t", "pol"), frame_id="dvs"):
    """As CARLA's ROS bridge writes it. With a `t_type` of int64, as CARLA itself does, which still calls it float64."""
    store = STORES[ros1]
    points = np.array([(x, y, t, p) for t, x, y, p in events], f"<u2,<u2,{t_type},i1")
    field = store.types["sensor_msgs/msg/PointField"]
    fields = [field(*values, 1) for values in zip(names, (0, 2, 4, 12), (4, 4, 8, 1), strict=True)]
    rest = (fields, False, 13, points.nbytes, points.view(np.uint8), False)
    return _serialised(CLOUD, ros1, events[-1][0] if events else 0, frame_id, (len(events), 1), *rest)
