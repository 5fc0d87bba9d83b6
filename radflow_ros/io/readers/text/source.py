"""The lines of a text file, which may be compressed or lie in a zip archive."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any

import webencodings

from radflow_ros.errors import RadflowError
from radflow_ros.io.codecs.messages import choose_topic
from radflow_ros.io.readers.text.layout import NotEventText

_BLOCK_BYTES = 1 << 20
_UNPACKERS: dict[str | None, Callable[..., Any]] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class TextSource:
    def __init__(self, path: Path, packing: str | None, member: str | None, on_damage: Callable[[], None]) -> None:
        self.member = _choose_member(path, member) if packing == "zip" else None
        self.share_read = 0.0
        self._path, self._packing, self._on_damage = path, packing, on_damage

    def blocks(self) -> Iterator[list[str]]:
        """Many lines at a time, with their line ends. Only the file's last line can lack one."""
        lines, length = [""], 0
        try:
            for text in webencodings.iter_decode(self._bytes(), "utf-8")[0]:
                lines[-1:] = (lines[-1] + text).splitlines(keepends=True)  # The last line may be incomplete.
                length += len(text)
                if len(lines[-1]) > _BLOCK_BYTES:
                    raise NotEventText("it has a line of over 1 MiB: expected text with one event a line")
                if length >= _BLOCK_BYTES and len(lines) > 1:
                    yield lines[:-1]
                    lines, length = lines[-1:], 0
        except _DAMAGE:
            self._on_damage()
            lines.pop()
        yield lines

    def _bytes(self) -> Iterator[bytes]:
        with ExitStack() as stack:
            stream = measured = stack.enter_context(self._path.open("rb"))
            length = self._path.stat().st_size
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = measured = stack.enter_context(archive.open(self.member))  # type: ignore[arg-type]
                length = archive.getinfo(self.member).file_size
            elif self._packing:
                stream = stack.enter_context(_UNPACKERS[self._packing](stream))
            while piece := stream.read1(_BLOCK_BYTES // 8):  # `read` would lose what it has if the file is truncated.
                self.share_read = measured.tell() / max(length, 1)
                yield piece


def _choose_member(path: Path, wanted: str | None) -> str:
    """The one that is asked for, the only one, or the one with "event" in its name."""
    with zipfile.ZipFile(path) as archive:
        files = [file for file in archive.infolist() if not file.is_dir() and "/." not in f"/{file.filename}"]
        names = [file.filename for file in files]
        matching = [name for name in names if f"/{(wanted or '').strip('/')}/" in f"/{name}/"] if wanted else names
        if len(matching) > 1:
            matching = [name for name in matching if "event" in PurePosixPath(name).name.lower()]
        if not matching:
            raise RadflowError(f"it holds no {wanted or 'events.txt'}: give --topic one of {', '.join(names[:10])}")
        member = choose_topic(matching)
        try:
            archive.open(member).close()
        except (RuntimeError, ValueError, zipfile.BadZipFile):
            raise RadflowError("it is damaged, encrypted, or compressed in an unusual way: unpack it first") from None
        return member
