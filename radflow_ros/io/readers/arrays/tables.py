"""Finding events among a file's arrays. An array is anything with a `shape`, a `dtype` and NumPy's slicing."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Size, checked_size
from radflow_ros.io.columns import UNUSED, named_roles

_MAX_COLUMNS = 16


@dataclass
class Table:
    """Columns that lie in one array each, in the fields of one array, or along one axis of a matrix."""

    arrays: list[Any]
    roles: list[int] | None  # of the columns, if their names tell

    @property
    def length(self) -> int:
        return min(row_count(array) for array in self.arrays)

    def columns(self, start: int, stop: int) -> list[NDArray]:
        return [column for array in self.arrays for column in _columns(array, start, stop)]


def row_axis(array: Any) -> int:
    """The axis along which the events follow each other."""
    if len(array.shape) < 2 or (array.shape[1] == 4 and array.shape[0] != 1):
        return 0
    return int(array.shape[0] < array.shape[1] or array.shape[0] == 4)


def row_count(array: Any) -> int:
    return array.shape[row_axis(array)]


def find_tables(arrays: Mapping[str, Any]) -> dict[str, Table]:
    """By path. `arrays` has paths such as /events/x."""
    tables: dict[str, Table] = {}
    vectors: dict[str, dict[str, Any]] = defaultdict(dict)
    for path, array in arrays.items():
        group, name = posixpath.split(path)
        is_vector = len(array.shape) == 1 or (len(array.shape) == 2 and 1 in array.shape)
        if array.dtype.names:
            if is_vector and (roles := named_roles(array.dtype.names)) and _are_numbers(array.dtype, roles):
                tables[path] = Table([array], roles)
        elif array.dtype.kind in "biuf" and is_vector:
            vectors[group][name] = array
        elif _is_matrix(array) and (
            re.search("^(|evs?|arr_0)$|event", name.lower()) or (len(arrays) == 1 and row_count(array) > _MAX_COLUMNS)
        ):
            tables[path] = Table([array], None)
    for group, members in vectors.items():
        if roles := named_roles(list(members)):
            used = [(array, role) for array, role in zip(members.values(), roles, strict=True) if role != UNUSED]
            tables[group] = Table([array for array, _ in used], [role for _, role in used])
    return tables


def stated_size(values: Mapping[str, Any], path: str) -> Size | None:
    """From small arrays or attributes at `path`, or in a group above it."""
    for group in _upwards(path):

        def numbers(name: str, group: str = group) -> list[int]:
            value = values.get(posixpath.join(group, name))
            if value is None or np.prod(value.shape) > 2:
                return []
            return [int(side) for side in re.findall(r"(?<![.\d])\d{1,9}", str(np.ravel(value[()]).tolist()))]

        for sides in (
            numbers("calib/resolution"),  # M3ED
            numbers("width") + numbers("height"),
            numbers("geometry"),  # Metavision: "640x480"
            numbers("sensor_resolution")[::-1],  # event_utils: [height, width]
        ):
            if len(sides) == 2:
                return checked_size(sides)
    return None


def choose_table(tables: Mapping[str, Table], wanted: str | None) -> list[str]:
    """The paths of the tables that --topic allows. A part of a path, such as `right`, is enough."""
    if not tables:
        raise RadflowError("it holds no events: expected arrays or fields t, x, y and p, or an N x 4 array `events`")
    matching = [path for path in tables if not wanted or f"/{wanted.strip('/')}/" in f"{path}/"]
    if not matching:
        raise RadflowError(f"it has no events in {wanted}: give --topic one of {', '.join(tables)}")
    return matching


def _columns(array: Any, start: int, stop: int) -> list[NDArray]:
    if row_axis(array) == 1:
        columns = [array[index, start:stop] for index in range(array.shape[0])]
    else:
        block = array[start:stop]
        columns = list(block.T) if block.ndim == 2 else [block]
    return [columns[0][name] for name in array.dtype.names] if array.dtype.names else columns


def _are_numbers(fields: np.dtype, roles: list[int]) -> bool:
    return all(role == UNUSED or fields[index].kind in "biuf" for index, role in enumerate(roles))


def _is_matrix(array: Any) -> bool:
    return array.dtype.kind in "iuf" and len(array.shape) == 2 and 4 <= array.shape[1 - row_axis(array)] <= _MAX_COLUMNS


def _upwards(path: str) -> Iterator[str]:
    yield path
    while path != "/":
        yield (path := posixpath.dirname(path))
