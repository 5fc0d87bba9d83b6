"""What every source of recorded events has in common."""

from __future__ import annotations

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import MAX_SIDE, Events, Size, checked_size
from radflow_ros.io.limits import MAX_BATCH_EVENTS
from radflow_ros.io.selection import Selection
from radflow_ros.io.time_units import MAX_EVENTS_AT_ONE_TIME, equal_times_error

log = logging.getLogger(__name__)

ANY_SIZE = (MAX_SIDE, MAX_SIDE)
_EVENTS_TO_JUDGE_SIZE = 100
_MAX_WAITING = 100
_MOST_EVENTS_IN_A_BURST = 1280  # A sensor can give a whole row one time.
TRUNCATED = "the file is truncated or damaged; reading what is whole"


class Companion(NamedTuple):
    """A message recorded beside the events, such as an IMU sample, a frame or a pose."""

    topic: str
    type_name: str  # as ROS 2 spells it: "sensor_msgs/msg/Imu"
    data: bytes  # CDR, also from a ROS 1 bag
    stamp_ns: int  # of its header; for TF, of its first transform


class Frame(NamedTuple):
    t_ns: int  # on the events' clock
    image: NDArray[np.uint8]  # (height, width), or with a last axis of colours


def warning_once(source: str) -> Callable[[str, str], None]:
    """A function `warn(cause, text)` that logs only the first warning of each cause."""
    causes: set[str] = set()

    def warn(cause: str, text: str) -> None:
        if cause not in causes:
            causes.add(cause)
            log.warning("%s: %s", source, text)

    return warn


class Recording:
    """A context manager that iterates over batches of events inside the sensor, in recorded order.

    Each iteration starts from the beginning. A reader implements `_read`, and puts what must be closed on `_resources`.
    """

    def __init__(self, name: str, format_name: str) -> None:
        self.name = name
        self.format_name = format_name
        self.frame_id = ""
        self.topic: str | None = None
        self.topics: dict[str, str] = {}  # all of a bag's, with their types
        self.companions: dict[str, str] = {}  # The topics that `with_companions` yields. A caller may add any.
        self.known_size: Size | None = None
        self.size_is_inferred = False  # Guessed from the layout or camera's name, so events may prove it wrong.
        self.selection = Selection()
        self.drops: Counter[str] = Counter()  # by cause, in this iteration
        self._share_read = 0.0
        self.warn = warning_once(name)
        self._resources = ExitStack()

    @property
    def size(self) -> Size:
        """(width, height)."""
        if self.known_size is None:
            raise RadflowError(f"{self.name} does not state its sensor size: give it with --size WIDTHxHEIGHT")
        return self.known_size

    @size.setter
    def size(self, size: Size) -> None:
        size = checked_size(size)
        if self.known_size not in (None, size) and not self.size_is_inferred:
            self.warn("size", "states a sensor of {}x{}; using {}x{} as asked".format(*self.size, *size))
        self.known_size, self.size_is_inferred = size, False

    @property
    def progress(self) -> float:
        """From 0 to 1."""
        return min(1.0, max(self._share_read, self.selection.progress))

    def __iter__(self) -> Iterator[Events]:
        return (item for item in self._selected(companions=False) if isinstance(item, Events))

    def with_companions(self) -> Iterator[Events | Companion]:
        """The events, and between them the messages on `companions`, in recorded order."""
        return self._selected(companions=True)

    def frames(self) -> Iterator[Frame]:
        """The camera's ordinary frames as they are stored, if it recorded any."""
        return iter(())

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def warn_truncated(self) -> None:
        self.warn("truncated", TRUNCATED)

    def _read(self, companions: bool) -> Iterator[Events | Companion]:
        """Yield everything from the start, and keep `_share_read` up to date."""
        raise NotImplementedError

    def _records(self, path: Path, start: int, record: np.dtype, block_bytes: int) -> Iterator[NDArray]:
        """For a reader whose file holds records of one size, from byte `start` on."""
        length = path.stat().st_size
        with path.open("rb") as file:
            file.seek(start)
            while block := file.read(block_bytes):
                count, rest = divmod(len(block), record.itemsize)
                if rest:
                    self.warn_truncated()
                self._share_read = file.tell() / length
                yield np.frombuffer(block, record, count)

    def _with_advancing_time(self, items: Iterator[Events | Companion]) -> Iterator[Events | Companion]:
        """Refuse a recording in which every event has the same time."""
        first_ns, count = None, 0
        for item in items:
            if isinstance(item, Events) and len(item):
                first_ns = item.t[0] if first_ns is None else first_ns
                if (item.t != first_ns).any():
                    yield item
                    yield from items
                    return
                if (count := count + len(item)) > MAX_EVENTS_AT_ONE_TIME:
                    break
            yield item
        if count > _MOST_EVENTS_IN_A_BURST:
            raise RadflowError(f"{self.name}: {equal_times_error(count, f'{first_ns} ns')}")

    def _selected(self, companions: bool) -> Iterator[Events | Companion]:
        self.drops.clear()
        self._share_read = 0.0
        self.selection.rewind()
        is_first = True
        # Before the selection opens, companions are held until the next events show whether they fall inside it.
        waiting: deque[Companion] = deque(maxlen=_MAX_WAITING)
        latched: dict[str | bytes, Companion] = {}  # These may be recorded only once, long before the selection.
        for item in self._with_advancing_time(self._read(companions)):
            if isinstance(item, Companion):
                if self.selection.is_open:
                    yield item
                elif item.type_name.endswith("/CameraInfo"):
                    latched[item.topic] = item
                elif item.topic.endswith("tf_static"):
                    latched[item.data] = item
                else:
                    waiting.append(item)
            elif len(item):
                events = self.selection.take(self._inside(item, is_first))
                is_first = False
                if len(events):
                    yield from (*latched.values(), *waiting)
                    latched.clear()
                waiting.clear()
                yield from _bounded(events)
                if self.selection.is_over:
                    break
        yield from _bounded(self.selection.finish())
        self._share_read = 1.0

    def _inside(self, events: Events, is_first: bool) -> Events:
        width, height = self.known_size or ANY_SIZE
        x, y = events.x.view(np.uint16), events.y.view(np.uint16)  # Negative ones become large.
        if x.max() < width and y.max() < height:
            return events
        inside = (x < width) & (y < height)
        outside = len(events) - int(inside.sum())
        fault = f"events lie outside {width}x{height} pixels (x reaches {events.x.max()}, y {events.y.max()})"
        if self.size_is_inferred and outside > 0.01 * len(events):
            raise RadflowError(f"{self.name}: {fault}: give the sensor's size with --size WIDTHxHEIGHT")
        if is_first and len(events) >= _EVENTS_TO_JUDGE_SIZE:
            transposed = x.max() < height and y.max() < width
            if outside > (0.01 if transposed else 0.5) * len(events):
                raise RadflowError(f"{self.name}: {fault}: check --size WIDTHxHEIGHT and --columns")
        self.warn("outside", f"{fault}; dropping them")
        self.drops["outside_sensor"] += outside
        return events[inside]


def _bounded(events: Events) -> Iterator[Events]:
    if len(events) > MAX_BATCH_EVENTS:
        for start in range(0, len(events), MAX_BATCH_EVENTS):
            yield Events.joined([events[start : start + MAX_BATCH_EVENTS]])  # A copy, so that it owns its arrays.
    elif len(events):
        yield events
