"""Telling a file's format from its first bytes."""

import re
import zipfile
from pathlib import Path

from radflow_ros.errors import RadflowError

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_SIGNATURES = {
    "ros1": rb"#ROSBAG V",
    "sqlite": rb"SQLite format 3\0",
    "mcap": rb"\x89MCAP",
    "zstd": re.escape(ZSTD_MAGIC),
    "aedat2": rb"#!AER-DAT2\.0",
    "aedat3": rb"#!AER-DAT3\.1",
    "aedat4": rb"#!AER-DAT4\.0",
    "other aedat": rb"#!AER-DAT",
    "es": rb"Event Stream[\0-\x08]",
    "hdf5": rb"(|.{512}|.{1024}|.{2048})\x89HDF\r\n",  # It may follow a user block, as in MATLAB's v7.3.
    "matlab": rb"MATLAB 5\.0 MAT",
    "numpy": rb"\x93NUMPY",
    "raw": rb"(%[^\n]*\n)*?% ?(?i:evt [0-9]|format evt)",
    "dat": rb"(%[^\n]*\n)+[\0-\x1f]\x08",
    "zip": rb"PK\x03\x04",
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9]1AY",
    "xz": rb"\xfd7zXZ",
    "git lfs": rb"version https://git-lfs",
}
_SUFFIXES = {
    **dict.fromkeys((".bag", ".active"), "ros1"),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "hdf5"),
    **dict.fromkeys((".npy", ".npz"), "numpy"),
    **dict.fromkeys((".txt", ".csv", ".tsv"), "text"),
    **{f".{kind}": kind for kind in ("mcap", "aedat4", "es", "raw", "dat")},
    ".db3": "sqlite",
    ".mat": "matlab",
}
_HEAD_BYTES = 1 << 16


def kind_by_content(path: Path) -> str | None:
    """None for text, and for whatever else has no signature."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    kind = next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)
    if kind == "git lfs":
        raise RadflowError(f"{path} is only a Git LFS pointer to the recording: fetch that with `git lfs pull`")
    if kind == "other aedat":
        raise RadflowError(f"{path} is an AEDAT file, but not of version 2.0, 3.1 or 4.0: convert it with jAER or DV")
    return _kind_of_zip(path) if kind == "zip" else kind


def kind_by_suffix(path: Path) -> str | None:
    """For a file with no signature, so that the reader of the format that it claims can say what is wrong with it."""
    return _SUFFIXES.get(path.suffix.lower())


def _kind_of_zip(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            return "numpy" if all(name.endswith(".npy") for name in archive.namelist()) else "zip"
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise RadflowError(f"{path} is a zip archive that is truncated or damaged: check that it is whole") from None
