"""Finding the files of a ROS 2 bag in its folder."""

import re
from collections.abc import Callable
from pathlib import Path

import yaml

from radflow_ros.errors import RadflowError

# rosbag2 names the parts of a split bag {prefix}_{counter}, or lately {counter}_{prefix}_{date and time}.
_PART_NAME = re.compile(
    r"(?:\d+_(?P<new>.*)_\d{4}(?:[-_T]?\d\d){5}|(?P<old>.*?)(?:_\d+)?)\.(?:db3|mcap)(?:\.zstd)?", re.IGNORECASE
)


def storage_files(path: Path, warn: Callable[[str, str], None]) -> list[Path]:
    """The file itself, or the parts in a bag's folder, in recorded order."""
    if path.name == "metadata.yaml":
        path = path.parent
    if not path.is_dir():
        return [path]
    listed = _listed_files(path)
    present = [file for file in listed if file.exists()]
    if present and present != listed:
        warn("missing", f"its part {next(file.name for file in listed if file not in present)} is missing")
    return present or _files_by_name(path)


def _listed_files(folder: Path) -> list[Path]:
    try:
        metadata = yaml.safe_load((folder / "metadata.yaml").read_bytes())
        return [folder / Path(name).name for name in metadata["rosbag2_bagfile_information"]["relative_file_paths"]]
    except (OSError, yaml.YAMLError, KeyError, TypeError):  # A recorder that is killed writes no metadata.
        return []


def _files_by_name(folder: Path) -> list[Path]:
    names = {file: _PART_NAME.fullmatch(file.name) for file in folder.iterdir() if not file.name.startswith(".")}
    prefixes = {file: name["new"] or name["old"] for file, name in names.items() if name}
    files = [file for file in prefixes if file.suffix != ".zstd" or file.with_suffix("") not in prefixes]
    if not files:
        raise RadflowError(f"{folder} is not a ROS 2 bag, which holds .db3 or .mcap files: name the recording itself")
    if len(set(prefixes.values())) > 1:
        raise RadflowError(f"{folder} holds several bags: name one of them, such as {min(files)}")
    return sorted(files, key=lambda file: [int(number) for number in re.findall(r"\d+", file.name)])
