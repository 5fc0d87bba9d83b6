"""Converts an exported graph to its FP16 twin. That is much quicker than tracing the network a second time.

ONNX Runtime's converter, given the same nodes to keep in FP32, leaves five times as many casts in `small`.
"""

from __future__ import annotations

import copy

import onnx
from onnx import TensorProto, helper, numpy_helper

from radflow_ros.training.networks.layers import MixedPrecision

FP32, FP16 = TensorProto.FLOAT, TensorProto.FLOAT16
SCOPES = "pkg.torch.onnx.class_hierarchy"  # the metadata key that lists the modules a node came from


def in_half_precision(model: onnx.ModelProto) -> onnx.ModelProto:
    """Nodes from a `MixedPrecision` module run in FP16, with casts where a tensor enters or leaves them."""
    twin = copy.deepcopy(model)
    graph = twin.graph
    values = (*graph.input, *graph.value_info, *graph.output)
    constants = {tensor.name: tensor for tensor in model.graph.initializer if tensor.data_type == FP32}
    floats = {value.name for value in values if value.type.tensor_type.elem_type == FP32} | set(constants)
    available: dict[str, set[int]] = {}  # the precisions in which each tensor exists so far
    nodes, fp16_constants = [], []

    def cast(name: str, precision: int) -> str:
        if precision not in available.setdefault(name, {FP32}):
            available[name].add(precision)
            if name in constants:
                array = numpy_helper.to_array(constants[name]).astype("float16")
                fp16_constants.append(numpy_helper.from_array(array, _named(name, FP16)))
            else:
                source = _named(name, FP32 if precision == FP16 else FP16)
                nodes.append(helper.make_node("Cast", [source], [_named(name, precision)], to=precision))
        return _named(name, precision)

    for node in map(copy.deepcopy, model.graph.node):
        scopes = "".join(note.value for note in node.metadata_props if note.key == SCOPES)
        precision = FP16 if f".{MixedPrecision.__name__}'" in scopes else FP32
        node.input[:] = [cast(name, precision) if name in floats else name for name in node.input]
        available |= {name: {precision} for name in node.output}
        node.output[:] = [_named(name, precision) if name in floats else name for name in node.output]
        nodes.append(node)

    mentioned = {name for node in nodes for name in (*node.input, *node.output)}
    kept = {"node": nodes, "initializer": [*model.graph.initializer, *fp16_constants]}
    for field, parts in (kept | {"value_info": list(model.graph.value_info)}).items():
        graph.ClearField(field)
        getattr(graph, field).extend(part for part in parts if field == "node" or part.name in mentioned)
    return twin


def _named(name: str, precision: int) -> str:
    return f"{name}.fp16" if precision == FP16 else name
