"""Opening a recording of any format. Each reader, and its library, is imported only when its format is met."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Size
from radflow_ros.io.recording import Recording
from radflow_ros.io.selection import Selection
from radflow_ros.io.time_units import checked_unit

_SUFFIXES = {
    "bag": (".bag", ".active", ".db3", ".mcap", ".zstd"),
    "aedat4": (".aedat4",),
    "raw": (".raw",),
    "dat": (".dat",),
    "hdf5": (".h5", ".hdf5", ".hdf"),
    "text": (".txt", ".csv", ".tsv", ".text", ""),
}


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

    `size` is (width, height), where the file does not say. `topic` chooses among a bag's topics or an HDF5 file's
    groups. `start` and `duration` are seconds from the first event. `time_unit` ("s", "ms", "us" or "ns") and
    `columns` (such as "x,y,p,t") settle what a text file leaves open. `ros_time` maps a bag's evt3 events to the
    clock of its other messages. Without `need_size`, an unknown size is an error only once `.size` is asked for.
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


def _kind(path: Path) -> str:
    if not path.exists():
        raise RadflowError(f"{path} does not exist: check the path")
    if path.is_dir() or path.name == "metadata.yaml":
        return "bag"
    if not path.is_file():
        raise RadflowError(f"{path} is a pipe or a device: save the events to a file first")
    if not path.stat().st_size:
        raise RadflowError(f"{path} is empty: check that it was recorded or copied whole")
    for kind, suffixes in _SUFFIXES.items():
        if path.suffix.lower() in suffixes:
            return kind
    raise RadflowError(
        f"{path} is of no known format: give a ROS 2 bag's folder, or a .bag, .db3, .mcap, .aedat4, .raw, .dat, .h5, "
        ".txt or .csv file"
    )


def _reader(
    path: Path, topic: str | None, unit: str | None, columns: str | Sequence[str] | None, ros_time: bool
) -> Recording:
    kind = _kind(path)
    if kind == "text":
        from radflow_ros.io.readers.text.recording import TextRecording

        return TextRecording(path, unit, columns)
    if kind == "hdf5":
        from radflow_ros.io.readers.hdf5 import Hdf5Recording

        return Hdf5Recording(path, topic, unit, columns)
    if unit or columns:
        raise RadflowError(f"the format of {path} fixes its unit and columns: leave out --time-unit and --columns")
    if kind == "bag":
        from radflow_ros.io.readers.bags.recording import BagRecording

        return BagRecording(path, topic, ros_time)
    if kind == "aedat4":
        from radflow_ros.io.readers.inivation.aedat4 import Aedat4Recording

        return Aedat4Recording(path, topic)
    from radflow_ros.io.readers.prophesee import PropheseeRecording

    return PropheseeRecording(path, is_dat=kind == "dat")
