"""The .onnx files pass ONNX's checker, and ONNX Runtime computes them rightly and in integer kernels."""

import collections

import numpy as np
import pytest
import tensorflow as tf
from target_support import SAMPLES, check_recorded, convert_recorded
from target_support import convert as convert
from target_support import float_result as float_result
from target_support import own_result as own_result
from test_eightbit import mobilenet_v3, resnet, sqnr
from test_eightbit import source as source

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
onnxruntime.disable_telemetry_events()

v1 = tf.compat.v1


@pytest.fixture
def written(tmp_path):
    return tmp_path / "out.onnx"


def count_ops(path):
    return collections.Counter(node.op_type for node in onnx.load(str(path)).graph.node)


def load(path):
    """Returns a session, and the operators that it runs."""
    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    options.optimized_model_filepath = str(path.with_name("optimized.onnx"))
    # Without this, int8 weights saturate on an x86 CPU that lacks VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return session, count_ops(options.optimized_model_filepath)


@pytest.mark.parametrize("flags", [[], ["--signed-weights"]], ids=["uint8", "int8"])
def test_every_layer_runs_in_integers(source, convert, own_result, flags):
    path = convert(*flags)
    session, fused = load(path)
    written = count_ops(path)
    assert (fused["QLinearConv"], fused["QGemm"]) == (written["Conv"], written["Gemm"])
    weights = {tensor.data_type for tensor in onnx.load(str(path)).graph.initializer if len(tensor.dims) > 1}
    assert weights - {onnx.TensorProto.FLOAT} == {onnx.TensorProto.INT8 if flags else onnx.TensorProto.UINT8}
    assert [(port.name, port.shape) for port in session.get_inputs()] == [("x", ["batch", 19, 16, 3])]

    (result,) = session.run(["y"], {"x": SAMPLES[64:]})
    assert sqnr(source, result) > 23
    assert sqnr(result, own_result(SAMPLES[64:])) > sqnr(source, result) + 6


@pytest.mark.parametrize(("network", "transposes"), [(mobilenet_v3, 1), (resnet, 2)])
def test_only_the_ends_are_transposed(convert, network, transposes):
    path = convert(network=network)
    assert count_ops(path)["Transpose"] == transposes
    _, fused = load(path)
    assert not {"AveragePool", "GlobalAveragePool", "MaxPool", "Pad", "Add", "Relu", "Clip", "Sigmoid"} & set(fused)


def test_the_input_takes_one_pass_before_the_first_layer(convert):
    path = convert(network=lambda n, x: n.conv(tf.nn.relu(n.conv(x, 8)), 4))
    nodes = onnx.load(str(path)).graph.node
    assert [node.op_type for node in nodes[:2]] == ["Transpose", "QuantizeLinear"]


def sequence(n, x):
    x = tf.reshape(x, [-1, 19 * 16, 3])
    for channels in (8, 12, 4):
        weights = n.constant(5, int(x.shape[-1]), channels, scale=0.2)
        x = tf.nn.max_pool1d(tf.nn.relu(n.biased(tf.nn.conv1d(x, weights, 1, "SAME"))), 2, 2, "VALID")
    return tf.reduce_max(x, 1)


def test_sequences_keep_their_channels_first(convert, float_result):
    path = convert(network=sequence)
    assert count_ops(path)["Transpose"] == 1
    assert sqnr(float_result(SAMPLES[64:]), load(path)[0].run(None, {"x": SAMPLES[64:]})[0]) > 30


def strided(n, x):
    x = v1.nn.conv2d(x, n.constant(3, 3, 3, 8, scale=0.2), [1, 2, 2, 1], "SAME")
    x = v1.nn.avg_pool(tf.nn.relu(n.depthwise(x, 5, 2)), [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    return v1.image.resize_bilinear(n.conv(x, 4), 3 * tf.shape(x)[1:3], align_corners=True)


@pytest.mark.parametrize("shape", [None, (None, None, None, 3)], ids=["rank", "size"])
def test_open_shapes_stay_open(convert, float_result, own_result, shape):
    session, _ = load(convert(network=strided, shape=shape))
    for x in (SAMPLES[64:], SAMPLES[64:67, :12, :13]):
        assert sqnr(float_result(x), session.run(None, {"x": x})[0]) > 28
        assert sqnr(float_result(x), own_result(x)) > 28


def mirrored_grids(n, x):
    """A negative BatchNorm scale mirrors a channel's asymmetric grid."""
    rounded = tf.quantization.fake_quant_with_min_max_args
    x = v1.nn.conv2d(rounded(x, -3, 3), rounded(n.constant(3, 3, 3, 8, scale=0.3), -0.3, 0.7), [1, 1, 1, 1], "SAME")
    x = rounded(x * np.float32([1, -2, 0.5, -1, 1, 3, -0.7, 1]), -8, 8)
    # ONNX Runtime would merge the two roundings into one.
    return rounded(x, -5, 9)


@pytest.mark.parametrize("flags", [[], ["--signed-weights"]], ids=["uint8", "int8"])
def test_learned_grids_are_kept(convert, float_result, own_result, flags):
    session, fused = load(convert(*flags, network=mirrored_grids))
    expected = float_result(SAMPLES[64:])
    assert "Conv" not in fused
    for result in (session.run(None, {"x": SAMPLES[64:]})[0], own_result(SAMPLES[64:])):
        assert np.mean(np.abs(result - expected) < 1e-5) > 0.999


def test_integer_inputs_and_outputs(convert, float_result, own_result):
    path = convert("--integer-io", network=lambda n, x: tf.nn.softmax(resnet(n, x / 2 - 0.1)))
    session, _ = load(path)
    assert [port.type for port in session.get_inputs() + session.get_outputs()] == ["tensor(uint8)"] * 2
    grid = {key: float(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    codes = np.clip(np.rint(SAMPLES[64:] / grid["x.scale"]) + grid["x.zero_point"], 0, 255).astype("u1")
    result = (session.run(None, {"x": codes})[0] - grid["y.zero_point"]) * grid["y.scale"]
    assert sqnr(float_result(SAMPLES[64:]), result) > 25
    assert sqnr(result, own_result(SAMPLES[64:])) > 30


def test_float_layers_stay_float(convert):
    """ONNX Runtime would quantize a float layer between two quantizers on its own."""
    path = convert("--keep-float", "Conv2D_1", network=lambda n, x: n.conv(n.conv(tf.nn.relu(n.conv(x, 8)), 8), 4))
    assert load(path)[1]["QLinearConv"] == 2


def test_quiet_values_survive_before_a_logarithm(convert):
    path = convert(network=lambda n, x: n.conv(tf.math.log(tf.square(n.conv(x, 8)) + 1e-6), 4))
    nodes = onnx.load(str(path)).graph.node
    first = next(node for node in nodes if node.op_type == "Conv")
    assert {node.op_type for node in nodes if first.output[0] in node.input} == {"Mul"}


def test_resizing_after_a_transpose(convert, float_result):
    """ONNX Runtime moves transposes past a Resize, which then has no kernel."""
    path = convert(network=lambda n, x: n.conv(v1.image.resize_bilinear(tf.transpose(x, [0, 3, 1, 2]), [5, 7]), 4))
    assert sqnr(float_result(SAMPLES[64:]), load(path)[0].run(None, {"x": SAMPLES[64:]})[0]) > 28


def test_all_inexpressible_nodes_are_named(convert, written):
    def network(n, x):
        x = n.conv(x, 4)
        return tf.math.cumprod(x, name="first") + tf.math.lgamma(x, name="second") + tf.math.lgamma(-x, name="third")

    message = convert(network=network, status=2)
    assert "Cumprod 'first'" in message
    assert "Lgamma 'second', 'third'" in message
    assert not written.exists()


def recurrent(n, x):
    steps, units = tf.transpose(tf.reshape(x, [-1, 19, 48]), [1, 0, 2]), 16
    zeros = tf.zeros([tf.shape(x)[0], units])
    peepholes = {name: n.constant(units, scale=0.3) for name in ("wci", "wcf", "wco")}
    weights = {"w": n.constant(48 + units, 4 * units, scale=0.1), "b": n.constant(4 * units)}
    lstm = tf.raw_ops.BlockLSTM(
        seq_len_max=19, x=steps, cs_prev=zeros, h_prev=zeros, use_peephole=True, **peepholes, **weights
    )
    return n.dense(lstm.h[-1], 5)


def test_recurrent_steps_share_their_weights(convert, float_result):
    path = convert(network=recurrent)
    session, fused = load(path)
    assert fused["QGemm"] == 19 + 1
    assert sum(list(tensor.dims) == [64, 64] for tensor in onnx.load(str(path)).graph.initializer) == 1
    assert sqnr(float_result(SAMPLES[64:]), session.run(None, {"x": SAMPLES[64:]})[0]) > 30


def detector(n, x):
    x = tf.nn.relu(n.conv(x, 8, strides=(2, 2)))
    boxes, scores = tf.reshape(n.conv(x, 4), [-1, 4]), tf.reshape(tf.sigmoid(n.conv(x, 1)), [-1])
    return tf.gather(boxes, tf.image.non_max_suppression(boxes, scores, 3, 0.5, 0.1))


def test_a_detector_is_verified_before_its_suppression(convert, float_result):
    session, _ = load(convert("--min-sqnr", 30, network=detector))
    assert sqnr(float_result(SAMPLES[64:65]), session.run(None, {"x": SAMPLES[64:65]})[0]) > 25
    assert "input 0 of NonMaxSuppression" in convert("--min-sqnr", 90, status=3).replace("input 1", "input 0")


@pytest.mark.parametrize("keeps_sizes", [True, False], ids=["sizes", "ranks"])
@pytest.mark.parametrize(("name", "least"), [("array", 79), ("math", 148), ("network", 44)])
def test_float_ops_compute_as_in_tensorflow(quantize, written, name, least, keeps_sizes):
    """Whatever is not refused must be right."""
    feeds, cases = convert_recorded(quantize, written, name, keeps_sizes)
    assert len(cases) >= least
    session, _ = load(written)
    check_recorded(cases, session.run(None, {port.name: feeds[port.name] for port in session.get_inputs()}))
