"""Records what TensorFlow 2 computes for each op, on seeded random shapes and attributes.

Without arguments it rewrites testdata/. Each file is a GraphDef. Its data are the constants named `data*`; each
constant named `expected*` holds TensorFlow's result for the value in its `_value` attribute, with the error allowed
in `_tolerance` and the shape that TensorFlow infers in `_shape`.
"""

import argparse
import os
import pathlib

# oneDNN rounds some quantized ops differently, and TensorFlow reads this as it is imported.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

import numpy as np
import op_cases_array
import op_cases_flow
import op_cases_math
import op_cases_network
import op_cases_quantized
import tensorflow as tf

MODULES = {
    "array": op_cases_array,
    "flow": op_cases_flow,
    "math": op_cases_math,
    "network": op_cases_network,
    "quantized": op_cases_quantized,
}


class Cases:
    """The random choices, data and expectations of one graph."""

    def __init__(self, seed, largest):
        self.rng = np.random.RandomState(seed)
        self.largest = largest
        self.feeds = {}
        self.expectations = []

    def int(self, low, high):
        return int(self.rng.randint(low, high + 1))

    def pick(self, *options):
        return options[self.int(0, len(options) - 1)]

    def flag(self):
        return self.pick(False, True)

    def size(self, least=1):
        return self.int(least, least + self.largest - 1)

    def shape(self, rank=None):
        return [self.size() for _ in range(self.int(1, 3) if rank is None else rank)]

    def data(self, value, dtype=None):
        value = np.asarray(value, dtype)
        placeholder = tf.compat.v1.placeholder(value.dtype, value.shape, name=f"data{len(self.feeds)}")
        self.feeds[placeholder] = value
        return placeholder

    def reals(self, shape=None, low=-2.0, high=2.0, dtype=np.float32):
        return self.data(self.rng.uniform(low, high, self.shape() if shape is None else shape), dtype)

    def ints(self, shape=None, low=-9, high=9, dtype=np.int32):
        return self.data(self.rng.randint(low, high + 1, self.shape() if shape is None else shape), dtype)

    def bools(self, shape=None):
        return self.ints(shape, 0, 1, bool)

    def close(self, results, tolerance=1e-5, oracle=None):
        """`oracle` spells the same in another way, for attributes that TensorFlow's CPU kernels refuse."""
        results = tf.nest.flatten(results)
        for result, source in zip(results, results if oracle is None else tf.nest.flatten(oracle)):
            self.expectations.append((result, source, tolerance))

    def exact(self, results, oracle=None):
        self.close(results, 0.0, oracle)


def make_constant(node, value, dtype):
    node.op = "Const"
    node.ClearField("attr")
    node.attr["dtype"].type = dtype.as_datatype_enum
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, dtype))


def record(module, seed, rounds, largest):
    cases = Cases(seed, largest)
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.place_pruned_graph = True
    with tf.Graph().as_default() as graph:
        for name, add_cases in vars(module).items():
            for _ in range(rounds if name.startswith("add_") else 0):
                add_cases(cases)
        with tf.compat.v1.Session(config=config) as session:
            values = session.run([source for _, source, _ in cases.expectations], cases.feeds)
    wanted = [result.op.name for result, _, _ in cases.expectations]
    recorded = tf.compat.v1.graph_util.extract_sub_graph(graph.as_graph_def(), wanted)
    data = {placeholder.op.name: (value, placeholder.dtype) for placeholder, value in cases.feeds.items()}
    for node in recorded.node:
        if node.name in data:
            make_constant(node, *data[node.name])
    for index, ((result, _, tolerance), value) in enumerate(zip(cases.expectations, values)):
        node = recorded.node.add(name=f"expected{index}")
        make_constant(node, value, result.dtype)
        node.attr["_value"].s = result.name.encode()
        node.attr["_tolerance"].f = tolerance
        node.attr["_shape"].shape.CopyFrom(result.shape.as_proto())
    return recorded.SerializeToString(deterministic=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=pathlib.Path, default=pathlib.Path(__file__).parent / "testdata")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=1, help="how often each case is drawn")
    parser.add_argument("--largest", type=int, default=3, help="how many sizes an axis chooses from")
    arguments = parser.parse_args()
    tf.compat.v1.disable_control_flow_v2()
    for name, module in MODULES.items():
        graph = record(module, arguments.seed, arguments.rounds, arguments.largest)
        (arguments.out / f"{name}.pb").write_bytes(graph)


if __name__ == "__main__":
    main()
