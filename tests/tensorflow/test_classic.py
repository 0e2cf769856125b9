"""The classic target runs in stock TensorFlow, and steps around the silent faults of its ops."""

import collections
import os
import pathlib
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from inference_support import IS_TF1, v1
from test_eightbit import Layers, resnet, run_in_tensorflow, sqnr
from test_eightbit import convert as convert
from test_eightbit import run_ours as run_ours
from test_eightbit import source as source

RUN_TIME_RANGES = {"Min", "Max", "RequantizationRange"}
# The ops on codes that quantize_nodes of graph_transforms writes.
VOCABULARY = {"QuantizeV2", "Dequantize", "Requantize", "RequantizationRange"} | {
    "Quantized" + op
    for op in ["Add", "BiasAdd", "Concat", "Conv2D", "MatMul", "MaxPool", "Mul", "Relu", "Relu6", "Reshape"]
}


def check_vocabulary(graph):
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(graph, name="")
    on_codes = {op.type for op in imported.get_operations() if any(x.dtype.is_quantized for x in op.inputs)}
    assert on_codes <= VOCABULARY | {"GatherV2"}
    ops = {node.op for node in graph.node}
    assert not {op for op in ops if op in ("Conv2D", "MatMul") or op.startswith("FakeQuant")}
    for op in imported.get_operations():
        if op.type == "DepthwiseConv2dNative":
            assert op.inputs[1].op.inputs[0].dtype == tf.quint8
    return ops


def test_calibrated_networks(source, convert, run_ours, tmp_path):
    graph, summary = convert("--target", "classic", "--calibration", tmp_path / "calibration.npy")
    assert " 0 in float" in summary
    assert not check_vocabulary(graph) & RUN_TIME_RANGES
    (result,) = run_in_tensorflow(graph, ["y"], np.load(tmp_path / "test.npy"))
    assert sqnr(source, result) > 23
    assert sqnr(result, run_ours(["y"])[0]) > 50


def test_ranges_at_run_time(source, quantize, tmp_path):
    passes = "simplify lower_classic make_portable"
    quantize("transform", "--in", tmp_path / "float.pb", "--out", tmp_path / "out.pb", "--passes", passes)
    graph = v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes())
    check_vocabulary(graph)
    assert sqnr(source, run_in_tensorflow(graph, ["y"], np.load(tmp_path / "test.npy"))[0]) > 18


@pytest.mark.skipif(IS_TF1, reason="1.14 has no oneDNN")
@pytest.mark.parametrize("source", [resnet], indirect=True)
def test_onednn_changes_nothing(source, convert, tmp_path):
    convert("--target", "classic", "--calibration", tmp_path / "calibration.npy")
    results = []
    for setting in "01":
        script = pathlib.Path(__file__).with_name("run_graph.py")
        command = [sys.executable, script, tmp_path / "out.pb", "x", tmp_path / "test.npy", tmp_path / "y.npz", "y"]
        subprocess.run(command, check=True, env={**os.environ, "TF_ENABLE_ONEDNN_OPTS": setting})
        results.append(np.load(tmp_path / "y.npz")["arr_0"])
    assert sqnr(*results) > 60


def rounded(x, low, high, **attrs):
    return tf.quantization.fake_quant_with_min_max_args(x, low, high, **attrs)


def conv(n, x, channels, size=1, stride=1, padding="SAME", scale=0.3):
    weights = rounded(n.constant(size, size, int(x.shape[-1]), channels, scale=scale), -2 * scale, 3 * scale)
    return v1.nn.conv2d(x, weights, [1, stride, stride, 1], padding)


def bias_ranges(n, x):
    """QuantizedBiasAdd is wrong for one range in seven."""
    return [(n.biased(conv(n, x, 4)), -high, high) for high in np.linspace(2, 4, 40)]


def far_outside_the_range(n, x):
    return [(conv(n, x, 4, scale=300), -1, 1), (n.biased(conv(n, x, 4, scale=300)), 0, 2), (x * x, 0, 0.02)]


def pixels_left_over(n, x):
    return [(conv(n, x, 4, 1, 4), -3, 3), (conv(n, x, 4, 4, 4, "VALID"), -9, 9)]


def broadcasts(n, x):
    by_pixel, by_channel = rounded(conv(n, x, 1), -2, 2), rounded(tf.reduce_max(x, [1, 2], keepdims=True), 0, 3)
    return [(op(x, other), -6, 6) for op in (tf.add, tf.multiply) for other in (by_pixel, by_channel)]


def sums_and_products(n, x):
    other = rounded(conv(n, x, 3), -1.3, 2.1)
    return [(x + other, -4, 5), (tf.nn.relu(other + x), -1, 5), (tf.nn.relu6(x * other), 0, 8)]


def small_difference(n, x):
    """The slope that QuantizedAdd rounds is off by many steps of this result."""
    return [(rounded(x, -2.9, 0.1) + rounded(-x, -0.13, 2.87), -0.041, 0.041)]


def concatenation(n, x):
    return [(tf.concat([x, rounded(conv(n, x, 2), -1, 2)], -1), -2, 3)]


def tiny_range(n, x):
    return [(conv(n, rounded(tf.tanh(x) / 1000, -0.001, 0.001), 3), -0.001, 0.001)]


def lowest_weights(n, x):
    """With all sizes known, the optimizer takes weights whose codes are all 0 for zeros."""
    rows = rounded(tf.reshape(tf.reduce_max(x, [0, 1]), [7, 3]), 0, 3.7)
    return [(tf.matmul(rows, rounded(-tf.ones([3, 2]), -1, high)), -12, 0) for high in (0, 1)]


def six_axes(n, x):
    """QuantizeV2 refuses these under oneDNN, in its usual mode."""
    return [(tf.tanh(tf.reshape(x, [-1, 7, 1, 7, 1, 3])), -1, 1)]


def embedding(n, x):
    return [(tf.gather(rounded(n.constant(128, 8), -2, 3), tf.cast(19.7 * tf.abs(x), tf.int32)), -2, 3)]


def one_dimensional(n, x):
    """Only the stride of the flat axis keeps it from QuantizedConv2D."""
    weights = rounded(n.constant(7, 1, 3, 4, scale=0.3), -1, 1)
    return [(v1.nn.conv2d(tf.reshape(x, [-1, 49, 1, 3]), weights, [1, 4, 1, 1], "SAME"), -5, 5)]


def average(n, x):
    return [(v1.nn.avg_pool(x, [1, 3, 3, 1], [1, 1, 1, 1], "SAME"), -2, 2.3)]


@pytest.mark.parametrize(
    "build, most_steps, counts",
    [
        (bias_ranges, 1, {"QuantizedBiasAdd": 40}),
        (far_outside_the_range, 1, {"QuantizedConv2D": 2}),
        (pixels_left_over, 1, {"QuantizedConv2D": 2}),
        (broadcasts, 1, {}),
        (sums_and_products, 1, {"QuantizedAdd": 2, "QuantizedMul": 1, "QuantizedRelu": 1, "QuantizedRelu6": 1}),
        (small_difference, 1, {}),
        (concatenation, 1, {"QuantizedConcat": 1}),
        (tiny_range, 1, {"Requantize": 1}),
        (lowest_weights, 1, {"QuantizedMatMul": 2}),
        (six_axes, 0, {}),
        (embedding, 0, {"GatherV2": 1}),
        (one_dimensional, 1, {"ExtractImagePatches": 0}),
        (average, 0, {}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_learned_grids_are_kept(quantize, tmp_path, build, most_steps, counts):
    """Each case lists values, with the range that each is rounded to."""
    with tf.Graph().as_default() as trained:
        cases = build(Layers(), rounded(v1.placeholder(tf.float32, [None, 7, 7, 3], "x"), -3, 3))
        names = [tf.identity(rounded(*case), f"y{index}").op.name for index, case in enumerate(cases)]
    (tmp_path / "in.pb").write_bytes(trained.as_graph_def().SerializeToString())
    flags = ["--target", "classic", "--outputs", ",".join(names), "--all-integer"]
    quantize("--in", tmp_path / "in.pb", "--out", tmp_path / "out.pb", *flags)
    graph = v1.GraphDef.FromString((tmp_path / "out.pb").read_bytes())
    assert not check_vocabulary(graph) & {"Min", "RequantizationRange"}
    found = collections.Counter(node.op for node in graph.node)
    assert {op: found[op] for op in counts} == counts

    x = np.random.RandomState(0).randn(5, 7, 7, 3).astype("f")
    results = (run_in_tensorflow(each, names, x) for each in (trained.as_graph_def(), graph))
    for (_, low, high), expected, actual in zip(cases, *results):
        steps = np.round((actual - expected) * 255 / (high - low))
        assert np.mean(np.abs(steps) > most_steps) < 0.01
        assert abs(steps.mean()) < 0.3
