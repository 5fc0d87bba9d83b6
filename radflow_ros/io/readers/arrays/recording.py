"""A recording in a file of named arrays."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.io.codecs.messages import choose_topic
from radflow_ros.io.columns import P, T, X, Y, given_roles, inferred_roles
from radflow_ros.io.limits import MAX_BATCH_EVENTS
from radflow_ros.io.readers.arrays.tables import choose_table, find_tables, row_count, stated_size
from radflow_ros.io.readers.table import TableRecording
from radflow_ros.io.time_units import NS_PER

_ROWS_FOR_THE_ORDER = 2000
_ROWS_FOR_A_SEEK = 65


class ArrayRecording(TableRecording):
    """A reader implements `_open`, and lists in DAMAGE what its library raises on a bad file."""

    FORMAT: ClassVar[str]
    DAMAGE: ClassVar[tuple[type[Exception], ...]]
    _can_seek = True
    _chunk_rows = 1  # Blocks are whole numbers of chunks, so that each chunk is unpacked once.

    def __init__(self, path: Path, topic: str | None, unit: str | None, columns: str | Sequence[str] | None) -> None:
        super().__init__(str(path), self.FORMAT)
        try:
            with self._naming_the_file():
                self._arrays = self._open(path)
                tables = find_tables(self._arrays)
                self.topics = dict.fromkeys(tables, "events")
                self.topic = self._path = choose_topic(choose_table(tables, topic))
                self._table = tables[self._path]
                self.known_size = stated_size(self._arrays, self._path)
                self._count = self._rows_stored()
                if self._count < max(map(row_count, self._table.arrays)):
                    self.warn_truncated()
                roles = self._roles(columns)
                self._order = [roles.index(role) for role in (T, X, Y, P)]
                self._describe(unit)
        except BaseException as error:
            self.close()
            if isinstance(error, self.DAMAGE):
                cause = str(error).partition("\n")[0][:200]
                raise RadflowError(f"cannot read {path} as {self.FORMAT} ({cause}): check that it is whole") from None
            raise

    def _open(self, path: Path) -> Mapping[str, Any]:
        """Every array and attribute, by its path from "/"."""
        raise NotImplementedError

    def _rows_stored(self) -> int:
        return self._table.length

    def _describe(self, unit: str | None) -> None:
        self._find_unit(unit)

    def _roles(self, given: str | Sequence[str] | None) -> list[int]:
        if self._table.roles:
            return self._table.roles
        first_rows = self._table.columns(0, min(self._count, _ROWS_FOR_THE_ORDER))
        return given_roles(given, len(first_rows)) if given else inferred_roles(first_rows)

    def _rows(self, start: int, count: int) -> list[NDArray]:
        columns = self._table.columns(start, min(start + count, self._count))
        length = min(map(len, columns))
        return [columns[index][:length] for index in self._order]

    def _blocks(self) -> Iterator[list[NDArray]]:
        rows = max(1, MAX_BATCH_EVENTS // self._chunk_rows) * self._chunk_rows
        row, may_seek = 0, self._can_seek
        try:
            while row < self._count:
                block = self._rows(row, rows)
                row += rows
                self._share_read = row / self._count
                yield block
                if may_seek and self.selection.first_ns is not None:
                    row, may_seek = self._seek(range(row, self._count, rows), self.selection.first_ns), False
        except self.DAMAGE:
            if not row:
                raise
            self.warn_truncated()

    def _seek(self, starts: range, time_ns: int) -> int:
        """The one of these blocks' first rows that lies safely before `time_ns`."""

        def time_at(start: int) -> float:
            return float(np.median(self._rows(start, _ROWS_FOR_A_SEEK)[0])) * NS_PER[self._unit] + self._offset_ns

        return starts.start + starts.step * max(0, bisect_left(starts, float(time_ns), key=time_at) - 2)
