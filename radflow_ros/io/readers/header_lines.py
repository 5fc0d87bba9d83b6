"""The lines of text with which several binary formats begin."""

import re
from typing import BinaryIO

_MAX_BYTES = 16 << 20  # jAER saves all its settings there.


def header_lines(file: BinaryIO, marker: bytes, last_lines: tuple[str, ...]) -> list[str]:
    """Those that begin with `marker`, without it and in lower case. Leaves the file at its data.

    Not every writer ends with one of `last_lines`, and the data may begin with the marker's byte too. So a line counts
    only if it is text.
    """
    pattern = re.compile(re.escape(marker) + rb"([\t -~]{4}[^\0-\x08\x0e-\x1f]*|[\t -~]*\r)\n")
    lines: list[str] = []
    while not (lines and lines[-1] in last_lines) and file.tell() < _MAX_BYTES:
        start = file.tell()
        if not (line := pattern.fullmatch(file.readline(1 << 16))):
            file.seek(start)
            break
        lines.append(line[1].decode(errors="replace").strip().lower())
    return lines
