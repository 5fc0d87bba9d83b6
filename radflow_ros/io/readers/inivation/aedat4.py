"""AEDAT 4 files, through faery. The maker's dv-processing refuses a truncated file, and hangs on a damaged packet."""

import os
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import faery

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events, checked_size
from radflow_ros.io.limits import MAX_MESSAGE_BYTES
from radflow_ros.io.recording import Frame, Recording

_SIGNATURE = b"#!AER-DAT4.0\r\n"
_HEADER = struct.Struct("<14sI")  # signature, and length of the description that follows
_PACKET = struct.Struct("<II")  # track, and length of the data that follow
_MAX_TRACKS = 256


class Aedat4Recording(Recording):
    """`camera` chooses by name among those of a stereo file. The first is the left, as dv-processing writes them."""

    def __init__(self, path: Path, camera: str | None) -> None:
        super().__init__(str(path), "AEDAT 4")
        self._path = path
        with path.open("rb") as file:
            if file.read(len(_SIGNATURE)) != _SIGNATURE:
                raise RadflowError(f"{path} is not an AEDAT 4 file: check that it was copied whole")
        try:
            self._choose_tracks(self._open(), camera)
        except BaseException as error:
            self.close()
            # A panic in faery's Rust code has no class that can be imported.
            if isinstance(error, RuntimeError | struct.error) or type(error).__name__ == "PanicException":
                raise RadflowError(f"{path} is truncated or damaged before its first packet") from None
            raise

    def frames(self) -> Iterator[Frame]:
        for frame in self._packets(self._frame_track):
            yield Frame(500 * (frame.exposure_start_t + frame.exposure_end_t or 2 * frame.t), frame.pixels)

    def _open(self) -> Any:
        try:
            return faery.aedat.Decoder(self._path)
        except RuntimeError:  # faery refuses a damaged index, but does without one. The index follows the packets.
            end = max(self._packet_ends(), default=0)
            folder = self._resources.enter_context(TemporaryDirectory(prefix="radflow-"))
            self._path = Path(shutil.copyfile(self._path, Path(folder, "without_index.aedat4")))
            os.truncate(self._path, end)
            return faery.aedat.Decoder(self._path)

    def _choose_tracks(self, decoder: Any, camera: str | None) -> None:
        cameras = {
            stream.name: str(info.attributes["source"].value)
            for root in decoder.description()
            for stream in root.nodes
            for info in stream.nodes
            if "source" in info.attributes
        }
        tracks = sorted(decoder.tracks(), key=lambda track: track.id)
        self.topics = {cameras.get(str(track.id), ""): "camera" for track in tracks if track.data_type == "events"}
        if not self.topics:
            raise RadflowError(f"{self.name} has no event stream: record the camera's events output")
        if camera and camera not in self.topics:
            raise RadflowError(f"{self.name} has no camera {camera}: give --topic one of {', '.join(self.topics)}")
        chosen = camera or next(iter(self.topics))
        self.topic = chosen if camera or len(self.topics) > 1 else None
        first = {track.data_type: track for track in reversed(tracks) if cameras.get(str(track.id), "") == chosen}
        self._event_track = first["events"].id
        self._frame_track = first["frame"].id if "frame" in first else None
        self._packets_indexed = len(decoder.file_data_definitions())
        self.known_size = checked_size(first["events"].dimensions)

    def _read(self, companions: bool) -> Iterator[Events]:
        for rows in self._packets(self._event_track):
            yield Events.of(1000 * rows["t"], rows["x"], rows["y"], rows["on"])

    def _packets(self, track_id: int | None) -> Iterator[Any]:
        """Those of one track. Damaged ones are left out."""
        if track_id is None:
            return
        length, count = self._path.stat().st_size, 0
        with faery.aedat.Decoder(self._path) as decoder:
            for end in self._packet_ends():
                self._share_read = end / length
                try:
                    track, packet = next(decoder)
                except StopIteration:
                    break
                except RuntimeError:
                    continue
                count += 1
                if track.id == track_id:
                    yield packet
        if not 0 < self._packets_indexed <= count:
            self.warn_truncated()

    def _packet_ends(self) -> Iterator[int]:
        """Where each whole packet ends. faery would allocate whatever length a damaged packet claims."""
        size = self._path.stat().st_size
        with self._path.open("rb") as file:
            end = _HEADER.size + _HEADER.unpack(file.read(_HEADER.size))[1]
            while file.seek(end) + _PACKET.size <= size:
                track, length = _PACKET.unpack(file.read(_PACKET.size))
                end += _PACKET.size + length
                if track >= _MAX_TRACKS or not 0 < length <= MAX_MESSAGE_BYTES or end > size:
                    return
                yield end
