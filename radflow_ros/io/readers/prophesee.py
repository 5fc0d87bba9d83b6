"""Prophesee's .raw (EVT 2.0, 2.1 and 3.0) and .dat files: `%` lines of header, then the sensor's words.

The node needs decoders for these encodings anyway. faery lacks EVT 2.1, alters times that step back, and refuses the
older .dat files.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events, Size, checked_size
from radflow_ros.io.codecs.evt2 import Evt2Decoder, Evt21Decoder
from radflow_ros.io.codecs.evt3 import Evt3Decoder
from radflow_ros.io.codecs.records import UNKNOWN, Columns, decode_dat
from radflow_ros.io.limits import MAX_TIME_NS
from radflow_ros.io.readers.header_lines import header_lines
from radflow_ros.io.recording import ANY_SIZE, Recording

_BLOCK_BYTES = 1 << 18
_ENCODINGS = {"evt3": "EVT 3.0", "3.0": "EVT 3.0", "evt2": "EVT 2.0", "2.0": "EVT 2.0"}
_ENCODINGS |= dict.fromkeys(("evt21", "2.1"), "EVT 2.1")
_WORD_TYPES = {"EVT 3.0": "<u2", "EVT 2.0": "<u4", "EVT 2.1": "<u8", "DAT": "<i8"}
_DAT_PIXEL_EVENTS = (b"\x00\x08", b"\x0c\x08")  # the type of event (2D or CD), and the bytes in a record
# Older headers state no size, but name the sensor in their plugin_name.
_SENSORS = {r"gen31?(?!\d)": (640, 480), r"gen4|imx636|imx646": (1280, 720), r"genx320": (320, 320)}


class PropheseeRecording(Recording):
    def __init__(self, path: Path, is_dat: bool) -> None:
        with path.open("rb") as file:
            lines = header_lines(file, b"%", ("end",))
            header = {key: value.strip() for key, _, value in (line.partition(" ") for line in lines)}
            header |= re.findall(r"(\w+)=(\w+)", header.get("format", ""))
            self._encoding = _dat_encoding(path, header, file.read(2)) if is_dat else _raw_encoding(path, header)
            self._data_start = file.tell()
        super().__init__(str(path), f"Prophesee {self._encoding}")
        self._path, self._header = path, header
        self._offset_ns = _offset_ns(path, header)
        self.known_size = _stated_size(header)
        if self.known_size is None:
            plugin = header.get("plugin_name", "")
            self.known_size = next((size for name, size in _SENSORS.items() if re.search(name, plugin)), None)
            self.size_is_inferred = self.known_size is not None

    def _read(self, companions: bool) -> Iterator[Events]:
        decode = self._new_decoder()
        for words in self._records(self._path, self._data_start, np.dtype(_WORD_TYPES[self._encoding]), _BLOCK_BYTES):
            events = Events(*decode(words))
            if self._offset_ns:
                events.t += self._offset_ns
            yield events

    def _new_decoder(self) -> Callable[[NDArray], Columns]:
        decoder: Evt2Decoder | Evt3Decoder
        if self._encoding == "DAT":
            clock = np.array([UNKNOWN])
            return lambda records: decode_dat(records, clock)
        if self._encoding == "EVT 3.0":
            # Only faery writes a t0. It counts from there, and leaves out the first time-low, which is 0.
            decoder = Evt3Decoder(starts_at_zero="t0" in self._header)
        elif self._encoding == "EVT 2.1":
            decoder = Evt21Decoder({"legacy": True, "little": False}.get(self._header.get("endianness", "")))
        else:
            decoder = Evt2Decoder()
        return lambda words: decoder.decode(words, ANY_SIZE)[0]


def _raw_encoding(path: Path, header: dict[str, str]) -> str:
    stated = header.get("format", "").partition(";")[0] or header.get("evt")
    if not stated:
        raise RadflowError(f"{path} is not a Prophesee .raw file: it has no header line `% evt` or `% format`")
    if stated not in _ENCODINGS:
        raise RadflowError(
            f"{path} is encoded as {stated[:20]!r}, not EVT 2.0, 2.1 or 3.0: convert it with metavision_file_to_dat"
        )
    return _ENCODINGS[stated]


def _dat_encoding(path: Path, header: dict[str, str], event_type: bytes) -> str:
    if not header:
        raise RadflowError(f"{path} is not a Prophesee .dat file, which has a % header, nor text with events")
    if header.get("version", "2") != "2" or event_type not in _DAT_PIXEL_EVENTS:
        raise RadflowError(f"{path} holds no pixel events of DAT version 2: give the file ending in _cd.dat or _td.dat")
    return "DAT"


def _offset_ns(path: Path, header: dict[str, str]) -> int:
    micros = header.get("t0", "0")
    if not re.fullmatch("[0-9]{1,19}", micros) or 1000 * int(micros) >= MAX_TIME_NS:
        raise RadflowError(f"{path} has a t0 of {micros[:30]!r}, which is no time in µs: correct or remove that line")
    return 1000 * int(micros)


def _stated_size(header: dict[str, str]) -> Size | None:
    for text in (f"{header.get('width')}x{header.get('height')}", header.get("geometry", "")):
        if match := re.fullmatch(r"([1-9][0-9]{0,8})x([1-9][0-9]{0,8})", text):
            return checked_size((int(match[1]), int(match[2])))
    return None
