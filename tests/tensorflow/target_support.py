"""What the tests of other runtimes' files share. A test module says which file it wants in a fixture `written`."""

import pathlib
import re

import numpy as np
import pytest
import tensorflow as tf
from test_eightbit import Layers, run_in_tensorflow

v1 = tf.compat.v1
RECORDED = pathlib.Path(__file__).resolve().parents[1] / "rewriter/ops/testdata"
SAMPLES = np.random.RandomState(0).randn(72, 19, 16, 3).astype("f")


@pytest.fixture
def convert(quantize, tmp_path, written):
    """Converts float.pb, after building it from a network if one is given."""

    def run(*flags, network=None, shape=(None, 19, 16, 3), status=0):
        if network:
            with tf.Graph().as_default() as graph:
                tf.identity(network(Layers(), v1.placeholder(tf.float32, shape, "x")), "y")
            (tmp_path / "float.pb").write_bytes(graph.as_graph_def().SerializeToString())
        np.save(tmp_path / "calibration.npy", SAMPLES[:64])
        files = ["--in", tmp_path / "float.pb", "--out", written]
        data = ["--calibration", tmp_path / "calibration.npy"]
        done = quantize(*files, *data, "--all-integer", "--effort", "fast", *flags, status=status)
        return done.stderr if status else written

    return run


@pytest.fixture
def float_result(tmp_path):
    return lambda x: run_in_tensorflow(v1.GraphDef.FromString((tmp_path / "float.pb").read_bytes()), ["y"], x)[0]


@pytest.fixture
def own_result(quantize, tmp_path, written):
    def run(x):
        np.save(tmp_path / "x.npy", x)
        quantize("run", "--in", written, "--data", tmp_path / "x.npy", "--out", tmp_path / "y.npz")
        return np.load(tmp_path / "y.npz")["y"]

    return run


def refused_in(graph, message):
    """The nodes that an error names, or that those were made from, and all that depends on them."""
    named = re.findall(r"'([^' ]+)'", message)
    found = set()
    for node in graph.node:
        is_named = any(f"{name}/".startswith(f"{node.name}/") for name in named)
        if is_named or any(name.lstrip("^").split(":")[0] in found for name in node.input):
            found.add(node.name)
    return found


def convert_recorded(quantize, written, name, keeps_sizes):
    """Writes the ops that TensorFlow was recorded on, without those that are refused.

    Returns the feeds, and for each output the node that holds TensorFlow's result.
    """
    graph = v1.GraphDef.FromString((RECORDED / f"{name}.pb").read_bytes())
    feeds = {}
    for node in graph.node:
        if node.name.startswith("data"):
            feeds[node.name] = tf.make_ndarray(node.attr["value"].tensor)
            sizes = [size if keeps_sizes else None for size in feeds[node.name].shape]
            node.op = "Placeholder"
            node.attr["shape"].shape.CopyFrom(tf.TensorShape(sizes).as_proto())
            del node.attr["value"]
    cases = {node.attr["_value"].s.decode(): node for node in graph.node if "_value" in node.attr}
    source = written.with_name("ops.pb")
    source.write_bytes(graph.SerializeToString())

    def run(status):
        return quantize(
            "--in", source, "--out", written, "--outputs", ",".join(cases), "--min-sqnr=-1000", status=status
        )

    # Leaving outputs out changes what is simplified, and so what is refused.
    for _ in range(3):
        refused = refused_in(graph, run(status=None).stderr.partition("cannot express")[2])
        cases = {value: node for value, node in cases.items() if value.split(":")[0] not in refused}
    run(status=0)
    return feeds, cases


def check_recorded(cases, results, least_tolerance=1e-6):
    for (value, node), result in zip(cases.items(), results):
        expected = tf.make_ndarray(node.attr["value"].tensor)
        if value.startswith("MatMul") and expected.dtype == np.float64:
            # Layers compute in float.
            expected = expected.astype("f")
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape), value
        tolerance = max(node.attr["_tolerance"].f, least_tolerance)
        np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance, err_msg=value)
