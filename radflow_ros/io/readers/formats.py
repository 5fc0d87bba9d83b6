"""Opening a recording of any format. Each reader, and its library, is imported only when its format is met."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Size
from radflow_ros.io.readers.signatures import kind_by_content, kind_by_suffix
from radflow_ros.io.readers.text.layout import NotEventText
from radflow_ros.io.recording import Recording
from radflow_ros.io.selection import Selection
from radflow_ros.io.time_units import checked_unit

_BAGS = ("ros1", "sqlite", "mcap", "zstd")
_PACKINGS = ("gzip", "bz2", "xz", "zip")
_ARRAYS = ("hdf5", "numpy", "matlab")
_Columns = str | Sequence[str] | None


def open_events(
    path: str | Path,
    size: Size | None = None,
    topic: str | None = None,
    start: float | None = None,
    duration: float | None = None,
    time_unit: str | None = None,
    columns: str | Sequence[str] | None = None,
    *,
    ros_time: bool = False,
    need_size: bool = True,
) -> Recording:
    """Open a recording, to be read in batches. Times are ns on the file's own clock.

    `size` is (width, height), where the file does not say. `topic` chooses among a bag's topics or a file's groups.
    `start` and `duration` are seconds from the first event. `time_unit` ("s", "ms", "us" or "ns") and `columns` (such
    as "x,y,p,t") settle what a table of numbers leaves open. `ros_time` maps Prophesee's events in a bag to the clock
    of its other messages. Without `need_size`, an unknown size is an error only once `.size` is asked for.
    """
    selection = Selection(start, duration)
    unit = checked_unit(time_unit) if time_unit else None
    with ExitStack() as on_failure:
        with _explained(str(path)):
            recording = on_failure.enter_context(_reader(Path(path).expanduser(), topic, unit, columns, ros_time))
        if topic and recording.topic is None:
            raise RadflowError(f"{path} has no topics: leave out --topic")
        recording.selection = selection
        if size is not None or need_size:
            recording.size = recording.size if size is None else size
        on_failure.pop_all()
    return recording


def open_camera(serial: str | None = None) -> Recording:
    """The iniVation camera on USB with this serial number, or the first found. Iterating waits for its events."""
    with _explained("a camera"):
        from radflow_ros.io.readers.inivation.camera import CameraRecording

        return CameraRecording(serial)


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RadflowError(f"cannot read {source}: {error.strerror or error}") from None
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0].replace("_", "-")
        raise RadflowError(f"reading {source} needs a package that is missing: pip install {package}") from None


def _reader(path: Path, topic: str | None, unit: str | None, columns: _Columns, ros_time: bool) -> Recording:
    kind = _kind(path)
    if kind is None or kind in _PACKINGS:
        from radflow_ros.io.readers.text.recording import TextRecording

        try:
            return TextRecording(path, kind, topic, unit, columns)
        except NotEventText as error:
            if kind:
                raise RadflowError(f"{error}. If it holds another format, unpack it first") from None
            if (kind := kind_by_suffix(path)) == "text":
                raise
    if kind in _ARRAYS:
        return _array_reader(kind)(path, topic, unit, columns)
    if kind is None:
        raise RadflowError(
            f"{path} is of no known format: give a ROS bag, or an AEDAT, Prophesee, Event Stream, HDF5, NumPy, MATLAB "
            "or text file"
        )
    if unit or columns:
        raise RadflowError(f"the format of {path} fixes its unit and columns: leave out --time-unit and --columns")
    return _camera_reader(kind, path, topic, ros_time)


def _kind(path: Path) -> str | None:
    if not path.exists():
        raise RadflowError(f"{path} does not exist: check the path")
    if path.is_dir() or path.name == "metadata.yaml":
        return "mcap"  # or sqlite3: one reader takes every bag
    if not path.is_file():
        raise RadflowError(f"{path} is a pipe or a device: save the events to a file first")
    if not path.stat().st_size:
        raise RadflowError(f"{path} is empty: check that it was recorded or copied whole")
    return kind_by_content(path)


def _array_reader(kind: str) -> Callable[..., Recording]:
    if kind == "hdf5":
        from radflow_ros.io.readers.arrays.hdf5 import Hdf5Recording

        return Hdf5Recording
    if kind == "numpy":
        from radflow_ros.io.readers.arrays.numpy_files import NumpyRecording

        return NumpyRecording
    from radflow_ros.io.readers.arrays.matlab import MatlabRecording

    return MatlabRecording


def _camera_reader(kind: str, path: Path, topic: str | None, ros_time: bool) -> Recording:
    if kind in _BAGS:
        from radflow_ros.io.readers.bags.recording import BagRecording

        return BagRecording(path, topic, ros_time)
    if kind in ("raw", "dat"):
        from radflow_ros.io.readers.prophesee import PropheseeRecording

        return PropheseeRecording(path, is_dat=kind == "dat")
    if kind == "aedat4":
        from radflow_ros.io.readers.inivation.aedat4 import Aedat4Recording

        return Aedat4Recording(path, topic)
    if kind == "es":
        from radflow_ros.io.readers.event_stream import EventStreamRecording

        return EventStreamRecording(path)
    from radflow_ros.io.readers.inivation.aedat import Aedat2Recording, Aedat3Recording

    return Aedat2Recording(path) if kind == "aedat2" else Aedat3Recording(path, topic)
