"""Parameter files as people key them. Free of rclpy.

ROS applies a section only if its key matches the node's full name, and ignores the others without a word. People also
key by the executable's name, or leave out the namespace. So ROS gets a copy that holds just the node's sections, all
keyed `/**`. With one key, a later argument also always overrides an earlier one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from radflow_ros.errors import RadflowError
from radflow_ros.settings import CheckedSettings

_Section = tuple[str, yaml.MappingNode]  # a full key such as /left/radflow, and its ros__parameters


@contextmanager
def with_files_readdressed(
    ros_args: Sequence[str], name: str, executable: str, kind: type[CheckedSettings]
) -> Iterator[list[str]]:
    """`ros_args`, with each parameter file replaced by its copy. `name` is the node's name unless it is remapped."""
    namespace = _remapped(ros_args, "__ns", "").rstrip("/")
    name = _remapped(ros_args, "__(?:node|name)", name)
    names = [f"{namespace}/{name}", f"{namespace}/{executable}", f"/{name}", f"/{executable}"]
    arguments = list(ros_args)
    with TemporaryDirectory(prefix="radflow-") as folder:
        for index, file in enumerate(ros_args[1:], 1):
            if ros_args[index - 1] == "--params-file" and Path(file).is_file():
                copy = Path(folder, f"{index}-{Path(file).name}")
                copy.write_text(_keyed_for_all(_own_sections(file, names, kind)), "utf-8")
                arguments[index] = str(copy)
        yield arguments


def _remapped(ros_args: Sequence[str], key: str, default: str) -> str:
    rules = (re.fullmatch(rf"(?:\w+:)?{key}:=(.+)", word) for word in ros_args)
    return next((rule[1] for rule in rules if rule), default)


def _own_sections(file: str, names: list[str], kind: type[CheckedSettings]) -> list[_Section]:
    """Those for any of `names`. If a key spells out the first, the full name, the other names do not count."""
    try:
        root = yaml.compose(Path(file).read_bytes())  # Composed and not loaded, so that ROS alone decides the types.
    except yaml.YAMLError as error:
        raise RadflowError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error
    sections = list(_sections(file, root, "")) if root else []
    if any(key == names[0] for key, _ in sections):
        names = names[:1]
    own = [(key, values) for key, values in sections if any(_matches(key, name) for name in names)]

    # A robot's shared file may have nothing for this node. A section that could only be meant for it is a mistake.
    known = {setting.name for setting in fields(kind)}
    for key, values in sections:
        given = {name.value for name, _ in values.value} - {"use_sim_time"}
        if given and given <= known and not _sets_any(own, known):
            raise RadflowError(f"{file} has parameters for {key}, but this node is {names[0]}: key them /** instead")
    return own


def _sets_any(sections: list[_Section], names: set[str]) -> bool:
    return any(name.value in names for _, values in sections for name, _ in values.value)


def _sections(file: str, node: yaml.Node, key: str) -> Iterator[_Section]:
    """Namespaces may be nested, one key in another."""
    if not isinstance(node, yaml.MappingNode):
        what = key.rpartition("/")[2] or "its text"
        raise RadflowError(f"{file}: {what} is not under the two keys `/**:` and `ros__parameters:`; see flow.yaml")
    for name, child in node.value:
        if name.value != "ros__parameters":
            yield from _sections(file, child, f"{key}/{str(name.value).strip('/')}")
        elif isinstance(child, yaml.MappingNode):
            yield key or "/**", child


def _matches(key: str, name: str) -> bool:
    """In a key, `*` stands for one part of a name, and `**` for any number."""
    wildcards = {"*": r"/\w+", "**": r"(/\w+)*"}
    return bool(re.fullmatch("".join(wildcards.get(part, f"/{re.escape(part)}") for part in key.split("/")[1:]), name))


def _keyed_for_all(sections: list[_Section]) -> str:
    root = yaml.compose("/**:\n  ros__parameters: {}")
    parameters = root.value[0][1].value[0][1]
    parameters.value, parameters.flow_style = [pair for _, values in sections for pair in values.value], False
    return str(yaml.serialize(root, allow_unicode=True))
