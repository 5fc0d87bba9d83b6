"""A class of settings as ROS parameters."""

from __future__ import annotations

from dataclasses import Field, fields, replace
from difflib import get_close_matches
from typing import Any, Generic, TypeVar

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from radflow_ros.errors import RadflowError
from radflow_ros.settings import About, CheckedSettings

_ROS_OWN = ("use_sim_time", "start_type_description_service")  # rclpy declares these itself.

S = TypeVar("S", bound=CheckedSettings)


class Parameters(Generic[S]):
    """Declares a parameter for each field of `kind`, and refuses wrong ones. `settings` holds the current values."""

    def __init__(self, node: Node, kind: type[S]) -> None:
        self._names = [setting.name for setting in fields(kind)]
        given = _take_given(node)
        for name in given:
            if name not in self._names and not name.startswith("qos_overrides."):
                raise RadflowError(_unknown(name, self._names))
        self.settings = kind(**{name: given[name] for name in self._names if name in given})
        for setting in fields(kind):
            value = getattr(self.settings, setting.name)
            value = float(value) if isinstance(setting.default, float) else value
            node.declare_parameter(setting.name, value, _descriptor(setting), ignore_override=True)
        node.add_on_set_parameters_callback(self._change)

    def _change(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {parameter.name: parameter.value for parameter in parameters if parameter.name in self._names}
        try:
            self.settings = replace(self.settings, **changes)
        except RadflowError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)


def described(kind: type[CheckedSettings]) -> str:
    """The parameters, one a line, for --help."""
    return "\n".join(
        f"  {setting.name:<20}{setting.metadata['about'].description} (default: {setting.default!r})"
        for setting in fields(kind)
    )


def _take_given(node: Node) -> dict[str, Any]:
    """The user's values, misspelt ones too. `ros_node` declared them as they came, so they are undeclared here."""
    given = {name: each.value for name, each in node.get_parameters_by_prefix("").items() if name not in _ROS_OWN}
    for name in given:
        node.undeclare_parameter(name)
    return given


def _unknown(name: str, names: list[str]) -> str:
    near = get_close_matches(name, names, n=1)
    way_out = f"did you mean {near[0]}?" if near else f"the parameters are {', '.join(names)}"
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
