"""Writes a live TensorFlow function or Keras model as the files that the library reads."""

from __future__ import annotations

import pathlib
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from .errors import InputError, UnsupportedError


def _trace_keras(model: Any) -> Any:
    # Only Keras 3 has other backends, and only its variables wrap their values.
    if not all(isinstance(w, tf.Variable) or isinstance(w.value, tf.Variable) for w in model.weights):
        raise UnsupportedError("this Keras model is not on the TensorFlow backend; set KERAS_BACKEND=tensorflow")
    if not getattr(model, "inputs", None):
        raise InputError(
            f"the Keras model '{model.name}' does not state its inputs; start it with keras.Input, or give "
            "tf.function(model).get_concrete_function(tf.TensorSpec(...))"
        )
    structure = getattr(model, "input", model.inputs[0])
    names = list(structure) if isinstance(structure, Mapping) else None
    tensors = list(structure.values()) if names else tf.nest.flatten(structure)
    specs = [
        tf.TensorSpec(x.shape, x.dtype, names[i] if names else x.name.split(":")[0]) for i, x in enumerate(tensors)
    ]

    def predict(*values: Any) -> Any:
        inputs = dict(zip(names, values)) if names else tf.nest.pack_sequence_as(structure, values)
        outputs = model(inputs, training=False)
        output_names = getattr(model, "output_names", None) or []
        if isinstance(outputs, Mapping) or len(set(output_names)) != len(tf.nest.flatten(outputs)):
            return outputs
        return dict(zip(output_names, tf.nest.flatten(outputs)))

    return tf.function(predict).get_concrete_function(*specs)


def _concrete(source: Any) -> Any:
    if isinstance(source, tf.types.experimental.ConcreteFunction):
        return source
    if not hasattr(source, "get_concrete_function"):
        return _trace_keras(source)
    if source.input_signature is None:
        raise InputError("this tf.function has no input_signature; give its get_concrete_function(...)")
    return source.get_concrete_function()


def _bind_captures(function: Any, graph_def: Any) -> dict[str, Any]:
    """Turns the placeholders of what a function captured into constants and variables, and returns the variables."""
    nodes = {node.name: node for node in graph_def.node}
    by_handle = {id(variable.handle): variable for variable in function.variables}
    captured = function.captured_inputs
    variables = {}
    for outer, inner in zip(captured, function.inputs[len(function.inputs) - len(captured) :]):
        node = nodes[inner.op.name]
        node.ClearField("attr")
        if id(outer) in by_handle:
            value = variables[node.name] = by_handle[id(outer)].read_value()
            node.op = "VarHandleOp"
            node.attr["shape"].shape.CopyFrom(value.shape.as_proto())
            node.attr["shared_name"].s = node.name.encode()
        elif outer.dtype in (tf.resource, tf.variant):
            raise UnsupportedError(
                f"the function captures '{node.name}', a table or another resource that is no variable; "
                "export it with tf.saved_model.save, and give that folder"
            )
        else:
            value = outer
            node.op = "Const"
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value.numpy(), value.dtype))
        node.attr["dtype"].type = value.dtype.as_datatype_enum
    return variables


def _named_outputs(function: Any) -> dict[str, Any]:
    structure = function.structured_outputs
    if isinstance(structure, Mapping) and len(tf.nest.flatten(structure)) == len(structure) == len(function.outputs):
        # A dict is flattened in the order of its sorted keys.
        by_key = dict(zip(sorted(structure), function.outputs))
        return {str(key): by_key[key] for key in structure}
    return {f"output_{index}": tensor for index, tensor in enumerate(function.outputs)}


def export(source: Any, folder: pathlib.Path) -> tuple[pathlib.Path, dict[str, list[str]]]:
    """Returns the model's file, and its "inputs" and "outputs" in the function's order, which a signature lacks."""
    function = _concrete(source)
    meta = tf.compat.v1.MetaGraphDef(graph_def=function.graph.as_graph_def())
    variables = _bind_captures(function, meta.graph_def)
    inputs = function.inputs[: len(function.inputs) - len(function.captured_inputs)]
    signature = meta.signature_def["serving_default"]
    for tensor in inputs:
        signature.inputs[tensor.op.name].name = tensor.name
    outputs = _named_outputs(function)
    for key, tensor in outputs.items():
        signature.outputs[key].name = tensor.name
    if variables:
        tf.raw_ops.SaveV2(
            prefix=str(folder / "model"),
            tensor_names=list(variables),
            shape_and_slices=[""] * len(variables),
            tensors=list(variables.values()),
        )
    path = folder / "model.meta"
    path.write_bytes(meta.SerializeToString())
    return path, {"inputs": [tensor.op.name for tensor in inputs], "outputs": list(outputs)}
