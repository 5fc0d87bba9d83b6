"""A recording that is a table of numbers, whose format fixes neither their unit nor their type."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events
from radflow_ros.io.columns import POLARITIES, is_on, is_polarity
from radflow_ros.io.recording import Recording
from radflow_ros.io.time_units import check_precision, find_unit, is_time, nanoseconds


class TableRecording(Recording):
    """A reader implements `_blocks`, and calls `_find_unit` as it opens. The rules for the values are all here."""

    _unit = "ns"
    _offset_ns = 0

    def _blocks(self) -> Iterator[list[NDArray]]:
        """Yield t, x, y and p as they are stored, many rows at a time, and keep `_share_read` up to date."""
        raise NotImplementedError

    def _find_unit(self, stated: str | None, usual: str | None = None) -> None:
        with self._naming_the_file():
            self._unit = find_unit((t for t, *_ in self._blocks()), stated, usual)
        self._share_read = 0.0

    def _read(self, companions: bool) -> Iterator[Events]:
        with self._naming_the_file():
            for block in self._blocks():
                yield self._events(*block)

    def _events(self, t: NDArray, x: NDArray, y: NDArray, p: NDArray) -> Events:
        if not (valid := is_time(t, self._unit)).all():
            self.drops["impossible_time"] += int(np.count_nonzero(~valid))
            self.warn("times", "leaving out events whose time is not a number or impossibly large")
            t, x, y, p = t[valid], x[valid], y[valid], p[valid]
        if not (valid := is_polarity(p)).all():
            raise RadflowError(f"{p[~valid][0]} is not {POLARITIES}: convert that column, or check --columns")
        check_precision(t, self._unit)
        return Events.of(nanoseconds(t, self._unit) + self._offset_ns, x, y, is_on(p))

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except RadflowError as error:
            if str(error).startswith(self.name):
                raise
            raise type(error)(f"{self.name}: {error}") from None
