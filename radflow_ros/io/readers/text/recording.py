"""Text and CSV files, one event a line."""

import io
import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import webencodings

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events
from radflow_ros.io.readers.text.layout import find_layout, is_comment, is_header, split
from radflow_ros.io.readers.text.rows import P, T, parse_rows
from radflow_ros.io.recording import Recording
from radflow_ros.io.time_units import NS_EXPONENTS

_BLOCK_BYTES = 1 << 20
_SHORTEST_ROW = len("0 0 0 0\n")
_LOOK_ALIKES = {"\u2212": "-", "\ufeff": "", "\x1a": ""}


class TextRecording(Recording):
    def __init__(self, path: Path, time_unit: str | None, columns: str | Sequence[str] | None) -> None:
        super().__init__(str(path), "text")
        self._path = path
        head = next(self._blocks(), "")
        try:
            self._layout = find_layout(head.split("\n"), time_unit, columns)
        except RadflowError as error:
            raise RadflowError(f"{path}: {error}") from None
        self.known_size = self._layout.size
        order = " ".join("txyp_"[role] for role in self._layout.roles)
        self.format_name += f", columns {order}, time in {self._layout.unit}"

    def _blocks(self) -> Iterator[str]:
        """Whole lines, many at a time. Only the file's last line can lack its newline."""
        length = self._path.stat().st_size
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        rest = ""
        with self._path.open("rb") as file:
            for text in webencodings.iter_decode(iter(partial(file.read, _BLOCK_BYTES), b""), "utf-8")[0]:
                self._share_read = file.tell() / length
                text = rest + unicodedata.normalize("NFKC", newlines.decode(text, final=file.tell() >= length))
                for look_alike, plain in _LOOK_ALIKES.items():
                    text = text.replace(look_alike, plain)
                end = len(text) if file.tell() >= length else text.rfind("\n") + 1
                rest = text[end:]
                if len(rest) > _BLOCK_BYTES:
                    raise RadflowError(f"{self.name} has a line of over 1 MiB: expected text with one event a line")
                if end:
                    yield text[:end]

    def _read(self, companions: bool) -> Iterator[Events]:
        layout = self._layout
        roles = np.array(layout.roles)
        to_skip = lines_before = layout.first_row
        for block in self._blocks():
            block, to_skip = block.split("\n", to_skip)[-1], 0
            data = block.encode() + b"\n"
            text = np.frombuffer(data, np.uint8)
            rows = np.empty((4, len(data) // _SHORTEST_ROW + 1), np.int64)
            at = 0
            while at < len(data):
                count, at, column = parse_rows(text, at, ord(layout.delimiter), roles, NS_EXPONENTS[layout.unit], rows)
                yield Events.of(*rows[:, :count])
                if at == len(data):
                    break
                end = data.index(b"\n", at) + 1
                line = data[at:end].decode().rstrip()
                if is_comment(line) or is_header(line):  # Joined files repeat their header.
                    pass
                elif end == len(data):
                    self.warn("truncated", f"leaving out the last line, {line[:40]!r}, which is truncated")
                else:
                    number = lines_before + data.count(b"\n", 0, at) + 1
                    raise RadflowError(f"{self.name}, line {number}: {self._fault(line, column)}: correct or remove it")
                at = end
            lines_before += block.count("\n")

    def _fault(self, line: str, column: int) -> str:
        fields, roles = split(line, self._layout.delimiter), self._layout.roles
        if column >= min(len(fields), len(roles)):
            return f"expected {len(roles)} values, but {line[:60]!r} has {len(fields)}"
        wanted = {T: f"a time in {self._layout.unit}", P: "a polarity (0, 1 or -1)"}.get(roles[column], "a coordinate")
        return f"{fields[column][:40]!r} is not {wanted}"
