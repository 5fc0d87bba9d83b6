"""Telling a file's format from its first bytes."""

import re
from pathlib import Path

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_SIGNATURES = {
    "ros1": rb"#ROSBAG V",
    "sqlite": rb"SQLite format 3\0",
    "mcap": rb"\x89MCAP",
    "zstd": re.escape(ZSTD_MAGIC),
}
_SUFFIXES = {".bag": "ros1", ".active": "ros1", ".db3": "sqlite", ".mcap": "mcap"}
_HEAD_BYTES = 1 << 16


def kind_of(path: Path) -> str | None:
    """By content. Failing that by suffix, so that the reader of that format can say what is wrong with the file."""
    return kind_by_content(path) or _SUFFIXES.get(path.suffix.lower())


def kind_by_content(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)
