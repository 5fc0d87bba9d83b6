"""Prophesee's .raw (EVT 2.0 and 3.0) and .dat files: `%` lines of header, then the sensor's words.

Decoded here because the packages that read them alter or misread times, or have no build for Jetsons.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events, Size, checked_size
from radflow_ros.io.codecs.evt3 import Evt3Decoder
from radflow_ros.io.codecs.records import Columns, new_columns
from radflow_ros.io.recording import ANY_SIZE, Recording
from radflow_ros.kernels.jit import kernel

_BLOCK_BYTES = 1 << 18
_MAX_HEADER_BYTES = 1 << 20
_HEADER_LINE = re.compile(rb"%([ -~]{4}[^\0-\x08\x0e-\x1f]*)\n")
_WORD_TYPES = {"EVT 3.0": "<u2", "EVT 2.0": "<u4", "DAT": "<i8"}
_DAT_PIXEL_EVENTS = (b"\x00\x08", b"\x0c\x08")  # event type (2D, CD) and bytes a record
# Older headers state no size, but name the sensor in their plugin_name.
_SENSORS = {r"gen31?(?!\d)": (640, 480), r"gen4|imx636|imx646": (1280, 720), r"genx320": (320, 320)}
_EVT2_ON, _EVT2_TIME_HIGH = 1, 8
_UNKNOWN = -(1 << 62)


class PropheseeRecording(Recording):
    def __init__(self, path: Path, is_dat: bool) -> None:
        with path.open("rb") as file:
            header = _read_header(file)
            self._encoding = _dat_encoding(path, header, file.read(2)) if is_dat else _raw_encoding(path, header)
            self._data_start = file.tell()
        super().__init__(str(path), f"Prophesee {self._encoding}")
        self._path = path
        self.known_size = _stated_size(header)
        if self.known_size is None:
            plugin = header.get("plugin_name", "")
            self.known_size = next((size for name, size in _SENSORS.items() if re.search(name, plugin)), None)
            self.size_is_inferred = self.known_size is not None

    def _read(self, companions: bool) -> Iterator[Events]:
        decode = self._new_decoder()
        word_type = np.dtype(_WORD_TYPES[self._encoding])
        length = self._path.stat().st_size
        with self._path.open("rb") as file:
            file.seek(self._data_start)
            while block := file.read(_BLOCK_BYTES):
                count, rest = divmod(len(block), word_type.itemsize)
                if rest:
                    self.warn_truncated()
                self._share_read = file.tell() / length
                yield Events(*decode(np.frombuffer(block, word_type, count)))

    def _new_decoder(self) -> Callable[[NDArray], Columns]:
        if self._encoding == "EVT 3.0":
            stream = Evt3Decoder()
            return lambda words: stream.decode(words, ANY_SIZE)[0]
        decode, clock = _decode_dat if self._encoding == "DAT" else _decode_evt2, np.array([_UNKNOWN])
        return lambda words: decode(words, clock)


def _read_header(file: BinaryIO) -> dict[str, str]:
    """Lower-case keys and values. Leaves the file at its data, whose first byte may happen to be a % too."""
    header: dict[str, str] = {}
    while "end" not in header and file.tell() < _MAX_HEADER_BYTES:
        start = file.tell()
        line = _HEADER_LINE.fullmatch(file.readline(4096))
        if not line:
            file.seek(start)
            break
        key, _, value = line[1].decode(errors="replace").strip().lower().partition(" ")
        header[key] = value.strip()
    return header


def _raw_encoding(path: Path, header: dict[str, str]) -> str:
    stated = header.get("format", "").partition(";")[0] or header.get("evt")
    if stated in ("evt3", "3.0"):
        return "EVT 3.0"
    if stated in ("evt2", "2.0"):
        return "EVT 2.0"
    if stated:
        raise RadflowError(
            f"{path} is encoded as {stated[:20]!r}, not EVT 2.0 or 3.0: convert it with metavision_file_to_dat"
        )
    raise RadflowError(f"{path} is not a Prophesee .raw file: it has no header line `% evt` or `% format`")


def _dat_encoding(path: Path, header: dict[str, str], event_type: bytes) -> str:
    if not header:
        raise RadflowError(f"{path} is not a Prophesee .dat file, which has a % header: if it is text, rename it .txt")
    if header.get("version", "2") != "2" or event_type not in _DAT_PIXEL_EVENTS:
        raise RadflowError(f"{path} holds no pixel events of DAT version 2: give the file ending in _cd.dat or _td.dat")
    return "DAT"


def _stated_size(header: dict[str, str]) -> Size | None:
    fields = {**header, **dict(re.findall(r"(\w+)=(\d+)", header.get("format", "")))}
    for text in (f"{fields.get('width')}x{fields.get('height')}", header.get("geometry", "")):
        if match := re.fullmatch(r"([1-9][0-9]{0,8})x([1-9][0-9]{0,8})", text):
            return checked_size((int(match[1]), int(match[2])))
    return None


@kernel
def _unwrapped(count: int, previous: int, bits: int) -> int:
    """The value nearest to `previous` that a counter of so many bits shows as `count`."""
    if previous == _UNKNOWN:
        return count
    half = 1 << (bits - 1)
    return previous + ((count - previous + half) & (2 * half - 1)) - half


@kernel
def _decode_evt2(words: NDArray[np.uint32], clock: NDArray[np.int64]) -> Columns:
    """Bits 31-28: type. An event has 27-22: low bits of the µs; 21-11: x; 10-0: y. A time-high has the other 28."""
    t, x, y, p = new_columns(len(words))
    kept, high = 0, clock[0]
    for unsigned in words:
        word = int(np.int64(unsigned))
        kind = word >> 28
        if kind == _EVT2_TIME_HIGH:
            high = _unwrapped(word & 0xFFFFFFF, high, 28)
        elif kind <= _EVT2_ON and high != _UNKNOWN:
            t[kept] = 1000 * (high << 6 | word >> 22 & 0x3F)
            x[kept], y[kept], p[kept] = word >> 11 & 0x7FF, word & 0x7FF, kind
            kept += 1
    clock[0] = high
    return t[:kept], x[:kept], y[:kept], p[:kept]


@kernel
def _decode_dat(records: NDArray[np.int64], clock: NDArray[np.int64]) -> Columns:
    """Bits 31-0: µs; 45-32: x; 59-46: y; 63-60: polarity."""
    t, x, y, p = new_columns(len(records))
    for index, record in enumerate(records):
        clock[0] = _unwrapped(record & 0xFFFFFFFF, clock[0], 32)
        t[index] = 1000 * clock[0]
        x[index], y[index], p[index] = record >> 32 & 0x3FFF, record >> 46 & 0x3FFF, record >> 60 > 0
    return t, x, y, p
