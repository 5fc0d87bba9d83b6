"""Calibration files: ROS's YAML, Kalibr's camchain, DSEC's cam_to_cam.yaml and the ECD's calib.txt."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Size
from radflow_ros.odometry.camera import LENS_NAMES, Camera

log = logging.getLogger(__name__)

MAX_BYTES = 1 << 18
_FORMS = "give a ROS camera YAML, a Kalibr camchain, DSEC's cam_to_cam.yaml or a calib.txt"
_TEXT_COLUMNS = ["fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3"]
_TEXT_COUNTS = (4, 8, 9)  # of numbers, not counting a size
_LARGEST_TANGENTIAL = 0.015  # Real lenses stay well below this.
_LARGEST_OFF_CENTRE = 0.12  # Of the principal point, in sensor widths.


def load_calibration(file: str | Path, size: Size, source: str = "") -> Camera:
    """The camera in `file` for a sensor of `size`. `FILE:cam1` names one camera of several.

    Otherwise `source`, the events' topic or path, tells which it is; failing that, it is the first (the left).
    """
    return CalibrationFile(file).camera(size, source)


class CalibrationFile:
    """Read at once, so that a node refuses a wrong file at its start, before it knows the sensor."""

    def __init__(self, file: str | Path) -> None:
        self._path, self._name = calibration_path(file)
        with self._named_in_errors():
            text = _text(self._path)
            is_yaml = self._path.suffix.lower() in (".yaml", ".yml", ".json")
            is_yaml = is_yaml or bool(re.search(r"camera_matrix|distortion_model", text))
            self._content = _parsed(text) if is_yaml else _text_numbers(text)

    def camera(self, size: Size, source: str) -> Camera:
        with self._named_in_errors():
            if isinstance(self._content, dict):
                camera = _from_yaml(self._content, size, source, self._name)
            else:
                camera = _from_text(*self._content, size)
            camera.check_size(size)
        return camera

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except RadflowError as error:
            raise RadflowError(f"{self._path}: {error}") from error


def calibration_path(file: str | Path) -> tuple[Path, str]:
    """The file, and the camera that a trailing `:name` chooses in it."""
    whole = Path(file).expanduser()
    named = re.fullmatch(r"(.+):(\w+)", str(whole))
    return (Path(named[1]), named[2]) if named and not whole.exists() else (whole, "")


def _text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise RadflowError(f"{error.strerror}: check the calibration's path") from error
    if len(content) > MAX_BYTES:
        raise RadflowError(f"over {MAX_BYTES // 1024} KiB is too large for a calibration: {_FORMS}")
    text = content.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise RadflowError(f"this is not UTF-8 text: save it as such, or {_FORMS}")
    return text.replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")


def _parsed(text: str) -> dict[str, Any]:
    """Every value stays text, since YAML 1.1 would not take 1e-05 for a number, nor know OpenCV's tags."""
    try:
        content = yaml.load(re.sub(r"\A%YAML:.*", "", text).expandtabs(2), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise RadflowError(f"this is not valid YAML: {' '.join(str(error).split())[:200]}") from error
    keys = content if isinstance(content, dict) else {}
    if not any(re.fullmatch(r"camera_matrix|intrinsics|cam\d+", key) for key in keys):
        raise RadflowError(f"it has neither `camera_matrix` nor `cam0`: {_FORMS}")
    return keys


def _from_yaml(content: dict[str, Any], size: Size, source: str, name: str) -> Camera:
    group = content["intrinsics"] if isinstance(content.get("intrinsics"), dict) else content
    cameras = {key: entry for key, entry in group.items() if re.fullmatch(r"cam\d+", key) and isinstance(entry, dict)}
    if name and name not in cameras:
        raise RadflowError(f"there is no camera {name}: it has {', '.join(cameras) or 'only one, so drop the name'}")
    if cameras:
        entry = cameras[name or _choose(cameras, size, source)]
        if _word(entry, "camera_model", "pinhole") != "pinhole":
            raise RadflowError(f"the camera model {entry['camera_model']!r} is not supported: calibrate as pinhole")
        intrinsics = _numbers(entry, "camera_matrix" if "camera_matrix" in entry else "intrinsics")
        lens, distortion = _word(entry, "distortion_model", ""), _numbers(entry, "distortion_coeffs")
        return Camera.of(_size(_numbers(entry, "resolution")), intrinsics, lens, distortion)
    return Camera.of(
        _size(_numbers(content, "image_width") + _numbers(content, "image_height")),
        _numbers(content, "camera_matrix"),
        _word(content, "distortion_model", "plumb_bob"),  # ROS's own default.
        _numbers(content, "distortion_coefficients"),
    )


def _choose(cameras: dict[str, dict[str, Any]], size: Size, source: str) -> str:
    names = [name for name, entry in cameras.items() if entry.get("camera_type", "event") == "event"] or list(cameras)
    fitting = [name for name in names if _numbers(cameras[name], "resolution") == list(size)]
    if len(fitting) < 2:
        return (fitting or names)[0]
    labels = {name: _word(cameras[name], "rostopic", _word(cameras[name], "camera_location", "")) for name in fitting}
    folder = PurePosixPath(source).parent
    beside = [name for name in fitting if folder.name and PurePosixPath(labels[name]).parent == folder]
    same_side = [name for name in fitting if _side(labels[name]) == _side(source) != ""]
    if _side(source) == "right" and not beside + same_side:
        raise RadflowError(f"{' and '.join(fitting)} all fit: name the right camera after the path, as in FILE:cam1")
    name = (beside if len(beside) == 1 else same_side or fitting)[0]
    log.info("Using %s of the calibration's %s; FILE:NAME chooses another", name, ", ".join(fitting))
    return name


def _side(label: str) -> str:
    return ["", *re.findall(r"(?<![a-z])(left|right)(?![a-z])", label.lower())][-1]


def _word(entry: dict[str, Any], key: str, default: str) -> str:
    word = entry.get(key, default)
    if not isinstance(word, str):
        raise RadflowError(f"`{key}` must be one word")
    return word


def _numbers(entry: dict[str, Any], key: str) -> list[float]:
    """A number, a list, a list of rows, or a matrix with `data`."""
    if key not in entry:
        raise RadflowError(f"`{key}` is missing: {_FORMS}")
    value = entry[key].get("data") if isinstance(entry[key], dict) else entry[key]
    rows: list[Any] = value if isinstance(value, list) else [value]
    try:
        return [float(item) for row in rows[:20] for item in (row[:20] if isinstance(row, list) else [row])]
    except (TypeError, ValueError) as error:
        raise RadflowError(f"`{key}` must hold numbers, with a decimal point and commas between them") from error


def _size(values: list[float]) -> Size:
    if len(values) != 2 or not all(value > 0 and value.is_integer() for value in values):
        raise RadflowError("the sensor's size must be a width and a height in whole pixels")
    return int(values[0]), int(values[1])


def _from_text(numbers: list[float], lens: str, size: Size) -> Camera:
    """`fx fy cx cy k1 k2 p1 p2 k3`; then, if wished, the sensor's size and the lens model's name."""
    stated_size = len(numbers) not in _TEXT_COUNTS
    if stated_size:
        size, numbers = _size(numbers[-2:]), numbers[:-2]
    camera = Camera.of(size, numbers[:4], lens or "plumb_bob", numbers[4:])
    # The ECD's own files name neither lens nor size. Others borrow the layout for a fisheye's four coefficients.
    doubtful = stated_size or max(map(abs, camera.distortion[2:4])) > _LARGEST_TANGENTIAL
    if not lens and doubtful and any(numbers[4:8]) and not any(numbers[8:]):
        raise RadflowError(
            "these four coefficients may be a fisheye's, and the file does not say: "
            "add a line with the word `equidistant` (as for MVSEC) or `plumb_bob` (as for the ECD)"
        )
    if not stated_size and math.dist(numbers[2:4], (size[0] / 2, size[1] / 2)) > _LARGEST_OFF_CENTRE * size[0]:
        raise RadflowError(
            f"its principal point is far from the centre of a {size[0]}x{size[1]} sensor, so it seems to be another "
            f"camera's: if it is this one's, add the line `{size[0]} {size[1]}`"
        )
    return camera


def _text_numbers(text: str) -> tuple[list[float], str]:
    """Lines with words in them are titles, the lens model's name, or a header that gives the columns' order."""
    numbers: list[float] = []
    lens, header = "", _TEXT_COLUMNS
    for line in text.lower().splitlines():
        if re.search(r"[;\s]-?\d+,\d+[;\s]", line) and "." not in line:
            line = line.replace(",", ".")  # Decimal commas.
        data, _, comment = line.partition("#")
        words, remarks = (re.findall(r"[^\s,;\"'\[\]]+", part) for part in (data, comment))
        names = words or remarks
        if len(names) >= 4 and sorted(names) == sorted(_TEXT_COLUMNS[: len(names)]):
            header = names
        elif len(words) == 1 and words[0] in LENS_NAMES:
            lens = words[0]
        elif re.search(r"^\s*[,;]\s*-?\.?\d|\d\s*[,;]\s*[,;][,;\s]*-?\.?\d", data):
            raise RadflowError(f"{line[:60]!r} has an empty cell, which would shift the others: fill it in")
        else:
            try:
                numbers += [float(word) for word in words]
            except ValueError:
                numeric = [bool(re.fullmatch(r"-?\d*\.?\d+", word)) for word in words]
                if (numeric[0] and (numbers or len(words) >= 4)) or sum(numeric) >= 7:
                    raise RadflowError(f"cannot read {line[:60]!r} as numbers: {_FORMS}") from None
    if len(numbers) not in _TEXT_COUNTS and not (len(numbers) - 2 in _TEXT_COUNTS and min(numbers[-2:]) > 1):
        raise RadflowError(f"expected `{' '.join(_TEXT_COLUMNS)}` but found {len(numbers)} numbers: {_FORMS}")
    named = sorted(zip(map(_TEXT_COLUMNS.index, header), numbers, strict=False))
    return [number for _, number in named] + numbers[len(named) :], lens
