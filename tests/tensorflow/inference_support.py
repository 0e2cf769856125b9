"""Converts models to their float inference graphs, and runs those in TensorFlow."""

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
IS_TF1 = tf.__version__.startswith("1.")


class Converted:
    def __init__(self, quantize, model, folder, *flags):
        self.path = folder / "float.pb"
        done = quantize("--in", model, "--out", self.path, "--target", "float", *flags)
        self.messages = done.stdout + done.stderr
        self.graph = v1.GraphDef.FromString(self.path.read_bytes())
        self.ops = {node.op for node in self.graph.node}
        self.inputs = {node.name: node for node in self.graph.node if node.op == "Placeholder"}
        marked = [node for node in self.graph.node if "_graph_output" in node.attr]
        self.outputs = [node.name for node in sorted(marked, key=lambda node: node.attr["_graph_output"].list.i[0])]

    def shape_of(self, name):
        return [dim.size for dim in self.inputs[name].attr["shape"].shape.dim]

    def run(self, feeds, output):
        with tf.Graph().as_default(), v1.Session() as session:
            tf.import_graph_def(self.graph, name="")
            return session.run(output + ":0", {name + ":0": value for name, value in feeds.items()})


def noise(*shape, seed=0):
    return np.random.RandomState(seed).normal(size=shape).astype("f")


def assert_close(actual, expected, tolerance=1e-4):
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())
