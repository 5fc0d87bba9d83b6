"""NodeSettings as ROS parameters."""

from __future__ import annotations

from dataclasses import Field, fields, replace
from difflib import get_close_matches
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from radflow_ros.errors import RadflowError
from radflow_ros.settings import About, NodeSettings

_NAMES = [setting.name for setting in fields(NodeSettings)]


class Parameters:
    """Declares the parameters, and refuses wrong ones. `settings` is always whole and current."""

    def __init__(self, node: Node) -> None:
        # rclpy has no public way to see the overrides that were never declared, which the misspelt ones are.
        given = {name: parameter.value for name, parameter in node._parameter_overrides.items()}
        for name in given:
            if name not in _NAMES and not node.has_parameter(name) and not name.startswith("qos_overrides."):
                raise RadflowError(_unknown(name))
        self.settings = NodeSettings(**{name: given[name] for name in _NAMES if name in given})
        for setting in fields(NodeSettings):
            value = getattr(self.settings, setting.name)
            value = float(value) if isinstance(setting.default, float) else value
            node.declare_parameter(setting.name, value, _descriptor(setting), ignore_override=True)
        node.add_on_set_parameters_callback(self._change)

    def _change(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {parameter.name: parameter.value for parameter in parameters if parameter.name in _NAMES}
        try:
            self.settings = replace(self.settings, **changes)
        except RadflowError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)


def described() -> str:
    """The parameters, one a line, for --help."""
    return "\n".join(
        f"  {setting.name:<20}{setting.metadata['about'].description} (default: {setting.default!r})"
        for setting in fields(NodeSettings)
    )


def _unknown(name: str) -> str:
    near = get_close_matches(name, _NAMES, n=1)
    way_out = f"did you mean {near[0]}?" if near else f"the parameters are {', '.join(_NAMES)}"
    return f"there is no parameter {name}: {way_out}"


def _descriptor(setting: Field[Any]) -> ParameterDescriptor:
    about: About = setting.metadata["about"]
    is_float = isinstance(setting.default, float)
    # People write `rate:=100`, and ROS would refuse that integer for a parameter of fixed type.
    descriptor = ParameterDescriptor(description=about.description, read_only=not about.live, dynamic_typing=is_float)
    if about.choices:
        descriptor.additional_constraints = f"One of {', '.join(about.choices)}"
    if about.limits:
        low, high = about.limits
        if is_float:
            descriptor.floating_point_range = [FloatingPointRange(from_value=float(low), to_value=float(high))]
        else:
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high), step=1)]
    return descriptor
