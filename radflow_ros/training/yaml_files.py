"""Finds and reads the YAML files of recipes and studies."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from radflow_ros.errors import RadflowError
from radflow_ros.resources import CONFIG

MAX_YAML_BYTES = 1 << 20


def find_yaml(name: str, folder: Path, what: str) -> Path:
    """`name` is that of a file shipped in `folder`, or a path."""
    shipped = {path.stem: path for path in sorted(folder.glob("*.yaml")) if path.stem != "flow"}
    path = shipped.get(name, Path(name).expanduser())
    if not path.is_file():
        raise RadflowError(f"there is no {what} {name!r}: give a YAML file or one of {', '.join(shipped)}")
    return path


class _Loader(yaml.SafeLoader):
    """Refuses a duplicate key, where PyYAML would silently keep the second value.

    ruamel.yaml refuses it too, but reads some files differently: a run named 1e-3 becomes a number.
    """

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        for key, count in Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)).items():
            if count > 1:
                raise yaml.YAMLError(f"it gives the key {key!r} twice")
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_YAML_BYTES:
        raise RadflowError(f"{path} is over 1 MiB, so it is not a YAML file of ours: check the path")
    try:
        keys = yaml.load(path.read_bytes(), _Loader)
    except yaml.YAMLError as error:
        raise RadflowError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(keys, dict):
        raise RadflowError(f"{path} must hold keys and values, as {CONFIG / 'default.yaml'} does")
    return keys
