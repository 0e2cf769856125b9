"""Writes the inputs of the cases in golden_graphs, as scripts/golden declares them.

Needs TensorFlow 2 with TF_ENABLE_ONEDNN_OPTS=1, since only oneDNN runs NCHW and dilated depthwise layers on a CPU.
"""

import importlib
import json
import pathlib
import re
from typing import Dict

import numpy as np
import tensorflow as tf
from golden.case import CASES, RANDOM, Build, v1
from golden.text import graph_to_text
from tensorflow.core.framework import tensor_pb2
from tensorflow.python.framework import meta_graph

FOLDER = pathlib.Path(__file__).resolve().parents[1] / "golden_graphs"


def spell_out(tensor: tensor_pb2.TensorProto) -> None:
    """Turns packed bytes into numbers that can be read."""
    field = {tf.float32: tensor.float_val, tf.int32: tensor.int_val}.get(tf.as_dtype(tensor.dtype))
    if field is not None and tensor.tensor_content:
        field.extend(tf.make_ndarray(tensor).ravel().tolist())
        tensor.ClearField("tensor_content")


def graph_of(build: Build) -> v1.GraphDef:
    RANDOM.seed(0)
    with tf.Graph().as_default() as graph:
        results = tf.nest.flatten(build())
        names = ["y"] if len(results) == 1 else [f"y{index}" for index in range(len(results))]
        outputs = [tf.identity(result, name).op.name for result, name in zip(results, names)]
    pruned = v1.MetaGraphDef(graph_def=v1.graph_util.extract_sub_graph(graph.as_graph_def(), outputs))
    meta_graph.strip_graph_default_valued_attrs(pruned)
    definition = pruned.graph_def
    for node in definition.node:
        node.ClearField("experimental_type")
        if node.op == "Const":
            spell_out(node.attr["value"].tensor)
    return definition


def seeded_input(placeholder: tf.Tensor, trial: int) -> np.ndarray:
    """The two trials differ in every open size, odd and even, and take both sides of a condition."""
    if placeholder.dtype == tf.bool:
        return np.array(trial == 1)
    sizes = [2, 3, 4] if placeholder.shape.rank is None else placeholder.shape.as_list()
    return RANDOM.uniform(-2, 2, [size or (4 + axis if axis else 1) + trial for axis, size in enumerate(sizes)]).astype(
        "f"
    )


def record(graph: v1.GraphDef) -> Dict[str, np.ndarray]:
    """TensorFlow's inputs and outputs, as `in/0/x` and `out/0/y` for trial 0."""
    arrays = {}
    config = v1.ConfigProto()
    # Some cases are graphs that the optimizer breaks.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        tf.import_graph_def(graph, name="")
        inputs = [op for op in session.graph.get_operations() if op.type == "Placeholder"]
        outputs = {node.name: f"{node.name}:0" for node in graph.node if re.fullmatch(r"y\d*", node.name)}
        for trial in range(2):
            feeds = {op.name: seeded_input(op.outputs[0], trial) for op in inputs}
            results = session.run(outputs, {f"{name}:0": value for name, value in feeds.items()})
            arrays.update({f"in/{trial}/{name}": value for name, value in feeds.items()})
            arrays.update({f"out/{trial}/{name}": value for name, value in results.items()})
    return arrays


def main() -> None:
    v1.disable_control_flow_v2()
    for module in ("cleaning", "folding", "layers", "stages", "unrolling"):
        importlib.import_module(f"golden.{module}")
    for case in CASES:
        folder = FOLDER / case.build.__name__
        folder.mkdir(exist_ok=True)
        comment = f"# {case.build.__doc__}\n" if case.build.__doc__ else ""
        (folder / "pipeline.txt").write_text(f"{comment}{case.pipeline}\n")
        graph = graph_of(case.build)
        if case.edit:
            case.edit(graph)
        (folder / "input.pbtxt").write_text(graph_to_text(graph))
        if case.reference:
            graph = graph_of(case.reference)
            (folder / "reference.pbtxt").write_text(graph_to_text(graph))
        np.savez_compressed(folder / "tensorflow.npz", allow_pickle=False, **record(graph))
        if case.ranges:
            (folder / "ranges.json").write_text(json.dumps({"version": 1, "ranges": case.ranges}) + "\n")


if __name__ == "__main__":
    main()
