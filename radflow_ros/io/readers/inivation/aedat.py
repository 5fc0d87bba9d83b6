"""AEDAT 2.0, which jAER writes, and AEDAT 3.1, which cAER wrote: `#` lines of header, then 8 bytes an event."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events, Size
from radflow_ros.io.codecs.records import decode_libcaer
from radflow_ros.io.limits import MAX_MESSAGE_BYTES, MAX_TIME_NS
from radflow_ros.io.readers.header_lines import header_lines
from radflow_ros.io.recording import ANY_SIZE, Recording

_BLOCK_BYTES = 1 << 20
_DVS128 = (128, 128)
_SENSORS = {
    "dvs128|tmpdiff128": _DVS128,
    "davis128": (128, 128),
    "davis208": (208, 192),
    "davis240|sbret[12]": (240, 180),
    "davis346": (346, 260),
    "davis640": (640, 480),
}
_RECORD = np.dtype([("address", ">u4"), ("micros", ">u4")])
_PACKET = struct.Struct("<HHIIIIII")  # type, source, bytes an event, -, wraps of the clock, capacity, count, -
_POLARITY_EVENTS = 1


class Aedat2Recording(Recording):
    """An address has x and y counted from the bottom right, so the sensor's size is needed to turn them round."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), "AEDAT 2.0")
        lines, self._start = _header(path)
        self._path = path
        chip = next((line.rpartition(".")[2] for line in lines if line.startswith("aechip")), "")
        self.known_size = _sensor_size(chip)
        if chip and not self.known_size:
            raise RadflowError(f"{path} is from a {chip[:40]}: export it from jAER as text or AEDAT 4")
        first = next(self._records(path, self._start, _RECORD, _BLOCK_BYTES), np.empty(0, _RECORD))["address"]
        # Old files name no chip. A DVS128's addresses have 16 bits, and a DAVIS has its y above those.
        self._is_dvs128 = "davis" not in chip and len(first) > 0 and bool((first < 1 << 16).all())
        if self._is_dvs128:
            self.known_size = _DVS128
        self._chip_size = self.known_size

    def _read(self, companions: bool) -> Iterator[Events]:
        width, height = self._chip_size or self.size
        last_micros = None
        for records in self._records(self._path, self._start, _RECORD, _BLOCK_BYTES):
            address = records["address"].astype(np.int64)
            if self._is_dvs128:
                x, y, is_on, is_other = address >> 1 & 0x7F, address >> 8 & 0x7F, ~address & 1, address >> 15
            else:  # Bit 31 marks a sample of a frame or of the IMU, and bit 10 a trigger.
                x, y, is_on = address >> 12 & 0x3FF, address >> 22 & 0x1FF, address >> 11 & 1
                is_other = address & (1 << 31 | 1 << 10)
            keep = is_other == 0
            if len(micros := records["micros"][keep].astype(np.int64)):
                last_micros = micros[0] if last_micros is None else last_micros
                steps = np.diff(micros, prepend=last_micros).astype(np.int32)  # The cast undoes the counter's wraps.
                micros = last_micros + steps.cumsum(dtype=np.int64)
                last_micros = micros[-1]
                yield Events.of(1000 * micros, width - 1 - x[keep], height - 1 - y[keep], is_on[keep])


class Aedat3Recording(Recording):
    """`source` is a camera's number in the header. By default it is the first."""

    def __init__(self, path: Path, source: str | None) -> None:
        super().__init__(str(path), "AEDAT 3.1")
        lines, self._start = _header(path)
        self._path = path
        if any(line.startswith("format:") and line.split()[-1] != "raw" for line in lines):
            raise RadflowError(f"{path} is a compressed AEDAT 3.1 file: convert it with iniVation's DV")
        self.topics = dict(re.findall(r"^source ([0-9]{1,5}): *(.*)", "\n".join(lines), re.MULTILINE))
        if source and source not in self.topics:
            raise RadflowError(f"{path} has no source {source}: give --topic one of {', '.join(self.topics)}")
        self.topic = source or next(iter(self.topics), None)
        self.known_size = _sensor_size(self.topics.get(self.topic or "", ""))
        self.size_is_inferred = self.known_size is not None

    def _read(self, companions: bool) -> Iterator[Events]:
        length = self._path.stat().st_size
        with self._path.open("rb") as file:
            file.seek(self._start)
            while header := file.read(_PACKET.size):
                kind, source, event_bytes, _, wraps, capacity, count, _ = _PACKET.unpack(header.ljust(_PACKET.size))
                packet_bytes, base_ns = event_bytes * capacity, 1000 * (wraps << 31)
                if not event_bytes or packet_bytes > MAX_MESSAGE_BYTES or count > capacity or base_ns >= MAX_TIME_NS:
                    return self.warn_truncated()
                data = file.read(packet_bytes)
                self._share_read = file.tell() / length
                if len(data) < packet_bytes:
                    self.warn_truncated()
                # With several cameras, only the chosen one. A lone camera's packets may bear any number.
                if kind == _POLARITY_EVENTS and (len(self.topics) < 2 or str(source) == self.topic):
                    records = np.frombuffer(data, "<i8", min(count, len(data) // 8))
                    yield Events(*decode_libcaer(records, base_ns, *ANY_SIZE)[0])
        return None


def _header(path: Path) -> tuple[list[str], int]:
    with path.open("rb") as file:
        return header_lines(file, b"#", ("end of ascii header", "!end-header")), file.tell()


def _sensor_size(chip: str) -> Size | None:
    return next((size for name, size in _SENSORS.items() if re.search(name, chip)), None)
