"""The .tflite files compute rightly and in integers in TensorFlow Lite's interpreter, and we read its converter's."""

import collections
import pathlib
import re
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from inference_support import IS_TF1
from target_support import SAMPLES, check_recorded, convert_recorded
from target_support import convert as convert
from target_support import float_result as float_result
from target_support import own_result as own_result
from test_eightbit import Layers, inception, mobilenet_v3, movements, odd_windows, resnet, sqnr
from test_eightbit import source as source

if IS_TF1:
    pytest.skip("TensorFlow 1.14 has no int8 interpreter", allow_module_level=True)

from tensorflow.lite.python import schema_py_generated as schema

v1 = tf.compat.v1
SCHEMA = pathlib.Path(__file__).resolve().parents[2] / "rewriter/formats/schema/tflite.fbs"
OP_NAMES = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
RESOLVERS = tf.lite.experimental.OpResolverType
KERNELS = {"xnnpack": RESOLVERS.AUTO, "builtin": RESOLVERS.BUILTIN_WITHOUT_DEFAULT_DELEGATES}
X = SAMPLES[64:]


@pytest.fixture
def written(tmp_path):
    return tmp_path / "out.tflite"


def load(path, kernels="xnnpack"):
    return tf.lite.Interpreter(model_content=path.read_bytes(), experimental_op_resolver_type=KERNELS[kernels])


def run(path, x, kernels="xnnpack"):
    return load(path, kernels).get_signature_runner()(x=x)["y"]


def operators(path):
    """The name and version of each operator, and the type of its first input."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    graph = model.subgraphs[0]
    codes = [(model.operatorCodes[op.opcodeIndex], graph.tensors[op.inputs[0]].type) for op in graph.operators]
    return [(OP_NAMES[code.builtinCode], code.version, dtype) for code, dtype in codes]


def float_operators(path):
    return [
        name
        for name, _, dtype in operators(path)
        if dtype == schema.TensorType.FLOAT32 and name not in ("QUANTIZE", "RESHAPE")
    ]


def slots(module_text):
    """The position, type and default of each field, from the Python that flatc generates."""
    pattern = r"def (\w+Add\w+)\(builder, \w+\):\s+(?:return )?builder.Prepend(\w+)Slot\((\d+), .*, (\S+)\)\n"
    return {name: rest for name, *rest in re.findall(pattern, module_text)}


def test_our_schema_agrees_with_the_formats_own(tmp_path):
    subprocess.run(["flatc", "--python", "-o", tmp_path, SCHEMA], check=True)
    ours = "".join(path.read_text() for path in sorted(tmp_path.rglob("*.py")))
    fields = {name: slot for name, slot in slots(ours).items() if not name.startswith("Add")}
    theirs = slots(pathlib.Path(schema.__file__).read_text())
    assert len(fields) > 100
    assert fields == {name: theirs.get(name) for name in fields}
    enums = re.findall(r"class (\w+)\(object\):\n((?:    \w+ = \d+\n)+)", ours)
    assert len(enums) == 6
    for enum, members in enums:
        for name, number in re.findall(r"(\w+) = (\d+)", members):
            assert getattr(getattr(schema, enum), name) == int(number), name


def test_networks_run_in_integers_from_end_to_end(source, convert, own_result):
    path = convert()
    assert not float_operators(path)
    ours = own_result(X)
    for kernels in KERNELS:
        assert sqnr(source, run(path, X, kernels)) > max(22, sqnr(source, ours) - 1.5), kernels
    assert sqnr(source, ours) > sqnr(source, run(path, X)) - 1.5


ACTIVATIONS = {
    "HARD_SWISH": lambda x: x * (tf.nn.relu6(x + 3) / 6),
    "LOGISTIC": tf.sigmoid,
    "TANH": lambda x: 1.7 * tf.tanh(x),
    "ELU": tf.nn.elu,
    "LEAKY_RELU": lambda x: tf.maximum(x, 0.1 * x),
    "GELU": tf.nn.gelu,
    "ADD": lambda x: tf.clip_by_value(0.5 - 0.2 * tf.nn.max_pool(x, 2, 1, "SAME"), 0, 1),
    "MUL": lambda x: tf.nn.relu(-3 * tf.nn.max_pool(x, 2, 1, "SAME")),
}


@pytest.mark.parametrize("operator", ACTIVATIONS)
def test_activations_have_integer_operators(convert, float_result, operator):
    path = convert(network=lambda n, x: n.conv(ACTIVATIONS[operator](n.conv(x, 8)), 4))
    assert operator in [name for name, _, _ in operators(path)]
    assert not float_operators(path)
    assert [name for name, _, _ in operators(path)].count("QUANTIZE") == 1
    for kernels in KERNELS:
        assert sqnr(float_result(X), run(path, X, kernels)) > 28


def test_what_has_no_integer_form_is_float(convert, float_result):
    def network(n, x):
        x = tf.nn.softplus(n.conv(x, 8))
        x = n.conv(x, 8)
        return n.conv(n.conv(tf.nn.relu(x) + n.constant(8) * tf.minimum(x, 0), 8), 4)

    path = convert("--keep-float", "Conv2D_2", network=network)
    assert {"LOG", "PRELU", "CONV_2D"} <= set(float_operators(path))
    assert sqnr(float_result(X), run(path, X)) > 28


def test_a_layer_that_never_fired_in_calibration_loads(convert, float_result):
    def network(n, x):
        silent = tf.nn.relu(tf.nn.bias_add(v1.nn.conv2d(x, n.constant(1, 1, 3, 4), [1] * 4, "SAME"), [-99.0] * 4))
        y = n.conv(x, 4)
        return n.conv(tf.nn.relu(-tf.abs(y) + silent - 1) * y + y, 4) + n.conv(silent, 4)

    path = convert(network=network)
    for kernels in KERNELS:
        assert sqnr(float_result(X), run(path, X, kernels)) > 28


def mobilenet_v2(n, x):
    x = tf.nn.relu6(n.conv(tf.pad(x, [[0, 0], [2, 1], [2, 1], [0, 0]]), 8, strides=(2, 2), padding="VALID"))
    x += n.conv(tf.nn.relu6(n.depthwise(tf.nn.relu6(n.conv(x, 24, 1)))), 8, 1)
    pooled = v1.nn.avg_pool(x, [1, *x.shape[1:3], 1], [1, 1, 1, 1], "VALID")
    return tf.nn.softmax(tf.squeeze(n.conv(pooled, 10, 1), [1, 2]))


@pytest.mark.parametrize("network", [mobilenet_v2, mobilenet_v3])
def test_xnnpack_takes_a_whole_mobilenet(convert, float_result, network):
    path = convert("--expand-hard-swish", network=network)
    assert set(float_operators(path)) <= {"SOFTMAX"}
    assert sqnr(float_result(X), run(path, X)) > 28
    interpreter = load(path)
    interpreter.allocate_tensors()
    [delegate] = [op for op in interpreter._get_ops_details() if op["op_name"] == "DELEGATE"]
    assert interpreter.get_input_details()[0]["index"] in delegate["inputs"]
    assert list(delegate["outputs"]) == [interpreter.get_output_details()[0]["index"]]


def test_the_interface_has_the_users_names_and_order(convert):
    def network(n, x):
        first, second = tf.split(n.conv(x, 4), 2, axis=3, name="halves")
        return first + second

    names = ["y", "halves:1", "BiasAdd", "halves"]
    interpreter = load(convert("--outputs", ",".join(names), network=network))
    assert interpreter.get_signature_list() == {"serving_default": {"inputs": ["x"], "outputs": sorted(names)}}
    assert [output["name"] for output in interpreter.get_output_details()] == names
    [x] = interpreter.get_input_details()
    assert (list(x["shape"]), list(x["shape_signature"])) == ([1, 19, 16, 3], [-1, 19, 16, 3])


@pytest.mark.parametrize("shape", [(None, None, None, 3), None])
def test_open_shapes_stay_open(convert, float_result, shape):
    def network(n, x):
        x = v1.nn.conv2d(x, n.constant(3, 3, 3, 8), [1, 2, 2, 1], "VALID")
        return n.conv(tf.nn.relu(x), 4)

    path = convert(network=network, shape=shape)
    x = np.ascontiguousarray(X[:3, :12, :9])
    assert sqnr(float_result(x), run(path, x)) > 28


def test_integer_inputs_and_outputs(convert, float_result, own_result):
    path = convert("--integer-io", network=lambda n, x: mobilenet_v2(n, x * 0.5 - 0.1))
    assert not [name for name, _, dtype in operators(path) if dtype != schema.TensorType.INT8]
    interpreter = load(path)
    scale, zero_point = interpreter.get_input_details()[0]["quantization"]
    codes = run(path, np.clip(np.rint(X / scale) + zero_point, -128, 127).astype(np.int8))
    scale, zero_point = interpreter.get_output_details()[0]["quantization"]
    assert codes.dtype == np.int8
    assert sqnr(float_result(X), (codes.astype("f") - zero_point) * scale) > 28
    assert sqnr(float_result(X), own_result(X)) > 28


@pytest.mark.parametrize("shape", [(None, 19, 16, 3), (None, None, None, 3)], ids=["sizes", "open"])
@pytest.mark.parametrize("flags", [[], ["--keep-float", "Conv2D"]], ids=["int8", "float"])
def test_strides_beyond_the_window(convert, float_result, shape, flags):
    """XNNPACK misplaces the windows of SAME padding if they end before the input does."""
    path = convert(*flags, network=lambda n, x: n.conv(n.conv(x, 8, 2, (2, 3))[:, :, :6], 4, 2, (3, 3)), shape=shape)
    assert sqnr(float_result(X), run(path, X)) > 28


def test_a_flag_beside_a_fixed_batch(quantize, tmp_path, written):
    with tf.Graph().as_default() as graph:
        x, flag = v1.placeholder(tf.float32, [2, 19, 16, 3], "x"), v1.placeholder(tf.bool, [], "flag")
        tf.where(flag, Layers().conv(x, 3), x, name="y")
    (tmp_path / "float.pb").write_bytes(graph.as_graph_def().SerializeToString())
    np.savez(tmp_path / "data.npz", x=SAMPLES, flag=np.arange(len(SAMPLES)) % 2 == 0)
    quantize("--in", tmp_path / "float.pb", "--out", written, "--calibration", tmp_path / "data.npz")
    assert np.array_equal(load(written).get_signature_runner()(x=X[:2], flag=np.array(False))["y"], X[:2])


def test_suppression_keeps_boxes_at_the_threshold(convert):
    boxes = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 3, 3]], "f")

    def network(n, x):
        scores = tf.reduce_mean(tf.sigmoid(x), [0, 1, 2]) + [2, 1, 0]
        return tf.gather(scores, tf.image.non_max_suppression(boxes, scores, 3, iou_threshold=0.0))

    assert run(convert(network=network), X).shape == (2,)


def test_all_inexpressible_nodes_are_named(convert, written):
    def network(n, x):
        x = n.conv(x, 4)
        return tf.math.cumprod(x, name="first") + tf.math.asinh(x, name="second") + tf.math.asinh(-x, name="third")

    message = convert(network=network, status=2)
    assert "Cumprod 'first'" in message
    assert "Asinh 'second', 'third'" in message
    assert not written.exists()


@pytest.mark.parametrize("keeps_sizes", [True, False], ids=["sizes", "ranks"])
@pytest.mark.parametrize(("name", "least"), [("array", 80), ("math", 126), ("network", 44)])
def test_float_ops_compute_as_in_tensorflow(quantize, written, name, least, keeps_sizes):
    """Whatever is not refused must be right."""
    feeds, cases = convert_recorded(quantize, written, name, keeps_sizes)
    assert len(cases) >= least
    runner = load(written, "builtin").get_signature_runner()
    results = runner(**{key: feeds[key] for key in runner.get_input_details()})
    if name == "math":
        # The maximum of no elements is the lowest float there.
        assert (results["Max_2:0"] == np.finfo("f").min).all()
        del cases["Max_2:0"]
    check_recorded(cases, [results[value] for value in cases], least_tolerance=1e-5)


@pytest.mark.parametrize("network", [mobilenet_v3, resnet, inception, odd_windows, movements])
def test_we_read_the_converters_files_and_agree_with_its_versions(convert, own_result, written, network):
    ours = operators(convert(network=network))
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [1, 19, 16, 3], "x")
        converter = v1.lite.TFLiteConverter.from_session(session, [x], [tf.identity(network(Layers(), x), "y")])
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([sample[None]] for sample in SAMPLES[:16])
        written.write_bytes(converter.convert())
    versions = collections.defaultdict(set)
    for name, version, _ in operators(written):
        versions[name].add(version)
    assert all(version in versions.get(name, {version}) for name, version, _ in ours), (ours, versions)

    interpreter = load(written)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], X[:1])
    interpreter.invoke()
    assert sqnr(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]), own_result(X[:1])) > 25
