"""Text and CSV files, one event a line."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.io.readers.table import TableRecording
from radflow_ros.io.readers.text.layout import find_layout, holds_no_event
from radflow_ros.io.readers.text.rows import fault_in, parse, parse_until_fault
from radflow_ros.io.readers.text.source import TextSource


class TextRecording(TableRecording):
    """`packing` is None, "gzip", "bz2", "xz" or "zip". `member` chooses among the files in a zip."""

    def __init__(
        self, path: Path, packing: str | None, member: str | None, unit: str | None, columns: str | Sequence[str] | None
    ) -> None:
        super().__init__(str(path), "text")
        with self._naming_the_file():
            self._source = TextSource(path, packing, member, self.warn_truncated)
            self._layout = find_layout(next(self._source.blocks(), []), unit, columns)
        self._find_unit(self._layout.unit)
        self.topic, self.known_size = self._source.member, self._layout.size
        self.topics = {self.topic: "text"} if self.topic else {}
        order = " ".join("txyp_"[role] for role in self._layout.roles)
        self.format_name += f"{f' ({packing})' if packing else ''}, columns {order}, time in {self._unit}"

    def _blocks(self) -> Iterator[list[NDArray]]:
        to_skip = lines_before = self._layout.first_row
        for block in self._source.blocks():
            lines, to_skip = block[to_skip:], 0
            self._share_read = self._source.share_read
            if columns := parse(lines, self._layout, self._unit):
                yield columns
            else:
                yield from self._untidy_block(lines, lines_before)
            lines_before += len(lines)

    def _untidy_block(self, lines: list[str], lines_before: int) -> Iterator[list[NDArray]]:
        rows = [index for index, line in enumerate(lines) if not holds_no_event(line)]
        columns, count = parse_until_fault([lines[index] for index in rows], self._layout, self._unit)
        if columns:
            yield columns
        if count == len(rows):
            return
        line, number = lines[rows[count]], lines_before + rows[count] + 1
        if line.splitlines() != [line]:
            fault = fault_in(line, self._layout, self._unit)
            raise RadflowError(f"{self.name}, line {number}: {fault}: correct or remove it")
        self.warn("truncated", f"leaving out the last line, {line[:40]!r}, which is truncated")
