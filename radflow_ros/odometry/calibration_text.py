"""The Event Camera Dataset's calib.txt: `fx fy cx cy k1 k2 p1 p2 k3`. Further lines may give the size and the lens."""

from __future__ import annotations

import csv
import math

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Size
from radflow_ros.odometry.calibration_yaml import FORMS
from radflow_ros.odometry.camera import LENS_NAMES, Camera, whole_size

_COLUMNS = ["fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3"]
_COUNTS = (4, 8, 9)  # of numbers, without a size
_LARGEST_TANGENTIAL = 0.015  # Real lenses stay well below this.
_LARGEST_OFF_CENTRE = 0.12  # of the principal point, in sensor widths


class TextCalibration:
    def __init__(self, text: str) -> None:
        numbers: list[float] = []
        self._lens, header = "", _COLUMNS
        for line in text.lower().splitlines():
            data, _, comment = line.partition("#")
            cells = _cells(data)
            names = cells or _cells(comment)
            if len(names) >= 4 and sorted(names) == sorted(_COLUMNS[: len(names)]):
                header = names
            elif len(cells) == 1 and cells[0] in LENS_NAMES:
                self._lens = cells[0]
            else:
                numbers += _numbers(cells, line)
        self._size = None
        if len(numbers) - 2 in _COUNTS and min(numbers[-2:]) > 1:
            numbers, self._size = numbers[:-2], whole_size(numbers[-2:])
        if len(numbers) not in _COUNTS:
            raise RadflowError(f"expected `{' '.join(_COLUMNS)}` but found {len(numbers)} numbers: {FORMS}")
        in_order = sorted(zip(map(_COLUMNS.index, header), numbers, strict=False))
        self._numbers = [number for _, number in in_order] + numbers[len(in_order) :]

    def camera(self, size: Size, _source: str) -> Camera:
        intrinsics, distortion = self._numbers[:4], self._numbers[4:]
        camera = Camera.of(self._size or size, intrinsics, self._lens or "plumb_bob", distortion)
        # The ECD's own files name neither lens nor size. Others use the same layout for a fisheye's four coefficients.
        is_foreign = self._size or max(map(abs, camera.distortion[2:4])) > _LARGEST_TANGENTIAL
        if is_foreign and not self._lens and any(distortion[:4]) and not any(distortion[4:]):
            raise RadflowError(
                "these four coefficients may be a fisheye's, and the file does not say: "
                "add a line with the word `equidistant` (as for MVSEC) or `plumb_bob` (as for the ECD)"
            )
        if not self._size and math.dist(intrinsics[2:], (size[0] / 2, size[1] / 2)) > _LARGEST_OFF_CENTRE * size[0]:
            raise RadflowError(
                f"its principal point is far from the centre of a {size[0]}x{size[1]} sensor, so it seems to be "
                f"another camera's: if it is this one's, add the line `{size[0]} {size[1]}`"
            )
        return camera


def _cells(line: str) -> list[str]:
    """Where commas do not separate the cells, they are decimal marks."""
    line = " ".join(line.split()).lstrip("[ ").rstrip("],; ")[:1000]
    has_commas_between = ", " in line or ("," in line and ("." in line or " " not in line))
    delimiter = ";" if ";" in line else "," if has_commas_between else " "
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [word.replace(",", ".") for cell in row for word in cell.split() or [""]]


def _numbers(cells: list[str], line: str) -> list[float]:
    """Nothing for a title: a line that is mostly words, or that begins with one and has few numbers."""
    numbers, words = [], []
    for cell in cells:
        try:
            numbers.append(float(cell))
        except ValueError:
            words.append(cell)
    if not words:
        return numbers
    if numbers and not any(words):
        raise RadflowError(f"{line[:60]!r} has an empty cell, which would shift the others: fill it in")
    if len(numbers) > len(words) and (len(numbers) >= 4 or cells[0] != words[0]):
        raise RadflowError(f"cannot read {line[:60]!r} as numbers: {FORMS}")
    return []
