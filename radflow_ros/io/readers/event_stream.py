"""Event Stream files (.es), through faery."""

from collections.abc import Iterator
from pathlib import Path

import faery

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events, checked_size
from radflow_ros.io.recording import Recording

_LEAST_EVENT_BYTES = 5


class EventStreamRecording(Recording):
    def __init__(self, path: Path) -> None:
        super().__init__(str(path), "Event Stream")
        self._path = path
        try:
            with faery.es.Decoder(path, t0=0) as decoder:
                self._kind, size = decoder.event_type, decoder.dimensions
        except RuntimeError as error:
            raise RadflowError(f"{path} is not a readable Event Stream ({error}): check that it is whole") from None
        if self._kind not in ("dvs", "atis"):
            raise RadflowError(f"{path} holds {self._kind} events, which have no polarity: give a DVS or ATIS file")
        self.known_size = checked_size(size)
        self._height = self.known_size[1]

    def _read(self, companions: bool) -> Iterator[Events]:
        length = self._path.stat().st_size
        try:
            with faery.es.Decoder(self._path, t0=0) as decoder:
                for rows in decoder:
                    self._share_read += _LEAST_EVENT_BYTES * len(rows) / length
                    changes = rows[~rows["exposure"]] if self._kind == "atis" else rows
                    is_on = changes["polarity" if self._kind == "atis" else "on"]
                    # The format counts y from the bottom.
                    yield Events.of(1000 * changes["t"], changes["x"], self._height - 1 - changes["y"], is_on)
        except RuntimeError:
            self.warn_truncated()
